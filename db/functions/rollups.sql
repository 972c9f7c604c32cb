-- fold moves up to "most" tallies and as many changes into their rollups, and returns the larger
-- number moved. One replica folds at a time; the others return at once.
create function fn.fold(most integer) returns integer
language plpgsql
set jit = off
as $$
declare
    tally_rows tid[];
    change_rows tid[];
    emptied bigint[];
begin
    if not pg_try_advisory_xact_lock(1869505382, 0) then
        return 0;
    end if;
    tally_rows := array(select ctid from onceward.tallies limit most);
    change_rows := array(select ctid from onceward.dead_changes limit most);

    with taken as (
        delete from onceward.tallies where ctid = any(tally_rows) returning *
    ), by_period as (
        insert into onceward.periods as p (seconds, start, source_id, handler_id, kind, count)
        select s, date_bin(s * interval '1 second', t.at, 'epoch'), t.source_id, t.handler_id, t.kind, sum(t.count)
        from taken t, unnest(array[60, 3600]) s
        group by 1, 2, 3, 4, 5
        on conflict (seconds, start, source_id, handler_id, kind) do update set count = p.count + excluded.count
    )
    insert into onceward.totals as o (source_id, handler_id, kind, cause, count, last_at)
    select t.source_id, t.handler_id, t.kind, t.cause, sum(t.count), max(t.at)
    from taken t group by 1, 2, 3, 4
    on conflict (source_id, handler_id, kind, cause) do update
    set count = o.count + excluded.count, last_at = greatest(o.last_at, excluded.last_at);

    with taken as (
        delete from onceward.dead_changes where ctid = any(change_rows) returning *
    ), counted as (
        insert into onceward.dead_groups as g (group_id, source_id, handler_id, reason, count)
        select t.group_id, t.source_id, t.handler_id, t.reason, sum(t.count)
        from taken t group by 1, 2, 3, 4
        on conflict (group_id) do update set count = g.count + excluded.count
        returning g.group_id, g.count
    )
    select array_agg(c.group_id) into emptied from counted c where c.count = 0;
    delete from onceward.dead_groups where group_id = any(emptied);

    return greatest(cardinality(tally_rows), cardinality(change_rows));
end $$;
