-- +goose Up
set local lock_timeout = '200ms';

-- ANALYZE copies sample values into pg_stats, where an erasure cannot reach them. So columns with content have
-- a statistics target of 0, and this view lists those that still have samples from before.
create view onceward.stale_statistics as
select c.oid::regclass::text as table_name, a.attname::text as column_name
from pg_catalog.pg_stats s
join pg_catalog.pg_class c on c.relname = s.tablename and c.relnamespace = 'onceward'::regnamespace
join pg_catalog.pg_attribute a on a.attrelid = c.oid and a.attname = s.attname
where s.schemaname = 'onceward' and a.attstattarget = 0;

-- forget_statistics removes a table's stale statistics. It gives up rather than hold up traffic or an upgrade,
-- so the caller sets a statement timeout, and finds what is left in the view.
--
-- Only a superuser may delete statistics, but Postgres drops a column's when its type is set, and setting the same
-- type rewrites no table. Postgres refuses that while a view or a trigger names the column, so ours are put aside and
-- restored within the transaction.
-- +goose StatementBegin
create function onceward.forget_statistics(target regclass) returns void
language plpgsql
set lock_timeout = '2s'
as $$
declare
    col record;
    aside record;
    restore text;
begin
    -- This lock blocks no traffic, and waiting for it makes an autovacuum give way.
    execute format('lock table %s in share update exclusive mode', target);
    set local lock_timeout = '200ms';
    for col in
        select a.attname,
            format_type(a.atttypid, a.atttypmod) || coalesce(' collate ' || nullif(a.attcollation, 0)::regcollation, '') as type,
            case a.attstorage when 'p' then 'plain' when 'e' then 'external' when 'm' then 'main' else 'extended' end as storage
        from onceward.stale_statistics s
        join pg_catalog.pg_attribute a on a.attrelid = target and a.attname = s.column_name
        where s.table_name = target::text
            -- Postgres rebuilds a partial index on the column, and the table's traffic would wait for that.
            and not exists (
                select from pg_catalog.pg_index i
                join pg_catalog.pg_class entries on entries.oid = i.indexrelid
                join pg_catalog.pg_class heap on heap.oid = i.indrelid
                where i.indrelid = target and i.indpred is not null and a.attnum = any (i.indkey)
                    and (entries.reltuples > 50000 or heap.reltuples > 500000))
    loop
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
            null; -- The application's own view or trigger names this column.
        end;
    end loop;
exception when lock_not_available or deadlock_detected or query_canceled or insufficient_privilege then
    null;
end $$;
-- +goose StatementEnd
