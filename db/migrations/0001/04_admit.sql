-- admit is the one way in. Its arrays hold events in order of arrival; content holds the
-- headers and body of each, back to back; the route arrays hold a delivery for each event
-- and handler. For each event it gives an outcome and a seq, its own or its original's:
--
--   0 new   1 duplicate   2 conflict   3 new but too old   4 its key was pruned just now: ask again
create function onceward.admit(
    hashes uuid[], fingerprints bigint[], source_ids integer[], doors text[], event_ids text[], types text[],
    subjects text[], times timestamptz[], holds text[], problems text[],
    content bytea, starts integer[], header_sizes integer[], body_sizes integer[],
    route_events integer[], route_handlers integer[], route_keys text[], route_predecessors integer[],
    route_rechecks boolean[],
    out outcomes smallint[], out seqs bigint[], out received_at timestamptz
)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
    total integer := cardinality(hashes);
    base bigint;
    fresh integer[];
    routed boolean[] := array_fill(false, array[total]);
    horizon timestamptz;
    known record;
    n integer;
    new_seqs bigint[];
    new_handlers integer[];
    new_sizes integer[];
    new_keys text[];
    new_predecessors integer[];
    new_rechecks boolean[];
    queued integer := 0;
begin
    if total > 1024 then
        raise exception 'a block holds 1024 events, not %', total;
    end if;
    base := pg_current_xact_id()::text::bigint; -- Only to have an ID before a block; see onceward.blocks.
    base := nextval('onceward.blocks') - 1;
    received_at := now();
    outcomes := array_fill(4::smallint, array[total]);
    seqs := array_fill(0::bigint, array[total]);

    -- In key order, so that two commits cannot deadlock. Of two copies here, the first wins.
    with inserted as (
        insert into onceward.keys (hash, fingerprint, event_seq, source_id)
        select hashes[i], nullif(fingerprints[i], 0), base + i, source_ids[i]
        from generate_series(1, total) i
        order by hashes[i], i
        on conflict (hash) do nothing
        returning event_seq
    )
    select coalesce(array_agg(event_seq - base order by event_seq), '{}') into fresh from inserted;

    -- Read after the insert, so that it covers any pruning that made room for these keys.
    select max(pruned_before) into horizon from onceward.sources where id = any(source_ids);
    foreach n in array fresh loop
        outcomes[n] := 0;
        seqs[n] := base + n;
        if times[n] < horizon and holds[n] = '' then
            select pruned_before into known from onceward.sources where id = source_ids[n];
            if times[n] < known.pruned_before then
                outcomes[n] := 3;
                holds[n] := 'too_old';
                problems[n] := 'the keys of its time were pruned, so it may have been handled already';
            end if;
        end if;
    end loop;

    if cardinality(fresh) < total then
        for known in
            with seen as materialized (
                select i, k.event_seq, coalesce(k.fingerprint <> nullif(fingerprints[i], 0), false) as differs
                from generate_series(1, total) i,
                    lateral (select event_seq, fingerprint from onceward.keys where hash = hashes[i] offset 0) k
                where outcomes[i] = 4
            ), noted as (
                insert into onceward.history (event_seq, kind, count, detail)
                select s.event_seq, 'duplicate', count(*), doors[s.i]
                from seen s
                where not s.differs
                group by s.event_seq, doors[s.i]
                having s.event_seq > base or exists (select from onceward.events e where e.seq = s.event_seq)
            )
            select * from seen
        loop
            outcomes[known.i] := case when known.differs then 2 else 1 end;
            seqs[known.i] := coalesce(known.event_seq, 0);
        end loop;
    end if;

    if cardinality(fresh) > 0 then
        insert into onceward.events (seq, key, source_id, held_as, door, event_id, type, subject, headers, body)
        select base + i, hashes[i], source_ids[i], nullif(holds[i], ''), doors[i], event_ids[i], types[i], subjects[i],
            substr(content, starts[i] + 1, header_sizes[i]),
            substr(content, starts[i] + header_sizes[i] + 1, body_sizes[i])
        from unnest(fresh) i;

        if '' <> any(holds) then
            insert into onceward.dead_letters (event_seq, handler_id, source_id, attempts, reason, error)
            select base + i, 0, source_ids[i], 0, holds[i], problems[i] from unnest(fresh) i where holds[i] <> '';
        end if;

        for r in 1 .. coalesce(cardinality(route_events), 0) loop
            n := route_events[r];
            continue when outcomes[n] <> 0;
            routed[n] := true;
            queued := queued + 1;
            new_seqs[queued] := base + n;
            new_handlers[queued] := route_handlers[r];
            new_sizes[queued] := body_sizes[n];
            new_keys[queued] := route_keys[r];
            new_predecessors[queued] := route_predecessors[r];
            new_rechecks[queued] := route_rechecks[r];
        end loop;
    end if;

    -- Every outcome that leads to an acknowledgement writes here. A commit that wrote
    -- nothing would not wait for a synchronous standby to have the original.
    insert into onceward.tallies (source_id, kind, count)
    select s.id, counted.kind, counted.count
    from (
        select source_ids[i] as id,
            count(*) filter (where outcomes[i] = 1) as duplicates,
            count(*) filter (where outcomes[i] in (0, 3)) as stored,
            count(*) filter (where outcomes[i] = 0 and holds[i] = '') as accepted,
            count(*) filter (where routed[i]) as matched
        from generate_series(1, total) i
        group by 1
    ) s, unnest(array['duplicate', 'held', 'accepted', 'unmatched'],
        array[s.duplicates, s.stored - s.accepted, s.accepted, s.accepted - s.matched]) counted (kind, count)
    where counted.count > 0;

    -- Last, so that the lanes are locked for the shortest time.
    if queued > 0 then
        perform onceward.enqueue(new_seqs, new_handlers, new_sizes, new_keys, new_predecessors, new_rechecks, false);
    end if;
end $$;
