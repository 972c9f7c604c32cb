-- The queue's tables swing between empty and huge faster than their statistics follow, so
-- each function that reads them pins its plans to the indexes.

-- put_schema_last is for a role named onceward, whose "$user" is our schema: its tables must not
-- hide the user's. It lasts until the end of the transaction.
create function onceward.put_schema_last() returns text
language plpgsql as $$
begin
    return set_config('search_path', (
        select string_agg(quote_ident(name), ',' order by name = 'onceward', place)
        from unnest(current_schemas(false)) with ordinality path (name, place)), true);
end $$;

-- enqueue adds deliveries, in the order given. An empty order key or a zero predecessor means none.
create function onceward.enqueue(
    seqs bigint[], handler_ids integer[], sizes integer[], order_keys text[], predecessors integer[],
    rechecks boolean[], in_background boolean
) returns void
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off
as $$
declare
    heads integer[];
    first_place bigint;
    is_head boolean[];
    head integer;
begin
    if '' <> any(order_keys) then
        -- The update that changes nothing locks the lanes that exist; only new ones are returned.
        with wanted as (
            select handler_ids[i] as handler_id, order_keys[i] collate "C" as order_key, min(i) as first
            from generate_subscripts(seqs, 1) i
            where order_keys[i] <> ''
            group by 1, 2
        ), opened as (
            insert into onceward.lanes as l
            select w.handler_id, w.order_key from wanted w order by 1, 2
            on conflict (handler_id, order_key) do update set handler_id = l.handler_id where false
            returning l.handler_id, l.order_key
        )
        select array_agg(both_sides.first) into heads
        from (
            select max(u.first) as first
            from (select * from wanted union all select *, null from opened) u
            group by u.handler_id, u.order_key
            having count(*) = 2
        ) both_sides;
        is_head := array_fill(false, array[cardinality(seqs)]);
        foreach head in array coalesce(heads, '{}') loop
            is_head[head] := true;
        end loop;
        -- Taken under the lanes' locks, so places rise in the order of commits.
        first_place := nextval('onceward.lane_places');
    end if;

    insert into onceward.deliveries
        (event_seq, handler_id, size, background, recheck, waits_for, order_key, lane_place, behind, due_at)
    select seqs[i], handler_ids[i], sizes[i], in_background, rechecks[i], nullif(predecessors[i], 0),
        nullif(order_keys[i], ''), first_place + i, lane.behind,
        case when not lane.behind and predecessors[i] = 0 then now() end
    from generate_subscripts(seqs, 1) i,
        lateral (select order_keys[i] <> '' and not is_head[i] as behind) lane;

    -- A rerun needs a replay number of its own, or a broker would drop its message as a repeat.
    if in_background then
        update onceward.deliveries d
        set replays = 1 + (
            select count(*) from onceward.history h
            where h.event_seq = d.event_seq and h.handler_id = d.handler_id and h.kind = 'replayed')
        where d.ctid = any(array(
            select added.ctid
            from generate_subscripts(seqs, 1) i,
                lateral (select ctid from onceward.deliveries where event_seq = seqs[i] and handler_id = handler_ids[i] offset 0) added
            where exists (select from onceward.history h where h.event_seq = seqs[i] and h.handler_id = handler_ids[i] offset 0)));
    end if;
end $$;

-- unblock lets go whatever waited for a handler's deliveries of these events, if they are
-- gone. It is safe to repeat. Admission may wait for its locks, so it comes last before a commit.
create function onceward.unblock(handler integer, seqs bigint[], order_keys text[]) returns void
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
    lane_rows tid[];
