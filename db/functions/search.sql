-- matching_types hops through a source's distinct types that begin with prefix, and returns those
-- that match. One NULL stands for "read the source by age": there is no pattern, or too many types.
create function fn.matching_types(source integer, prefix text, type_like text, any_like text[])
returns setof text
language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_sort = off
as $$
declare
    matches text[] := '{}';
    next_type text;
begin
    if type_like = '' and any_like is null then
        return next null;
        return;
    end if;
    select e.type into next_type from onceward.events e where e.source_id = source and e.type >= prefix order by e.type limit 1;
    for hop in 1..1000 loop
        if next_type is null or not starts_with(next_type, prefix) then
            return query select unnest(matches);
            return;
        end if;
        if (type_like = '' or next_type like type_like) and (any_like is null or next_type like any(any_like)) then
            matches := matches || next_type;
        end if;
        select e.type into next_type from onceward.events e where e.source_id = source and e.type > next_type order by e.type limit 1;
    end loop;
    return next null;
end $$;

-- matching_events is the one filter of events. It merges the heads of one index range for each
-- source or type, so a page costs the same however many events are stored. The bounds are exclusive.
create function fn.matching_events(
    sources integer[], prefix text, type_like text, any_like text[], seqs bigint[],
    low_at timestamptz, low_seq bigint, high_at timestamptz, high_seq bigint, oldest_first boolean, most bigint
) returns table (seq bigint, received_at timestamptz)
language sql stable rows 100 as $$
    with ranges as (
        select s as source_id, t collate "C" as type
        from unnest(sources) s, fn.matching_types(s, prefix, type_like, any_like) t
        where seqs is null
    ), found as (
        select head.* from ranges r, lateral (
            select e.seq, e.received_at from onceward.events e
            where r.type is null and e.source_id = r.source_id
                and (e.received_at, e.seq) > (low_at, low_seq) and (e.received_at, e.seq) < (high_at, high_seq)
                and (type_like = '' or e.type like type_like) and (any_like is null or e.type like any(any_like))
            order by case when oldest_first then e.received_at end, case when oldest_first then e.seq end,
                e.received_at desc, e.seq desc
            limit most
        ) head
        union all
        select head.* from ranges r, lateral (
            select e.seq, e.received_at from onceward.events e
            where r.type is not null and e.source_id = r.source_id and e.type = r.type
                and (e.received_at, e.seq) > (low_at, low_seq) and (e.received_at, e.seq) < (high_at, high_seq)
            order by case when oldest_first then e.received_at end, case when oldest_first then e.seq end,
                e.received_at desc, e.seq desc
            limit most
        ) head
        union all
        select e.seq, e.received_at
        from (select seq, received_at, source_id, type from onceward.events where seq = any(seqs) offset 0) e
        where e.source_id = any(sources)
            and (e.received_at, e.seq) > (low_at, low_seq) and (e.received_at, e.seq) < (high_at, high_seq)
            and (type_like = '' or e.type like type_like) and (any_like is null or e.type like any(any_like))
    )
    select f.seq, f.received_at from found f
    order by case when oldest_first then f.received_at end, case when oldest_first then f.seq end,
        f.received_at desc, f.seq desc
    limit most
$$;

-- can_backfill says whether a handler may be given a stored event. It must have no work for it
-- now, and none from another replay since "began". Without "again" it must never have finished with it.
create function fn.can_backfill(stored bigint, handler integer, again boolean, began timestamptz) returns boolean
language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
as $$
begin
    return not exists (
            select from onceward.history h
            where h.event_seq = stored and h.handler_id = handler
                and case when again then h.kind = 'replayed' and h.at >= began
                    else h.kind in ('done', 'skipped', 'discarded') end)
        and not exists (select from onceward.deliveries d where d.event_seq = stored and d.handler_id = handler)
        and exists (
            select from onceward.events e
            where e.seq = stored and not e.erased and (e.held_as is null or e.released));
end $$;

-- waiting_after lists the handlers that wait, directly or through others, for one delivery.
create function fn.waiting_after(stored bigint, handler integer) returns integer[]
language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off
as $$
begin
    return array(
        with recursive waiting as (
            select f.handler_id from onceward.deliveries f where f.event_seq = stored and f.waits_for = handler
            union
            select f.handler_id from waiting p, onceward.deliveries f where f.event_seq = stored and f.waits_for = p.handler_id
        )
        select w.handler_id from waiting w);
end $$;
