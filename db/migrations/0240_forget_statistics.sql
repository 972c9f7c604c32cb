-- +goose Up
-- ANALYZE copies sample values into pg_stats, where an erasure cannot reach them. forget_statistics stops that for
-- some columns, and removes what was gathered.
--
-- Only a superuser may delete statistics, but Postgres drops a column's when its type is set, and setting the same
-- type rewrites nothing. Postgres refuses that while a view or a trigger names the column, so ours are put aside and
-- restored within the transaction. It would also rebuild a partial index on the column: see 0247.
-- +goose StatementBegin
create function onceward.forget_statistics(target regclass, variadic names text[]) returns void
language plpgsql as $$
declare
    col record;
    aside record;
    restore text;
begin
    for col in
        select a.attname, a.attnum,
            format_type(a.atttypid, a.atttypmod) || coalesce(' collate ' || nullif(a.attcollation, 0)::regcollation, '') as type,
            case a.attstorage when 'p' then 'plain' when 'e' then 'external' when 'm' then 'main' else 'extended' end as storage
        from pg_catalog.pg_attribute a where a.attrelid = target and a.attname = any(names)
    loop
        execute format('alter table %s alter %I set statistics 0', target, col.attname);
        continue when not exists (
            select from pg_catalog.pg_stats s, pg_catalog.pg_class c
            where c.oid = target and s.schemaname = 'onceward' and s.tablename = c.relname and s.attname = col.attname);
        begin
            restore := '';
            for aside in
                select format('drop trigger %I on %s', t.tgname, target) as away, pg_get_triggerdef(t.oid) as back
                from pg_catalog.pg_trigger t where t.tgrelid = target and t.tgname = 'describe'
                union all
                select format('create or replace view %s as select %s', v.oid::regclass, (
                        select string_agg(format('null::%s%s as %I', format_type(a.atttypid, a.atttypmod),
                            ' collate ' || nullif(a.attcollation, 0)::regcollation, a.attname), ', ' order by a.attnum)
                        from pg_catalog.pg_attribute a where a.attrelid = v.oid)),
                    format('create or replace view %s as %s', v.oid::regclass, pg_get_viewdef(v.oid))
                from pg_catalog.pg_class v
                where v.oid = 'onceward.live_requests'::regclass and target = 'onceward.requests'::regclass
            loop
                execute aside.away;
                restore := restore || aside.back || ';';
            end loop;
            execute format('alter table %1$s alter %2$I type %3$s; alter table %1$s alter %2$I set storage %4$s; %5$s',
                target, col.attname, col.type, col.storage, restore);
        exception when feature_not_supported then
            -- The application's own view must not stop an upgrade.
            raise warning 'the statistics of %.% stay: %', target, col.attname, sqlerrm;
        end;
    end loop;
end $$;
-- +goose StatementEnd