begin
    if cardinality(order_keys) > 0 then
        lane_rows := array(
            select l.ctid
            from (select distinct k collate "C" as order_key from unnest(order_keys) k order by 1) wanted,
                lateral (
                    select ctid from onceward.lanes
                    where handler_id = handler and order_key = wanted.order_key
                    for update
                ) l);

        -- A statement of its own, so that it sees whatever joined a lane before the lock.
        with fronts as materialized (
            select l.ctid as lane_row, front.event_seq, front.behind
            from onceward.lanes l
            left join lateral (
                select d.event_seq, d.behind from onceward.deliveries d
                where d.handler_id = l.handler_id and d.order_key = l.order_key
                order by d.behind, d.lane_place
                limit 1
            ) front on true
            where l.ctid = any(lane_rows)
        ), closed as (
            delete from onceward.lanes
            where ctid = any(array(select lane_row from fronts where event_seq is null))
        )
        update onceward.deliveries d
        set behind = false, due_at = case when d.waits_for is null then now() end
        where d.handler_id = handler
            and d.event_seq = any(array(select event_seq from fronts where behind));
    end if;

    update onceward.deliveries d
    set waits_for = null, due_at = case when not d.behind then now() end
    where d.event_seq = any(seqs) and d.waits_for = handler
        and not exists (
            select from onceward.deliveries p where p.event_seq = d.event_seq and p.handler_id = handler);
end $$;

-- revive_dead makes dead letters of handlers due again, and counts them. Deleting the dead
-- letter is the claim, so two operators make one delivery.
create function onceward.revive_dead(seqs bigint[], handler_ids integer[], actor text) returns integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
    dead_rows tid[] := onceward.lock_dead(seqs, handler_ids);
    revived integer;
begin
    with woken as (
        update onceward.deliveries d
        set dead = false, due_at = clock_timestamp(), queued_at = now(), attempts = 0,
            replays = d.replays + 1, background = true, doubt_since = null
        where d.ctid = any(dead_rows)
        returning d.event_seq, d.handler_id
    ), removed as (
        delete from onceward.dead_letters l using woken w
        where l.event_seq = w.event_seq and l.handler_id = w.handler_id
    )
    insert into onceward.history (event_seq, handler_id, kind, actor)
    select w.event_seq, w.handler_id, 'replayed', revive_dead.actor from woken w;
    get diagnostics revived = row_count;
    return revived;
end $$;

-- discard_dead drops dead letters of handlers with all that runs after them, and counts them.
create function onceward.discard_dead(seqs bigint[], handler_ids integer[], actor text) returns integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
    dead_rows tid[] := onceward.lock_dead(seqs, handler_ids);
    dropped record;
begin
    for dropped in
        with recursive doomed as (
            select d.event_seq, d.handler_id from onceward.deliveries d where d.ctid = any(dead_rows)
            union
            select f.event_seq, f.handler_id
            from doomed p join onceward.deliveries f on f.event_seq = p.event_seq and f.waits_for = p.handler_id
        ), gone as (
            delete from onceward.deliveries d using doomed x
            where d.event_seq = x.event_seq and d.handler_id = x.handler_id
            returning d.event_seq, d.handler_id, d.order_key
        ), removed as (
            delete from onceward.dead_letters l using gone g
            where l.event_seq = g.event_seq and l.handler_id = g.handler_id
        ), noted as (
            insert into onceward.history (event_seq, handler_id, kind, actor)
            select g.event_seq, g.handler_id, 'discarded', discard_dead.actor from gone g
        )
        select g.handler_id, array_agg(g.event_seq) as seqs, array_remove(array_agg(g.order_key), null) as order_keys
        from gone g group by 1 order by 1
    loop
        perform onceward.unblock(dropped.handler_id, dropped.seqs, dropped.order_keys);
    end loop;
    return cardinality(dead_rows);
end $$;

-- lock_dead locks those of the deliveries that are still dead.
create function onceward.lock_dead(seqs bigint[], handler_ids integer[]) returns tid[]
language plpgsql as $$
begin
    return array(
        select d.ctid
        from (select distinct seqs[i] as seq, handler_ids[i] as handler
              from generate_subscripts(seqs, 1) i order by 1, 2) wanted,
            lateral (
                select ctid from onceward.deliveries
                where event_seq = wanted.seq and handler_id = wanted.handler and dead
                for update
            ) d);
end $$;

-- stored_events looks each event up by its key, however small the table was when it was planned.
create function onceward.stored_events(seqs bigint[]) returns setof onceward.events
language plpgsql stable
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off set enable_bitmapscan = off
as $$
begin
    return query select * from onceward.events e where e.seq = any(seqs);
end $$;
