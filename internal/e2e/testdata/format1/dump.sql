-- PostgreSQL database dump
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA onceward;


CREATE DOMAIN onceward.hold AS text
	CONSTRAINT hold_check CHECK ((VALUE = ANY (ARRAY['unidentified'::text, 'conflict'::text, 'too_old'::text])));


CREATE FUNCTION onceward.admit(hashes uuid[], fingerprints bigint[], source_ids integer[], doors text[], offered integer[], event_ids text[], types text[], subjects text[], times timestamp with time zone[], earliest timestamp with time zone, holds text[], problems text[], first_routes integer[], route_handlers integer[], route_keys text[], route_predecessors integer[], route_rechecks boolean[], starts integer[], header_sizes integer[], packed_sizes integer[], body_sizes integer[], content bytea, OUT base bigint, OUT received_at timestamp with time zone, OUT stored integer[], OUT too_old integer[], OUT duplicates integer[], OUT conflicts integer[], OUT originals bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
declare
    known record;
    n integer;
begin
    -- The transaction has its ID before its block; see onceward.blocks.
    base := case when pg_current_xact_id() is not null then nextval('onceward.blocks') - 1 end;

    with inserted as (
        insert into onceward.keys (hash, fingerprint, event_seq, source_id)
        select hashes[i], nullif(fingerprints[i], 0), base + i, source_ids[i]
        from (select unnest(offered)) o (i)
        on conflict (hash) do nothing
        returning event_seq
    )
    select array(select event_seq - base from inserted order by 1), now() into stored, received_at;

    if cardinality(stored) < cardinality(hashes) then
        known := onceward.recognise(hashes, fingerprints, source_ids, doors, stored, base);
        duplicates := known.duplicates;
        conflicts := known.conflicts;
        originals := known.originals;
        if stored = '{}' then
            return;
        end if;
    end if;

    -- Read after the insert, so that it covers any pruning that made room for these keys.
    if exists (select from onceward.sources where pruned_before > earliest) then
        too_old := array(
            select i from unnest(stored) i join onceward.sources s on s.id = source_ids[i]
            where times[i] < s.pruned_before and coalesce(holds[i], '') = '');
        foreach n in array too_old loop
            holds[n] := 'too_old';
            problems[n] := 'the keys of its time were pruned, so it may have been handled already';
        end loop;
    end if;

    with written as (
        insert into onceward.events (seq, key, source_id, size, held_as, door, event_id, type, subject, headers, body)
        select base + i, hashes[i], source_ids[i], body_sizes[i], nullif(holds[i], ''), doors[i], event_ids[i],
            types[i], coalesce(subjects[i], ''), substr(content, starts[i] + 1, header_sizes[i]),
            substr(content, starts[i] + header_sizes[i] + 1, packed_sizes[i])
        from (select unnest(stored)) s (i)
    ), queued as (
        -- Where no route has an order key, a predecessor or a recheck, each is simply due.
        insert into onceward.deliveries (event_seq, handler_id, size, due_at)
        select base + i, route_handlers[generate_series(first_routes[i], first_routes[i + 1] - 1)], body_sizes[i], received_at
        from (select unnest(stored)) s (i)
        where route_keys is null and (holds[i] <> '') is not true
    )
    insert into onceward.tallies (source_id, kind, count)
    select source_ids[i], unnest(case
            when holds[i] <> '' then '{held}'
            when first_routes[i] = first_routes[i + 1] then '{accepted,unmatched}'
            else '{accepted}'::text[] end),
        count(*)
    from (select unnest(stored)) s (i)
    group by 1, 2;

    if holds is not null then
        insert into onceward.dead_letters (event_seq, handler_id, source_id, attempts, reason, error)
        select base + i, 0, source_ids[i], 0, holds[i], problems[i] from unnest(stored) i where holds[i] <> '';
    end if;

    -- Last, so that the lanes are locked for the shortest time.
    if route_keys is not null then
        perform onceward.enqueue(array_agg(base + i), array_agg(route_handlers[r]), array_agg(body_sizes[i]),
            array_agg(route_keys[r]), array_agg(route_predecessors[r]), array_agg(route_rechecks[r]), false)
        from (select i, generate_series(first_routes[i], first_routes[i + 1] - 1) as r from unnest(stored) i
              where (holds[i] <> '') is not true order by 1, 2) routes;
    end if;
end $$;


CREATE FUNCTION onceward.apply_outcomes(handler integer, seqs bigint[], tokens bigint[], spent integer[], outcomes text[], details text[], waits_ms integer[], doubts boolean[]) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
declare
    found_row record;
    applied integer[] := '{}';
begin
    for found_row in
        select i, d.*
        from generate_subscripts(seqs, 1) i,
            lateral (
                select ctid as place, attempts, dead, lease, lease_until from onceward.deliveries
                where event_seq = seqs[i] and handler_id = handler
                for update
            ) d
    loop
        declare
            i integer := found_row.i;
            dies boolean := outcomes[i] in ('failed', 'unknown');
        begin
            continue when not coalesce(case
                when tokens[i] = 0 then found_row.attempts = spent[i] and not found_row.dead and found_row.lease_until is null
                else found_row.lease = tokens[i]
                    and (found_row.lease_until is not null or outcomes[i] = 'done' or (found_row.dead and not dies))
            end, false);
            applied := applied || i;
            if found_row.dead then
                delete from onceward.dead_letters where event_seq = seqs[i] and handler_id = handler;
            end if;
            if outcomes[i] in ('done', 'skipped') then
                delete from onceward.deliveries where ctid = found_row.place;
                continue;
            end if;
            update onceward.deliveries
            set lease_until = null, dead = dies,
                attempts = spent[i] + (outcomes[i] <> 'postponed')::integer,
                due_at = case when not dies then clock_timestamp() + waits_ms[i] * interval '1 millisecond' end,
                doubt_since = case when doubts[i] then doubt_since end
            where ctid = found_row.place;
            if dies then
                insert into onceward.dead_letters (event_seq, handler_id, source_id, attempts, reason, error)
                select e.seq, handler, e.source_id, spent[i] + 1, outcomes[i], details[i]
                from onceward.events e where e.seq = seqs[i];
            end if;
        end;
    end loop;
    return applied;
end $$;


CREATE FUNCTION onceward.can_backfill(stored bigint, handler integer, again boolean, began timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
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


CREATE FUNCTION onceward.claim(handler integer, in_background boolean, from_at timestamp with time zone, only_seqs bigint[], want integer, max_bytes integer, token bigint, lease_ms integer, repeatable boolean, OUT seq bigint, OUT was_due timestamp with time zone, OUT spent integer, OUT replayed integer, OUT bytes integer, OUT undecided boolean, OUT lane text, OUT doubted timestamp with time zone) RETURNS SETOF record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    picked tid[];
begin
    if (select paused from onceward.handlers where id = handler) then
        return;
    elsif cardinality(only_seqs) > 0 then
        picked := array(
            select d.ctid
            from unnest(only_seqs) wanted,
                lateral (
                    select ctid from onceward.deliveries
                    where event_seq = wanted and handler_id = handler and due_at <= now()
                    for update skip locked
                ) d);
    else
        picked := array(
            select place from (
                select d.ctid as place, sum(d.size) over (rows unbounded preceding) - d.size as bytes_before
                from (
                    select ctid, size from onceward.deliveries
                    where handler_id = handler and background = in_background and not dead
                        and due_at between from_at and now()
                    order by due_at, event_seq
                    limit want
                    for update skip locked
                ) d
            ) sized
            where bytes_before < max_bytes);
    end if;

    if cardinality(picked) = 0 then
        return;
    elsif token = 0 then
        return query
            with taken as (
                delete from onceward.deliveries where ctid = any(picked) returning *
            ), noted as (
                insert into onceward.history (event_seq, handler_id, kind, count)
                select event_seq, handler, 'done', attempts + 1 from taken
            ), counted as (
                insert into onceward.tallies (handler_id, kind, count) values (handler, 'done', cardinality(picked))
            )
            select event_seq, due_at, attempts, replays, size, recheck, order_key, doubt_since from taken;
    else
        return query
            select event_seq, due_at, attempts, replays, size, recheck, order_key, doubt_since
            from onceward.deliveries where ctid = any(picked);
        update onceward.deliveries
        set due_at = null, lease = token, lease_until = now() + lease_ms * interval '1 millisecond',
            lease_safe = repeatable, doubt_since = coalesce(doubt_since, now())
        where ctid = any(picked);
    end if;
end $$;


CREATE FUNCTION onceward.count_dead_letters() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    insert into onceward.dead_changes (group_id, source_id, handler_id, reason, count)
    select c.group_id, c.source_id, c.handler_id, c.reason, count(*) * tg_argv[0]::integer
    from changed c group by 1, 2, 3, 4;
    return null;
end $$;


CREATE FUNCTION onceward.describe_dead_letter() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
declare
    stored record;
begin
    select e.type, e.received_at into stored from onceward.events e where e.seq = new.event_seq;
    if found then
        new.type := stored.type;
        new.received_at := stored.received_at;
    end if;
    new.group_id := hashtextextended(
        concat_ws(' ', new.source_id, new.handler_id, new.reason, onceward.error_pattern(new.error)), 0);
    return new;
end $$;


CREATE FUNCTION onceward.discard_dead(seqs bigint[], handler_ids integer[], actor text) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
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


CREATE FUNCTION onceward.enqueue(seqs bigint[], handler_ids integer[], sizes integer[], order_keys text[], predecessors integer[], rechecks boolean[], in_background boolean) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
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


CREATE FUNCTION onceward.error_pattern(error text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
    state text := coalesce(substring(right(error, 17) from ' \(SQLSTATE \w{5}\)$'), '');
    pattern text := split_part(left(error, least(400, length(error) - length(state))), e'\n', 1);
begin
    pattern := regexp_replace(pattern, '(: "|: \[[{"]| [{<]|\\n).*', '');
    pattern := regexp_replace(pattern, 'value "[^"]*"?', 'value #', 'g');
    pattern := regexp_replace(pattern, '=\([^)]*\)?', '=(#)', 'g');
    -- A control character marks the statuses, to keep them from the next step.
    pattern := regexp_replace(pattern, '(HTTP |answered |status |retry_on: \[)([1-5][0-9][0-9])\M', e'\\1\x01\\2', 'g');
    pattern := regexp_replace(pattern, e'(^|[^[:alnum:]_.@+\x01-])[[:alnum:]_.+-]*[0-9@][[:alnum:]_.@+-]*', '\1#', 'g');
    return rtrim(left(replace(pattern, e'\x01', ''), 240), ':') || state;
end $_$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE onceward.deliveries (
    event_seq bigint NOT NULL,
    queued_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone,
    handler_id integer NOT NULL,
    size integer NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    replays integer DEFAULT 0 NOT NULL,
    background boolean DEFAULT false NOT NULL,
    recheck boolean DEFAULT false NOT NULL,
    behind boolean DEFAULT false NOT NULL,
    dead boolean DEFAULT false NOT NULL,
    lease_safe boolean DEFAULT false NOT NULL,
    waits_for integer,
    lease bigint,
    lease_until timestamp with time zone,
    doubt_since timestamp with time zone,
    lane_place bigint,
    order_key text COLLATE pg_catalog."C",
    CONSTRAINT deliveries_due_unless_held CHECK (((due_at IS NULL) = (behind OR dead OR (waits_for IS NOT NULL) OR (lease_until IS NOT NULL))))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');


CREATE FUNCTION onceward.expired_leases(handler_ids integer[]) RETURNS SETOF onceward.deliveries
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
    return query
        select * from onceward.deliveries d
        where d.lease_until < now() and d.handler_id + 0 = any(handler_ids)
        order by d.lease_until
        limit 1024;
end $$;


CREATE FUNCTION onceward.finish_leased(handler integer, seq bigint, token bigint) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
    spent integer;
begin
    delete from onceward.deliveries
    where event_seq = seq and handler_id = handler and lease = token and dead::integer = 0
    returning attempts into spent;
    if not found then
        return -1;
    end if;
    insert into onceward.history (event_seq, handler_id, kind, count) values (seq, handler, 'done', spent + 1);
    insert into onceward.tallies (handler_id, kind, count) values (handler, 'done', 1);
    return (select count(*) from onceward.deliveries where event_seq = seq and waits_for = handler);
end $$;


CREATE FUNCTION onceward.fold(most integer) RETURNS integer
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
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


CREATE TABLE onceward.requests (
    hash uuid NOT NULL,
    fingerprint uuid NOT NULL,
    caller uuid NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    lease bigint,
    lease_until timestamp with time zone,
    expires_at timestamp with time zone,
    ttl interval NOT NULL,
    status integer,
    api text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    method text NOT NULL,
    path text NOT NULL,
    user_id text NOT NULL,
    request_id text NOT NULL,
    error text DEFAULT ''::text NOT NULL,
    resolved_by text DEFAULT ''::text NOT NULL,
    headers bytea,
    body bytea,
    CONSTRAINT requests_answered_or_leased CHECK (((status IS NULL) = (lease IS NOT NULL)))
)
WITH (toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');


CREATE VIEW onceward.live_requests AS
 SELECT requests.hash,
    requests.fingerprint,
    requests.caller,
    requests.created_at,
    requests.lease_until,
    requests.expires_at,
    requests.status,
    requests.api,
    requests.key,
    requests.method,
    requests.path,
    requests.user_id,
    requests.request_id,
    requests.error,
    requests.resolved_by,
        CASE
            WHEN (requests.status IS NOT NULL) THEN 'answered'::text
            WHEN (requests.lease_until > now()) THEN 'running'::text
            ELSE 'held'::text
        END AS state,
    COALESCE(octet_length(requests.body), '-1'::integer) AS size
   FROM onceward.requests
  WHERE ((requests.expires_at IS NULL) OR (requests.expires_at > now()));


CREATE FUNCTION onceward.list_requests(only_api text, states text[], since timestamp with time zone, before_at timestamp with time zone, before_hash uuid, page integer) RETURNS SETOF onceward.live_requests
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
    return query
    with recursive apis (name) as (
        select min(api) from onceward.requests where status is not null
        union all
        select (select min(api) from onceward.requests where status is not null and api > name) from apis where name is not null
    )
    (select r.* from onceward.live_requests r
     where r.status is null and r.state = any (states) and only_api in ('', r.api)
        and r.created_at >= since and (r.created_at, r.hash) < (before_at, before_hash)
     order by r.created_at desc, r.hash desc limit page)
    union all
    (select r.* from apis, lateral (
        select * from onceward.live_requests r
        where r.status is not null and r.api = apis.name
            and r.created_at >= since and (r.created_at, r.hash) < (before_at, before_hash)
        order by r.created_at desc, r.hash desc limit page) r
     where 'answered' = any (states) and only_api in ('', apis.name))
    order by created_at desc, hash desc limit page;
end $$;


CREATE FUNCTION onceward.lock_dead(seqs bigint[], handler_ids integer[]) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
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


CREATE FUNCTION onceward.lock_leases(handler integer, token bigint) RETURNS SETOF onceward.deliveries
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
    return query
        select * from onceward.deliveries d
        where d.lease_until < case when token = 0 then now() else 'infinity' end
            and d.handler_id + 0 = handler and (token = 0 or d.lease = token)
        order by d.lease_until
        limit 1024
        for update skip locked;
end $$;


CREATE TABLE onceward.dead_letters (
    event_seq bigint NOT NULL,
    handler_id integer NOT NULL,
    source_id integer NOT NULL,
    attempts integer NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    reason text NOT NULL,
    error text NOT NULL,
    group_id bigint DEFAULT 0 NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    type text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT dead_letters_reason_check CHECK ((reason = ANY (ARRAY['failed'::text, 'unknown'::text, 'unidentified'::text, 'conflict'::text, 'too_old'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.02');


CREATE FUNCTION onceward.matching_dead(source integer, handler integer, reasons text[], exact_type text, type_like text, error_part text, in_group bigint, since timestamp with time zone, until timestamp with time zone, seqs bigint[], refs text[], by_event boolean, oldest_first boolean, past_at timestamp with time zone, past_seq bigint, past_handler integer, most bigint) RETURNS SETOF onceward.dead_letters
    LANGUAGE sql STABLE
    AS $$
    select l.* from onceward.dead_letters l
    where (source = 0 or l.source_id = source)
        and (handler = 0 or l.handler_id = handler)
        and case when reasons is null then true
            when cardinality(reasons) = 1 then l.reason = reasons[1]
            else array_position(reasons, l.reason) is not null end
        and (exact_type = '' or l.type = exact_type)
        and (type_like = '' or l.type like type_like)
        and (error_part = '' or strpos(lower(l.error), lower(error_part)) > 0)
        and (in_group = 0 or l.group_id = in_group)
        and (since is null or (l.at >= since and (not by_event or l.received_at >= since)))
        and (until is null or case when by_event then l.received_at < until else l.at < until end)
        and (seqs is null or l.event_seq = any(seqs))
        and (refs is null or l.event_seq || '-' || l.handler_id = any(refs))
        and (not by_event or handler <> 0 or in_group <> 0 or not exists (
            select from onceward.dead_letters twin
            where twin.event_seq = l.event_seq and twin.handler_id < l.handler_id
                and (reasons is null or twin.reason = any(reasons))
                and strpos(lower(twin.error), lower(error_part)) > 0
            offset 0))
        and case when past_at is null then true
            when oldest_first then (l.at, l.event_seq, l.handler_id) > (past_at, past_seq, past_handler)
            else (l.at, l.event_seq, l.handler_id) < (past_at, past_seq, past_handler) end
    order by
        case when oldest_first then l.at end, case when oldest_first then l.event_seq end,
        case when oldest_first then l.handler_id end,
        l.at desc, l.event_seq desc, l.handler_id desc
    limit most
$$;


CREATE FUNCTION onceward.matching_events(sources integer[], prefix text, type_like text, any_like text[], seqs bigint[], low_at timestamp with time zone, low_seq bigint, high_at timestamp with time zone, high_seq bigint, oldest_first boolean, most bigint) RETURNS TABLE(seq bigint, received_at timestamp with time zone)
    LANGUAGE sql STABLE ROWS 100
    AS $$
    with ranges as (
        select s as source_id, t collate "C" as type
        from unnest(sources) s, onceward.matching_types(s, prefix, type_like, any_like) t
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


CREATE FUNCTION onceward.matching_types(source integer, prefix text, type_like text, any_like text[]) RETURNS SETOF text
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    matches text[] := '{}';
    next_type text;
begin
    if type_like = '' and any_like is null then
        return next null;
        return;
    end if;
    select min(e.type) into next_type from onceward.events e where e.source_id = source and e.type >= prefix;
    for hop in 1..1000 loop
        if next_type is null or not starts_with(next_type, prefix) then
            return query select unnest(matches);
            return;
        end if;
        if (type_like = '' or next_type like type_like) and (any_like is null or next_type like any(any_like)) then
            matches := matches || next_type;
        end if;
        select min(e.type) into next_type from onceward.events e where e.source_id = source and e.type > next_type;
    end loop;
    return next null;
end $$;


CREATE FUNCTION onceward.oldest_due(handler_ids integer[], OUT handler integer, OUT in_background boolean, OUT since timestamp with time zone) RETURNS SETOF record
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
    return query
        select h.id, class.background, oldest.due_at
        from onceward.handlers h, (values (false), (true)) class (background),
            lateral (
                select d.due_at from onceward.deliveries d
                where d.handler_id = h.id and d.background = class.background and not d.dead and d.due_at <= now()
                order by d.due_at
                limit 1
            ) oldest
        where h.id = any(handler_ids) and not h.paused;
end $$;


CREATE FUNCTION onceward.prune_events(source integer, cutoff timestamp with time zone, past_at timestamp with time zone, past_seq bigint, most integer, OUT seen integer, OUT pruned integer, OUT last_at timestamp with time zone, OUT last_seq bigint) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    max_bytes constant bigint := 64 * 1024 * 1024;
    seqs bigint[];
    ids text[];
    finished bigint[];
begin
    select array_agg(old.seq order by old.received_at, old.seq), array_agg(old.event_id), max(old.received_at)
    into seqs, ids, last_at
    from (
        select e.*, sum(e.size) over (rows unbounded preceding) - e.size as bytes_before
        from (
            select seq, received_at, event_id, octet_length(body) as size from onceward.events
            where source_id = source and (received_at, seq) > (past_at, past_seq) and received_at < cutoff
            order by received_at, seq
            limit most
        ) e
    ) old
    where old.bytes_before < max_bytes;
    seen := coalesce(cardinality(seqs), 0);
    last_at := coalesce(last_at, past_at);
    last_seq := coalesce(seqs[seen], past_seq);

    -- Looking first spares the events that stay a lock, which is a write. Looking again sees
    -- the work that a replay added before the lock.
    finished := onceward.unneeded(source, seqs, ids);
    finished := array(select seq from onceward.events where seq = any(finished) for update skip locked);
    finished := onceward.unneeded(source, finished, ids);

    delete from onceward.history where event_seq = any(finished);
    delete from onceward.events where seq = any(finished);
    get diagnostics pruned = row_count;
end $$;


CREATE FUNCTION onceward.prune_keys(source integer, cutoff timestamp with time zone, past_at timestamp with time zone, most integer, OUT seen integer, OUT pruned integer, OUT last_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    unused tid[];
begin
    select count(*), coalesce(max(old.admitted_at), past_at),
        array_agg(old.ctid) filter (where not exists (select from onceward.events e where e.seq = old.event_seq offset 0))
    into seen, last_at, unused
    from (
        select k.ctid, k.admitted_at, k.event_seq from onceward.keys k
        where k.source_id = source and k.admitted_at > past_at and k.admitted_at < cutoff
        order by k.admitted_at
        fetch first (most) rows with ties
    ) old;

    unused := array(select ctid from onceward.keys where ctid = any(unused) and admitted_at < cutoff for update skip locked);
    delete from onceward.keys where ctid = any(unused);
    get diagnostics pruned = row_count;
    -- In the same commit: no moment may lack both a key and the mark that keys were pruned.
    if pruned > 0 then
        update onceward.sources set pruned_before = cutoff where id = source and coalesce(pruned_before < cutoff, true);
    end if;
end $$;


CREATE FUNCTION onceward.put_schema_last() RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
    return set_config('search_path', (
        select string_agg(quote_ident(name), ',' order by name = 'onceward', place)
        from unnest(current_schemas(false)) with ordinality path (name, place)), true);
end $$;


CREATE FUNCTION onceward.recognise(hashes uuid[], fingerprints bigint[], source_ids integer[], doors text[], stored integer[], base bigint, OUT duplicates integer[], OUT conflicts integer[], OUT originals bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
    with seen as materialized (
        select i, k.event_seq, coalesce(k.fingerprint <> nullif(fingerprints[i], 0), false) as differs
        from (select generate_subscripts(hashes, 1)) asked (i),
            lateral (select event_seq, fingerprint from onceward.keys where hash = hashes[i] offset 0) k
        where i not in (select unnest(stored))
    ), noted as (
        insert into onceward.history (event_seq, kind, count, detail)
        select s.event_seq, 'duplicate', count(*), doors[s.i]
        from seen s
        where not s.differs
        group by s.event_seq, doors[s.i]
        having s.event_seq > base or exists (select from onceward.events e where e.seq = s.event_seq offset 0)
    ), counted as (
        insert into onceward.tallies (source_id, kind, count)
        select source_ids[s.i], 'duplicate', count(*) from seen s where not s.differs group by 1
    )
    select array_agg(i) filter (where not differs), array_agg(i) filter (where differs),
        array_agg(coalesce(event_seq, 0)) filter (where differs)
    into duplicates, conflicts, originals
    from seen;
end $$;


CREATE FUNCTION onceward.request_holders(hashes uuid[]) RETURNS SETOF onceward.requests
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
    delete from onceward.requests where hash = any (hashes) and coalesce(expires_at <= now(), false);
    return query
        select * from onceward.requests where hash = any (hashes) and coalesce(expires_at > now(), true) for key share;
end $$;


CREATE FUNCTION onceward.reset_session() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    set constraints all immediate; -- Deferred triggers still see the handler's settings.
    reset all;
    discard temp;
end $$;


CREATE FUNCTION onceward.revive_dead(seqs bigint[], handler_ids integer[], actor text) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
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


CREATE FUNCTION onceward.settle(handler integer, seqs bigint[], tokens bigint[], spent integer[], outcomes text[], details text[], waits_ms integer[], doubts boolean[], order_keys text[]) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
declare
    applied integer[];
begin
    -- The usual case needs no look at each row.
    if 'done' = all(outcomes) then
        with gone as (
            delete from onceward.deliveries d using (select generate_subscripts(seqs, 1)) asked (i)
            -- Unlike a plain "=", this gives the planner no reason to read a whole index in order.
            where d.event_seq = any(array[seqs[i]]) and d.handler_id + 0 = handler
                and d.lease = tokens[i] and d.dead::integer = 0
            returning i
        )
        select array(select i from gone) into applied;
    end if;
    if cardinality(applied) is distinct from cardinality(seqs) then
        applied := applied || onceward.apply_outcomes(handler, seqs, tokens, spent, outcomes, details, waits_ms, doubts);
    end if;

    with noted as (
        insert into onceward.history (event_seq, handler_id, kind, count, detail)
        select seqs[i], handler, outcomes[i], spent[i] + 1, nullif(details[i], '') from (select unnest(applied)) a (i)
    )
    insert into onceward.tallies (handler_id, kind, count)
    select handler, outcomes[i], count(*) from (select unnest(applied)) a (i) group by outcomes[i];
    if order_keys is not null or exists (select from onceward.deliveries where event_seq = any(seqs) and waits_for = handler) then
        perform onceward.unblock(handler, seqs, order_keys);
    end if;
    return cardinality(applied);
end $$;


CREATE TABLE onceward.events (
    seq bigint NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    key uuid NOT NULL,
    source_id integer NOT NULL,
    size integer NOT NULL,
    released boolean DEFAULT false NOT NULL,
    erased boolean DEFAULT false NOT NULL,
    held_as onceward.hold,
    door text NOT NULL,
    event_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL,
    headers bytea NOT NULL,
    body bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY onceward.events ALTER COLUMN body SET STORAGE EXTERNAL;


CREATE FUNCTION onceward.stored_events(seqs bigint[]) RETURNS SETOF onceward.events
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
    return query select * from onceward.events e where e.seq = any(seqs);
end $$;


CREATE FUNCTION onceward.sweep_history(past_seq bigint, most integer) RETURNS bigint
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
declare
    seqs bigint[] := array(select event_seq from onceward.history where event_seq > past_seq order by event_seq limit most);
    orphans bigint[] := array(
        select s from (select distinct unnest(seqs) as s) known
        where not exists (select from onceward.events e where e.seq = s offset 0));
begin
    delete from onceward.history
    where ctid = any(array(select ctid from onceward.history where event_seq = any(orphans) for update skip locked));
    return case when cardinality(seqs) = most then seqs[most] else 0 end;
end $$;


CREATE FUNCTION onceward.unblock(handler integer, seqs bigint[], order_keys text[]) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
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


CREATE FUNCTION onceward.unneeded(source integer, seqs bigint[], ids text[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    in_conflict text[] := array(
        select c.event_id from onceward.events c
        where c.event_id = any(ids) and c.held_as is not null and c.source_id + 0 = source
            and exists (select from onceward.dead_letters l where l.event_seq = c.seq and l.handler_id + 0 = 0 offset 0));
begin
    return array(
        select unnest(seqs)
        except select d.event_seq from onceward.deliveries d where d.event_seq = any(seqs)
        except select l.event_seq from onceward.dead_letters l where l.event_seq = any(seqs)
        except select e.seq from onceward.events e
            where cardinality(in_conflict) > 0 and e.seq = any(seqs)
                and e.event_id = any(in_conflict) and e.held_as is distinct from 'conflict');
end $$;


CREATE FUNCTION onceward.waiting_after(stored bigint, handler integer) RETURNS integer[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
begin
    return array(
        with recursive waiting as (
            select f.handler_id from onceward.deliveries f where f.event_seq = stored and f.waits_for = handler
            union
            select f.handler_id from waiting p, onceward.deliveries f where f.event_seq = stored and f.waits_for = p.handler_id
        )
        select w.handler_id from waiting w);
end $$;


CREATE FUNCTION onceward.write_requests(token bigint, hashes uuid[], fingerprints uuid[], callers uuid[], leases_ms bigint[], ttls_ms bigint[], repeatables boolean[], apis text[], keys text[], methods text[], paths text[], user_ids text[], request_ids text[], ended uuid[], tokens bigint[], fates text[], statuses integer[], errors text[], header_blocks bytea[], bodies bytea[], OUT reserved uuid[], OUT settled integer[]) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
    if hashes is not null then
        with inserted as (
            insert into onceward.requests (hash, fingerprint, caller, lease, lease_until, expires_at, ttl,
                api, key, method, path, user_id, request_id)
            select hashes[i], fingerprints[i], callers[i], token, now() + leases_ms[i] * interval '1ms',
                case when repeatables[i] then now() + leases_ms[i] * interval '1ms' end, ttls_ms[i] * interval '1ms',
                apis[i], keys[i], methods[i], paths[i], user_ids[i], request_ids[i]
            from (select generate_subscripts(hashes, 1)) asked (i)
            on conflict (hash) do nothing
            returning hash)
        select array(select hash from inserted) into reserved;
    end if;
    if ended is not null then
        with changed as (
            update onceward.requests r
            set status = case when fates[i] = 'store' then statuses[i] end,
                lease = case when fates[i] <> 'store' then r.lease end,
                lease_until = now(),
                expires_at = case fates[i] when 'store' then now() + r.ttl when 'free' then 'epoch' end,
                error = errors[i], headers = header_blocks[i], body = bodies[i]
            from (select generate_subscripts(ended, 1)) asked (i)
            -- Unlike a plain "=", this gives the planner no reason to read a whole index in order.
            where r.hash = any(array[ended[i]]) and coalesce(r.lease = tokens[i], false)
            returning i)
        select array(select i from changed) into settled;
    end if;
end $$;


CREATE TABLE onceward.apis (
    path text NOT NULL,
    name text NOT NULL,
    labels text[] NOT NULL,
    divided text NOT NULL
);


CREATE TABLE onceward.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    count bigint DEFAULT 1 NOT NULL
);


ALTER TABLE onceward.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE SEQUENCE onceward.blocks
    START WITH 1024
    INCREMENT BY 1024
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


CREATE TABLE onceward.consumers (
    source_id integer NOT NULL,
    reading_since timestamp with time zone,
    reader_id integer,
    reader_until timestamp with time zone,
    problem text DEFAULT ''::text NOT NULL,
    lag bigint DEFAULT 0 NOT NULL,
    reported_at timestamp with time zone DEFAULT now() NOT NULL
);


CREATE TABLE onceward.dead_changes (
    group_id bigint NOT NULL,
    source_id integer NOT NULL,
    handler_id integer NOT NULL,
    reason text NOT NULL,
    count bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');


CREATE TABLE onceward.dead_groups (
    group_id bigint NOT NULL,
    source_id integer NOT NULL,
    handler_id integer NOT NULL,
    reason text NOT NULL,
    count bigint NOT NULL
)
WITH (fillfactor='50');


CREATE VIEW onceward.dead_counts AS
 SELECT dead_groups.group_id,
    dead_groups.source_id,
    dead_groups.handler_id,
    dead_groups.reason,
    dead_groups.count
   FROM onceward.dead_groups
UNION ALL
 SELECT dead_changes.group_id,
    dead_changes.source_id,
    dead_changes.handler_id,
    dead_changes.reason,
    dead_changes.count
   FROM onceward.dead_changes;


CREATE TABLE onceward.handlers (
    id integer NOT NULL,
    name text NOT NULL,
    scope text NOT NULL,
    former_names text[] DEFAULT '{}'::text[] NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    rate_used_to timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
);


ALTER TABLE onceward.handlers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.handlers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE onceward.history (
    event_seq bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    handler_id integer DEFAULT 0 NOT NULL,
    count integer DEFAULT 0 NOT NULL,
    kind text NOT NULL,
    detail text,
    actor text
);


CREATE TABLE onceward.keys (
    hash uuid NOT NULL,
    fingerprint bigint,
    event_seq bigint,
    admitted_at timestamp with time zone DEFAULT now() NOT NULL,
    source_id integer NOT NULL
);


CREATE SEQUENCE onceward.lane_places
    START WITH 1
    INCREMENT BY 1048576
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


CREATE TABLE onceward.lanes (
    handler_id integer NOT NULL,
    order_key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', vacuum_truncate='false');


CREATE TABLE onceward.migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);


ALTER TABLE onceward.migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME onceward.migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE onceward.periods (
    seconds integer NOT NULL,
    start timestamp with time zone NOT NULL,
    source_id integer NOT NULL,
    handler_id integer NOT NULL,
    kind text NOT NULL,
    count bigint NOT NULL,
    CONSTRAINT periods_seconds_check CHECK ((seconds = ANY (ARRAY[60, 3600])))
)
WITH (fillfactor='80');


CREATE TABLE onceward.replicas (
    id integer NOT NULL,
    host text NOT NULL,
    version text NOT NULL,
    handler_ids integer[] NOT NULL,
    open_breakers integer[] DEFAULT '{}'::integer[] NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);


ALTER TABLE onceward.replicas ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.replicas_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE
);


CREATE TABLE onceward.retention (
    source_id integer NOT NULL,
    keys interval NOT NULL,
    payloads interval NOT NULL
);


CREATE TABLE onceward.sources (
    id integer NOT NULL,
    name text NOT NULL,
    scope text NOT NULL,
    former_names text[] DEFAULT '{}'::text[] NOT NULL,
    identity text NOT NULL,
    retired boolean DEFAULT false NOT NULL,
    pruned_before timestamp with time zone
);


ALTER TABLE onceward.sources ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME onceward.sources_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE onceward.tallies (
    at timestamp with time zone DEFAULT now() NOT NULL,
    count bigint NOT NULL,
    source_id integer DEFAULT 0 NOT NULL,
    handler_id integer DEFAULT 0 NOT NULL,
    kind text NOT NULL,
    cause text DEFAULT ''::text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');


CREATE TABLE onceward.totals (
    source_id integer NOT NULL,
    handler_id integer NOT NULL,
    kind text NOT NULL,
    cause text NOT NULL,
    count bigint NOT NULL,
    last_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');


CREATE TABLE public.calls (
    path text,
    event_id text,
    key text
);


CREATE TABLE public.dumped (
    at timestamp with time zone
);


CREATE TABLE public.effects (
    place integer NOT NULL,
    handler text,
    event_id text,
    digest text,
    type text,
    CONSTRAINT unfixed CHECK ((type <> 'broken'::text))
);


CREATE SEQUENCE public.effects_place_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE public.effects_place_seq OWNED BY public.effects.place;


ALTER TABLE ONLY public.effects ALTER COLUMN place SET DEFAULT nextval('public.effects_place_seq'::regclass);


INSERT INTO onceward.apis VALUES ('/pay', 'pay', '{pay}', 'no scope and no auth_url');
INSERT INTO onceward.apis VALUES ('/tenants', 'tenants', '{tenants}', 'the scope header.X-Tenant and no auth_url');
INSERT INTO onceward.apis VALUES ('/users', 'users', '{users}', 'no scope and the user in auth_url''s x-user-id');


INSERT INTO onceward.audit OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-04 16:00:27.539143+00', 'operator', 'events import', 'stale', 1);
INSERT INTO onceward.audit OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-04 16:00:27.573658+00', 'operator', 'events import', 'shop', 1);
INSERT INTO onceward.audit OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-04 16:00:27.606578+00', 'operator', 'pause', 'archive', 1);
INSERT INTO onceward.audit OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-04 16:00:27.637189+00', 'operator', 'pause', 'sequence', 1);
INSERT INTO onceward.audit OVERRIDING SYSTEM VALUE VALUES (5, '2027-01-04 16:00:28.553193+00', 'operator', 'resume', 'sequence', 1);


INSERT INTO onceward.consumers VALUES (27, NULL, 2, '2027-01-04 16:00:33.725775+00', '', 0, '2027-01-04 16:00:27.732535+00');
INSERT INTO onceward.consumers VALUES (6, NULL, NULL, NULL, '', 0, '2027-01-04 16:00:27.737863+00');


INSERT INTO onceward.dead_changes VALUES (-5947769418598124051, 27, 0, 'unidentified', 1);
INSERT INTO onceward.dead_changes VALUES (2237539765143518916, 27, 3, 'unknown', 1);
INSERT INTO onceward.dead_changes VALUES (-1864476965451211426, 27, 0, 'conflict', 1);
INSERT INTO onceward.dead_changes VALUES (2887603516019389362, 25, 0, 'too_old', 1);
INSERT INTO onceward.dead_changes VALUES (-7152836004175016712, 27, 2, 'failed', 1);


INSERT INTO onceward.dead_letters VALUES (49152, 0, 27, 0, '2027-01-04 16:00:28.449155+00', 'unidentified', 'body.id is missing', -5947769418598124051, '2027-01-04 16:00:28.449155+00', 'noted');
INSERT INTO onceward.dead_letters VALUES (48128, 3, 27, 1, '2027-01-04 16:00:28.456784+00', 'unknown', 'no answer after sending: EOF (the target may have acted; to retry, set idempotent: true if it honours Idempotency-Key; retry_on covers only statuses)', 2237539765143518916, '2027-01-04 16:00:28.447924+00', 'charge');
INSERT INTO onceward.dead_letters VALUES (52224, 0, 27, 0, '2027-01-04 16:00:28.459853+00', 'conflict', 'this ID was admitted before with different content', -1864476965451211426, '2027-01-04 16:00:28.459853+00', 'paid');
INSERT INTO onceward.dead_letters VALUES (53248, 0, 25, 0, '2027-01-04 16:00:28.462055+00', 'too_old', 'the keys of its time were pruned, so it may have been handled already', 2887603516019389362, '2027-01-04 16:00:28.462055+00', '');
INSERT INTO onceward.dead_letters VALUES (47104, 2, 27, 1, '2027-01-04 16:00:28.465926+00', 'failed', 'new row for relation "effects" violates check constraint "unfixed" (SQLSTATE 23514)', -7152836004175016712, '2027-01-04 16:00:28.444109+00', 'broken');


INSERT INTO onceward.deliveries VALUES (2048, '2027-01-04 16:00:27.49175+00', '2027-01-04 16:08:37.785541+00', 7, 59, 1, 0, false, false, false, false, false, NULL, 6721072267852593839, NULL, NULL, NULL, NULL);
INSERT INTO onceward.deliveries VALUES (41984, '2027-01-04 16:00:28.427967+00', '2027-01-04 16:00:28.427967+00', 1, 51, 0, 0, false, false, false, false, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO onceward.deliveries VALUES (43008, '2027-01-04 16:00:28.431336+00', '2027-01-04 16:00:28.431336+00', 1, 3351, 0, 0, false, false, false, false, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO onceward.deliveries VALUES (44032, '2027-01-04 16:00:28.435631+00', '2027-01-04 16:00:28.435631+00', 6, 52, 0, 0, false, false, false, false, false, NULL, NULL, NULL, NULL, 2, 'o1');
INSERT INTO onceward.deliveries VALUES (45056, '2027-01-04 16:00:28.439344+00', NULL, 6, 3358, 0, 0, false, false, true, false, false, NULL, NULL, NULL, NULL, 1048578, 'o1');
INSERT INTO onceward.deliveries VALUES (46080, '2027-01-04 16:00:28.442164+00', NULL, 6, 52, 0, 0, false, false, true, false, false, NULL, NULL, NULL, NULL, 2097154, 'o1');
INSERT INTO onceward.deliveries VALUES (47104, '2027-01-04 16:00:28.444109+00', NULL, 5, 3360, 0, 0, false, false, false, false, false, 2, NULL, NULL, NULL, NULL, NULL);
INSERT INTO onceward.deliveries VALUES (48128, '2027-01-04 16:00:28.447924+00', NULL, 3, 55, 1, 0, false, false, false, true, false, NULL, 8879010094568054269, NULL, '2027-01-04 16:00:28.448671+00', NULL, NULL);
INSERT INTO onceward.deliveries VALUES (47104, '2027-01-04 16:00:28.444109+00', NULL, 2, 3360, 1, 0, false, false, false, true, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO onceward.deliveries VALUES (54272, '2027-01-04 16:00:28.497034+00', NULL, 3, 55, 0, 0, false, false, false, false, false, NULL, 3589286488894700968, '2027-01-04 16:01:03.49976+00', '2027-01-04 16:00:28.49976+00', NULL, NULL);


INSERT INTO onceward.events VALUES (1024, '2027-01-04 16:00:27.482998+00', '0f155134-8a51-a230-db18-b8354555f1e9', 27, 53, false, false, NULL, 'webhook', 'renamed', 'paid', '', '\x436f6e74656e742d4c656e6774683a2035330a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226964223a2272656e616d6564222c2274797065223a2270616964222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (2048, '2027-01-04 16:00:27.49175+00', 'baabac26-efe9-2528-9eeb-3247bcca9e9b', 27, 59, false, false, NULL, 'webhook', 'backing-off', 'notify', '', '\x4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2035390a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a', '\x7b226964223a226261636b696e672d6f6666222c2274797065223a226e6f74696679222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (3072, '2027-01-04 16:00:27.744365+00', '97ceb2eb-80ac-a9a1-1655-13d0cdf546fd', 27, 847, false, false, NULL, 'webhook', 'longlonglonglonglonglonglonglonglonglonglonglonglonglonglonglong…~sha256:6950b77638b2af5f754276f1012fb65153f6b65ada467a8a65837fa25c22e984', 'noted', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203834370a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226964223a226c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e676c6f6e67222c2274797065223a226e6f746564222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (4096, '2027-01-04 16:00:27.747355+00', '772055d4-9ff3-def2-e3db-29d67f1c7d33', 27, 34, false, false, NULL, 'webhook', 'bell\a~sha256:ebac752a930adba1d72ee7388e8c80bab8d824793bc13246c43d0dcce3b51289', 'noted', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2033340a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226964223a2262656c6c5c7530303037222c2274797065223a226e6f746564227d');
INSERT INTO onceward.events VALUES (5120, '2027-01-04 16:00:27.748795+00', '8624efd7-4018-9093-5bb3-4c82603e9ca1', 27, 54, false, false, NULL, 'webhook', '12345678901234567890', 'noted', '', '\x436f6e74656e742d4c656e6774683a2035340a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226964223a31323334353637383930313233343536373839302c2274797065223a226e6f746564222c2273656e745f6174223a317d');
INSERT INTO onceward.events VALUES (6144, '2027-01-04 16:00:27.750027+00', 'ce778883-1594-c4e5-f009-1cecfbfd85b6', 3, 25, false, false, NULL, 'webhook', 'sha256-f26729478cbf5d0777a869dd9c1caa9f', '', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2032350a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a', '\x7b2262223a20312e302c202261223a20225c7530306539227d');
INSERT INTO onceward.events VALUES (7168, '2027-01-04 16:00:27.751564+00', '828153d6-d609-99c3-8b27-70a9be4053c9', 17, 34, false, false, NULL, 'webhook', 'a\:b\\c:paid', '', '', '\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2033340a', '\x7b226f72646572223a22613a625c5c63222c22737461747573223a2270616964227d');
INSERT INTO onceward.events VALUES (8192, '2027-01-04 16:00:27.753002+00', '104f0dbc-b9e0-4240-9f52-8feccb2f7964', 32, 20, false, false, NULL, 'webhook', 'typed', 'paid', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2032300a582d4576656e743a20706169640a4163636570742d456e636f64696e673a20677a69700a', '\x7b226f726465725f6964223a227479706564227d');
INSERT INTO onceward.events VALUES (9216, '2027-01-04 16:00:27.755539+00', '209e1226-fb04-43ac-a73a-de1dec8220ca', 6, 8, false, false, NULL, 'jetstream', 'fed', '', 'events.feed', '\x4e6174732d4d73672d49643a206665640a', '\x6e6f74204a534f4e');
INSERT INTO onceward.events VALUES (10240, '2027-01-04 16:00:27.756732+00', '2c2dda48-ac75-06d4-94f6-80eaf788fb30', 27, 55, false, false, NULL, 'jetstream', 'streamed', 'noted', 'events.shop', '\x', '\x7b226964223a2273747265616d6564222c2274797065223a226e6f746564222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (11264, '2027-01-04 16:00:27.781965+00', '51a8e034-5de6-8ed0-59de-7ac236ea4227', 1, 370, false, false, NULL, 'webhook', 'fbaff5f169d9070b::Kitchen:order-1042:4200:EUR:AUTHORISATION:true', 'AUTHORISATION', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203337300a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226c697665223a2266616c7365222c226e6f74696669636174696f6e4974656d73223a5b7b224e6f74696669636174696f6e526571756573744974656d223a7b226576656e74436f6465223a22415554484f5249534154494f4e222c2273756363657373223a2274727565222c227073705265666572656e6365223a2266626166663566313639643930373062222c226d65726368616e744163636f756e74436f6465223a224b69746368656e222c226d65726368616e745265666572656e6365223a226f726465722d31303432222c22616d6f756e74223a7b2276616c7565223a343230302c2263757272656e6379223a22455552227d2c226576656e7444617465223a22323032372d30312d30345431363a30303a32375a222c226164646974696f6e616c44617461223a7b22686d61635369676e6174757265223a22504b47334c6245643159586b7162314f324e79367156726767323464535a55786932714536617a377841343d227d7d7d5d7d');
INSERT INTO onceward.events VALUES (12288, '2027-01-04 16:00:27.803601+00', 'a70ddbe9-c07a-eff6-ccc7-d76fc786e20f', 2, 128, false, false, NULL, 'webhook', '7ef2478fad4c567c', 'repo:push', '', '\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a436f6e74656e742d4c656e6774683a203132380a582d4576656e742d4b65793a207265706f3a707573680a582d526571756573742d557569643a20376566323437386661643463353637630a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a4163636570742d456e636f64696e673a20677a69700a', '\x7b227265706f7369746f7279223a7b2266756c6c5f6e616d65223a226578616d706c652f6b69746368656e227d2c2270757368223a7b226368616e676573223a5b7b226e6577223a7b226e616d65223a226d61696e222c22746172676574223a7b2268617368223a2237656632343738666164346335363763227d7d7d5d7d7d');
INSERT INTO onceward.events VALUES (13312, '2027-01-04 16:00:27.826191+00', 'b6c16788-f501-9869-3ddc-78b9ffd19d8d', 4, 103, false, false, NULL, 'webhook', 'msg_b97d650658bf3af0', 'user.created', '', '\x537669782d49643a206d73675f623937643635303635386266336166300a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a537669782d54696d657374616d703a20313739393037383432370a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203130330a', '\x7b2274797065223a22757365722e63726561746564222c226f626a656374223a226576656e74222c2274696d657374616d70223a313739393037383432373832312c2264617461223a7b226964223a226f626a5f62393764363530363538626633616630227d7d');
INSERT INTO onceward.events VALUES (14336, '2027-01-04 16:00:27.848913+00', 'f633bc10-3eec-fa90-8577-0af302f0eb7c', 5, 150, false, false, NULL, 'webhook', '/kitchen:b225cda9113a6d71', 'com.example.order.paid', '', '\x436f6e74656e742d547970653a206170706c69636174696f6e2f636c6f75646576656e74732b6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203135300a4163636570742d456e636f64696e673a20677a69700a', '\x7b227370656376657273696f6e223a22312e30222c22736f75726365223a222f6b69746368656e222c226964223a2262323235636461393131336136643731222c2274797065223a22636f6d2e6578616d706c652e6f726465722e70616964222c2274696d65223a22323032372d30312d30345431363a30303a32375a222c2264617461223a7b22616d6f756e74223a343230307d7d');
INSERT INTO onceward.events VALUES (15360, '2027-01-04 16:00:27.870857+00', 'b5826feb-2ce4-7e11-11c7-c386be06c4cb', 7, 114, false, false, NULL, 'webhook', 'c1049a9dac7d2586', 'issues.opened', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a4163636570742d456e636f64696e673a20677a69700a582d4769746875622d44656c69766572793a20633130343961396461633764323538360a436f6e6e656374696f6e3a20636c6f73650a436f6e74656e742d4c656e6774683a203131340a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d4769746875622d4576656e743a206973737565730a', '\x7b22616374696f6e223a226f70656e6564222c226973737565223a7b226e756d626572223a372c227469746c65223a22546865206b6574746c6520697320736c6f77227d2c227265706f7369746f7279223a7b2266756c6c5f6e616d65223a226578616d706c652f6b69746368656e227d7d');
INSERT INTO onceward.events VALUES (16384, '2027-01-04 16:00:27.89597+00', '6a07b41a-efef-18e0-f5af-2119edb72657', 8, 125, false, false, NULL, 'webhook', '7b4498061f5b896e', 'push', '', '\x4964656d706f74656e63792d4b65793a20376234343938303631663562383936650a576562686f6f6b2d49643a20376234343938303631663562383936650a436f6e74656e742d4c656e6774683a203132350a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d4769746c61622d4576656e743a205075736820486f6f6b0a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a4163636570742d456e636f64696e673a20677a69700a', '\x7b226f626a6563745f6b696e64223a2270757368222c22726566223a22726566732f68656164732f6d61696e222c226166746572223a2237623434393830363166356238393665222c2270726f6a656374223a7b22706174685f776974685f6e616d657370616365223a226578616d706c652f6b69746368656e227d7d');
INSERT INTO onceward.events VALUES (17408, '2027-01-04 16:00:27.919079+00', '2c2716ec-9a96-edab-33b6-ae3aee9f0db2', 9, 158, false, false, NULL, 'webhook', 'sha256-62978fbcba2dd9d452846c163784417b', 'contact.creation', '', '\x4f6e6365776172642d53706c69743a20626f64790a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d48756273706f742d526571756573742d54696d657374616d703a20313739393037383432373931340a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226576656e744964223a3236373337343139322c22737562736372697074696f6e4964223a372c22706f7274616c4964223a34322c22737562736372697074696f6e54797065223a22636f6e746163742e6372656174696f6e222c226f626a6563744964223a3236373337343139322c226f636375727265644174223a313739393037383432373931342c22617474656d70744e756d626572223a307d');
INSERT INTO onceward.events VALUES (18432, '2027-01-04 16:00:27.942789+00', 'd63d5e8b-687a-42bf-b275-13174eb69f71', 10, 243, false, false, NULL, 'webhook', '8ad7f5b706aa4f94', 'message', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a', '\x7b22776562686f6f6b4576656e744964223a2238616437663562373036616134663934222c2274797065223a226d657373616765222c2274696d657374616d70223a313739393037383432373933382c2264656c6976657279436f6e74657874223a7b226973526564656c6976657279223a66616c73657d2c22736f75726365223a7b2274797065223a2275736572222c22757365724964223a225530636f6f6b227d2c226d657373616765223a7b2274797065223a2274657874222c2274657874223a22497320746865206b6574746c65206f6e3f227d2c2264657374696e6174696f6e223a2255306b69746368656e227d');
INSERT INTO onceward.events VALUES (19456, '2027-01-04 16:00:27.96676+00', '99194aa0-d19d-fb4a-f441-2f2d8580e818', 11, 164, false, false, NULL, 'webhook', 'sha256-f4740c0531d23d8869308d13f72d1ad1', 'Issue.create', '', '\x436f6e74656e742d4c656e6774683a203136340a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b2274797065223a224973737565222c22616374696f6e223a22637265617465222c22637265617465644174223a22323032372d30312d30345431363a30303a32375a222c22776562686f6f6b54696d657374616d70223a313739393037383432373936322c2264617461223a7b226964223a2238333864613866356530326633333564222c227469746c65223a22546865206b6574746c6520697320736c6f77227d7d');
INSERT INTO onceward.events VALUES (37888, '2027-01-04 16:00:28.35866+00', '1a2aa2b1-ae17-21c1-d8b7-8c9ef94880e3', 33, 71, false, false, NULL, 'webhook', 'order.updated:ce8dc256968181ed:sha256-b27e7f84315859f692fcdae48532a19f', 'order.updated', '', '\x436f6e74656e742d4c656e6774683a2037310a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d57632d576562686f6f6b2d546f7069633a206f726465722e757064617465640a436f6e6e656374696f6e3a20636c6f73650a582d57632d576562686f6f6b2d44656c69766572792d49643a20636538646332353639363831383165640a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226964223a3638313731313437372c22737461747573223a2270726f63657373696e67222c22746f74616c223a2234322e3030222c2263757272656e6379223a22455552227d');
INSERT INTO onceward.events VALUES (20480, '2027-01-04 16:00:27.989051+00', '8200c0a6-2b3b-f98a-e91c-ffe7fcf503c8', 12, 262, false, false, NULL, 'webhook', '2027-01-04:3e35be506b859627', 'delivered', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203236320a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a', '\x7b226576656e742d64617461223a7b226964223a2233653335626535303662383539363237222c226576656e74223a2264656c697665726564222c2274696d657374616d70223a313739393037383432372e32352c22726563697069656e74223a22636f6f6b406578616d706c652e636f6d227d2c227369676e6174757265223a7b22746f6b656e223a2237643233643265373365316162643438222c2274696d657374616d70223a2231373939303738343237222c227369676e6174757265223a2239383635656230343638333239326365323536643039346334663937366162626366326266376136646366623930636436326361336639356664633664336535227d7d');
INSERT INTO onceward.events VALUES (21504, '2027-01-04 16:00:28.010088+00', '2ed2781a-b996-b0bb-b9c0-7eb4f8da2c91', 13, 313, false, false, NULL, 'webhook', 'wamid.57088e1fc0b05d27', 'messages', '', '\x436f6e74656e742d4c656e6774683a203331330a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226f626a656374223a2277686174736170705f627573696e6573735f6163636f756e74222c22656e747279223a5b7b226964223a2231303432222c226368616e676573223a5b7b226669656c64223a226d65737361676573222c2276616c7565223a7b226d6573736167696e675f70726f64756374223a227768617473617070222c226d65746164617461223a7b2270686f6e655f6e756d6265725f6964223a223737227d2c226d65737361676573223a5b7b226964223a2277616d69642e35373038386531666330623035643237222c2266726f6d223a223135353535353530313432222c2274696d657374616d70223a2231373939303738343238222c2274797065223a2274657874222c2274657874223a7b22626f6479223a22497320746865206b6574746c65206f6e3f227d7d5d7d7d5d7d5d7d');
INSERT INTO onceward.events VALUES (22528, '2027-01-04 16:00:28.031818+00', '78a0f2e3-bd0c-ee99-5e95-a5de332b93f4', 14, 204, false, false, NULL, 'webhook', 'evnt_test_8f2b15e2b63b5665', 'charge.complete', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203230340a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4f6d6973652d5369676e61747572652d54696d657374616d703a20313739393037383432380a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226f626a656374223a226576656e74222c226964223a2265766e745f746573745f38663262313565326236336235363635222c226b6579223a226368617267652e636f6d706c657465222c22637265617465645f6174223a22323032372d30312d30345431363a30303a32385a222c2264617461223a7b226f626a656374223a22636861726765222c226964223a22636872675f746573745f38663262313565326236336235363635222c22616d6f756e74223a343230302c2263757272656e6379223a22746862227d7d');
INSERT INTO onceward.events VALUES (23552, '2027-01-04 16:00:28.054127+00', 'f6dfd45b-bef8-e9c9-83ab-6657c1771b81', 15, 115, false, false, NULL, 'webhook', 'msg_04506dc60eb5b54c', 'batch.completed', '', '\x576562686f6f6b2d49643a206d73675f303435303664633630656235623534630a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a576562686f6f6b2d54696d657374616d703a20313739393037383432380a436f6e6e656374696f6e3a20636c6f73650a436f6e74656e742d4c656e6774683a203131350a', '\x7b226964223a226576745f30343530366463363065623562353463222c2274797065223a2262617463682e636f6d706c65746564222c22637265617465645f6174223a313739393037383432382c2264617461223a7b226964223a226f626a5f30343530366463363065623562353463227d7d');
INSERT INTO onceward.events VALUES (24576, '2027-01-04 16:00:28.076182+00', 'ec3544a7-405e-be1e-2b93-f6d9dee6089b', 16, 230, false, false, NULL, 'webhook', 'evt_025b488456090a31', 'transaction.completed', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203233300a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226576656e745f6964223a226576745f30323562343838343536303930613331222c226e6f74696669636174696f6e5f6964223a226e74665f30323562343838343536303930613331222c226576656e745f74797065223a227472616e73616374696f6e2e636f6d706c65746564222c226f636375727265645f6174223a22323032372d30312d30345431363a30303a32385a222c2264617461223a7b226964223a2274786e5f30323562343838343536303930613331222c22737461747573223a22636f6d706c65746564222c2263757272656e63795f636f6465223a22455552227d7d');
INSERT INTO onceward.events VALUES (25600, '2027-01-04 16:00:28.097341+00', '5733bea8-77c8-f8d4-2606-a9ea83b555d3', 18, 93, false, false, NULL, 'webhook', 'msg_2937e8eb965cb174', 'order.paid', '', '\x436f6e74656e742d4c656e6774683a2039330a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a576562686f6f6b2d49643a206d73675f323933376538656239363563623137340a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a576562686f6f6b2d54696d657374616d703a20313739393037383432380a', '\x7b2274797065223a226f726465722e70616964222c2274696d657374616d70223a22323032372d30312d30345431363a30303a32385a222c2264617461223a7b226964223a226f626a5f32393337653865623936356362313734227d7d');
INSERT INTO onceward.events VALUES (26624, '2027-01-04 16:00:28.119064+00', '5e665930-96e6-cd7b-dd78-9b9121b2aa47', 19, 129, false, false, NULL, 'webhook', 'c5539f8ced57d932', 'Delivery', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203132390a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d506d2d576562686f6f6b2d54726163652d49643a20633535333966386365643537643933320a436f6e6e656374696f6e3a20636c6f73650a', '\x7b225265636f726454797065223a2244656c6976657279222c224d6573736167654944223a226d61696c2d63353533396638636564353764393332222c22526563697069656e74223a22636f6f6b406578616d706c652e636f6d222c2244656c6976657265644174223a22323032372d30312d30345431363a30303a32385a227d');
INSERT INTO onceward.events VALUES (27648, '2027-01-04 16:00:28.140996+00', 'e0fe333f-fd93-0154-8c16-44750711bc1d', 20, 163, false, false, NULL, 'webhook', '5e998b750329a96a', 'payment.captured', '', '\x582d52617a6f727061792d4576656e742d49643a20356539393862373530333239613936610a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203136330a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a', '\x7b22656e74697479223a226576656e74222c226576656e74223a227061796d656e742e6361707475726564222c22637265617465645f6174223a313739393037383432382c227061796c6f6164223a7b227061796d656e74223a7b22656e74697479223a7b226964223a227061795f35653939386237353033323961393661222c22616d6f756e74223a343230302c2263757272656e6379223a22494e52227d7d7d7d');
INSERT INTO onceward.events VALUES (28672, '2027-01-04 16:00:28.16336+00', 'f3e0a65a-3877-3570-53e5-b1dd008c1162', 21, 99, false, false, NULL, 'webhook', 'msg_a4ff00f43deeb97e', 'email.delivered', '', '\x4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a537669782d49643a206d73675f613466663030663433646565623937650a537669782d54696d657374616d703a20313739393037383432380a436f6e74656e742d4c656e6774683a2039390a', '\x7b2274797065223a22656d61696c2e64656c697665726564222c22637265617465645f6174223a22323032372d30312d30345431363a30303a32385a222c2264617461223a7b226964223a226f626a5f61346666303066343364656562393765227d7d');
INSERT INTO onceward.events VALUES (29696, '2027-01-04 16:00:28.185696+00', '11fdebff-ad4e-13c1-fdf5-09cdb6474387', 22, 96, false, false, NULL, 'webhook', 'aaaaf52958f63cc5', 'orders/paid', '', '\x582d53686f706966792d53686f702d446f6d61696e3a206578616d706c652e6d7973686f706966792e636f6d0a436f6e6e656374696f6e3a20636c6f73650a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d53686f706966792d546f7069633a206f72646572732f706169640a582d53686f706966792d5472696767657265642d41743a20323032372d30312d30345431363a30303a32385a0a582d53686f706966792d576562686f6f6b2d49643a20616161616635323935386636336363350a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2039360a4163636570742d456e636f64696e673a20677a69700a', '\x7b226964223a3938373836373932352c226e616d65223a222331303432222c22746f74616c5f7072696365223a2234322e3030222c2263757272656e6379223a22455552222c2266696e616e6369616c5f737461747573223a2270616964227d');
INSERT INTO onceward.events VALUES (30720, '2027-01-04 16:00:28.20656+00', '91095db0-e487-ad53-aff6-d871d3f085eb', 23, 198, false, false, NULL, 'webhook', 'Ev2de1d7a196ce7bdb', 'app_mention', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203139380a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d536c61636b2d526571756573742d54696d657374616d703a20313739393037383432380a', '\x7b2274797065223a226576656e745f63616c6c6261636b222c226576656e745f6964223a22457632646531643761313936636537626462222c226576656e745f74696d65223a313739393037383432382c227465616d5f6964223a2254304b49544348454e222c226576656e74223a7b2274797065223a226170705f6d656e74696f6e222c2275736572223a225530434f4f4b222c226368616e6e656c223a2243304f5244455253222c2274657874223a22497320746865206b6574746c65206f6e3f227d7d');
INSERT INTO onceward.events VALUES (31744, '2027-01-04 16:00:28.228997+00', 'eda6e8c4-c2db-af44-6b4f-32003665b191', 24, 241, false, false, NULL, 'webhook', 'bb73004c9d76f5fb', 'payment.updated', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203234310a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226576656e745f6964223a2262623733303034633964373666356662222c2274797065223a227061796d656e742e75706461746564222c22637265617465645f6174223a22323032372d30312d30345431363a30303a32385a222c226d65726368616e745f6964223a224b49544348454e222c2264617461223a7b2274797065223a227061796d656e74222c226964223a227061792d62623733303034633964373666356662222c226f626a656374223a7b227061796d656e74223a7b22616d6f756e745f6d6f6e6579223a7b22616d6f756e74223a343230302c2263757272656e6379223a22455552227d7d7d7d7d');
INSERT INTO onceward.events VALUES (32768, '2027-01-04 16:00:28.251542+00', '0dea26ee-3c72-0cb4-5875-42bd92b833e5', 26, 95, false, false, NULL, 'webhook', 'msg_f9ad1d0798b596c5', 'invoice.paid', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a576562686f6f6b2d49643a206d73675f663961643164303739386235393663350a436f6e74656e742d4c656e6774683a2039350a576562686f6f6b2d54696d657374616d703a20313739393037383432380a436f6e6e656374696f6e3a20636c6f73650a', '\x7b2274797065223a22696e766f6963652e70616964222c2274696d657374616d70223a22323032372d30312d30345431363a30303a32385a222c2264617461223a7b226964223a226f626a5f66396164316430373938623539366335227d7d');
INSERT INTO onceward.events VALUES (33792, '2027-01-04 16:00:28.273234+00', '9d746303-9983-4ed1-bd5d-b4fe7746a449', 28, 264, false, false, NULL, 'webhook', 'evt_779bb42f42dc3eee', 'payment_intent.succeeded', '', '\x436f6e74656e742d4c656e6774683a203236340a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226964223a226576745f37373962623432663432646333656565222c226f626a656374223a226576656e74222c2274797065223a227061796d656e745f696e74656e742e737563636565646564222c2263726561746564223a313739393037383432382c226c6976656d6f6465223a66616c73652c2270656e64696e675f776562686f6f6b73223a312c2264617461223a7b226f626a656374223a7b226964223a2270695f37373962623432663432646333656565222c226f626a656374223a227061796d656e745f696e74656e74222c22616d6f756e74223a343230302c2263757272656e6379223a22657572222c22737461747573223a22737563636565646564227d7d7d');
INSERT INTO onceward.events VALUES (34816, '2027-01-04 16:00:28.294452+00', '9f966906-d47f-ded4-95a5-b9aac486b308', 29, 95, false, false, NULL, 'webhook', 'msg_f6a617d7af86c2b5', 'invoice.paid', '', '\x537669782d54696d657374616d703a20313739393037383432380a436f6e6e656374696f6e3a20636c6f73650a436f6e74656e742d4c656e6774683a2039350a4163636570742d456e636f64696e673a20677a69700a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a537669782d49643a206d73675f663661363137643761663836633262350a', '\x7b2274797065223a22696e766f6963652e70616964222c2274696d657374616d70223a22323032372d30312d30345431363a30303a32385a222c2264617461223a7b226964223a226f626a5f66366136313764376166383663326235227d7d');
INSERT INTO onceward.events VALUES (35840, '2027-01-04 16:00:28.315644+00', '4539af69-40fa-1525-fd63-ed2d69a7ff0d', 30, 112, false, false, NULL, 'webhook', '504690452', 'message', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203131320a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a', '\x7b227570646174655f6964223a3530343639303435322c226d657373616765223a7b226d6573736167655f6964223a372c2264617465223a313739393037383432382c2263686174223a7b226964223a34327d2c2274657874223a22497320746865206b6574746c65206f6e3f227d7d');
INSERT INTO onceward.events VALUES (36864, '2027-01-04 16:00:28.337314+00', '9b5e394e-06f6-bcb3-40c1-987cbf49c6dc', 31, 91, false, false, NULL, 'webhook', 'SM8a9eae44ee3ef044:delivered', 'delivered', '', '\x436f6e74656e742d547970653a206170706c69636174696f6e2f782d7777772d666f726d2d75726c656e636f6465640a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2039310a4163636570742d456e636f64696e673a20677a69700a', '\x4d6573736167655369643d534d38613965616534346565336566303434264d6573736167655374617475733d64656c6976657265642646726f6d3d253242313535353535353031343226546f3d2532423135353535353530313433');
INSERT INTO onceward.events VALUES (38912, '2027-01-04 16:00:28.379605+00', 'f86503ee-e0ff-8113-9350-1b9e8d46a6a3', 34, 115, false, false, NULL, 'webhook', 'sha256-6a4e00a9c6a0c5d64b943196c48665e5', 'meeting.started', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a203131350a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a582d5a6d2d526571756573742d54696d657374616d703a20313739393037383432380a', '\x7b226576656e74223a226d656574696e672e73746172746564222c226576656e745f7473223a313739393037383432383337352c227061796c6f6164223a7b226f626a656374223a7b2275756964223a2235653166353233363432313339393536222c22746f706963223a22546561227d7d7d');
INSERT INTO onceward.events VALUES (39936, '2027-01-04 16:00:28.404227+00', '76f37b78-f610-651b-4ac8-faa8dda69d2f', 13, 174, false, false, NULL, 'webhook', '77:1790000000:sha256-a0b4a8f3074b2bda643a84b7c1857de3', 'leadgen', '', '\x436f6e74656e742d4c656e6774683a203137340a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226f626a656374223a2270616765222c22656e747279223a5b7b226964223a223737222c2274696d65223a313739303030303030302c226368616e676573223a5b7b226669656c64223a226c65616467656e222c2276616c7565223a7b226c65616467656e5f6964223a2239303031222c22706167655f6964223a223737222c22666f726d5f6964223a2235222c22637265617465645f74696d65223a313739303030303030307d7d5d7d5d7d');
INSERT INTO onceward.events VALUES (40960, '2027-01-04 16:00:28.426262+00', '7d561e22-673d-bc6e-bd99-a2eb63d1b87d', 31, 83, false, false, NULL, 'webhook', 'sha256-a90bddf193e449df25b827f7d101b400', 'onMessageAdded', '', '\x436f6e74656e742d4c656e6774683a2038330a4163636570742d456e636f64696e673a20677a69700a436f6e74656e742d547970653a206170706c69636174696f6e2f782d7777772d666f726d2d75726c656e636f6465640a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x4576656e74547970653d6f6e4d657373616765416464656426436f6e766572736174696f6e5369643d434831264d6573736167655369643d494d3126426f64793d48656c6c6f265265747279436f756e743d30');
INSERT INTO onceward.events VALUES (41984, '2027-01-04 16:00:28.427967+00', '9c02236c-edfb-28aa-6e1c-481b8ea71f1d', 27, 51, false, false, NULL, 'webhook', 'small', 'paid', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2035310a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226964223a22736d616c6c222c2274797065223a2270616964222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (43008, '2027-01-04 16:00:28.431336+00', 'bf90188b-c8c9-a59a-2ad7-2da99af6d4af', 27, 3351, false, false, NULL, 'webhook', 'large', 'paid', '', '\x436f6e74656e742d4c656e6774683a20333335310a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x971ab07b226964223a226c61726765222c2274797065223a2270616964222c226f72646572223a226f31222c226e6f74011b605468652073616d6520776f7264732c20616761696e20616e64090a042e20ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee21006a210004227d');
INSERT INTO onceward.events VALUES (44032, '2027-01-04 16:00:28.435631+00', 'ed7c3cc3-f834-f3bd-bd1f-b91b89f03aed', 27, 52, false, false, NULL, 'webhook', 'step-1', 'step', '', '\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2035320a', '\x7b226964223a22737465702d31222c2274797065223a2273746570222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (45056, '2027-01-04 16:00:28.439344+00', '9863c4a8-929a-c397-3960-f66b50139606', 27, 3358, false, false, NULL, 'webhook', 'step-2-large', 'step', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a20333335380a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x9e1a647b226964223a22737465702d322d6c61726765222c22747970650d16bc222c226f72646572223a226f31222c226e6f7465223a225468652073616d6520776f7264732c20616761696e20616e64090a042e20ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee21006a210004227d');
INSERT INTO onceward.events VALUES (46080, '2027-01-04 16:00:28.442164+00', 'a3a8e054-eeb8-766b-eb90-46e25337e78d', 27, 52, false, false, NULL, 'webhook', 'step-3', 'step', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2035320a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a', '\x7b226964223a22737465702d33222c2274797065223a2273746570222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (47104, '2027-01-04 16:00:28.444109+00', '73e2384d-bec0-4421-eca5-6639eb87d3de', 27, 3360, false, false, NULL, 'webhook', 'failed-large', 'broken', '', '\x436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a20333336300a', '\xa01af05a7b226964223a226661696c65642d6c61726765222c2274797065223a2262726f6b656e222c226f72646572223a226f31222c226e6f7465223a225468652073616d6520776f7264732c20616761696e20616e6420616761696e2e20ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee2100ee21006a210004227d');
INSERT INTO onceward.events VALUES (48128, '2027-01-04 16:00:28.447924+00', 'afc2cb3c-46e4-9ea2-e3b2-11ae9434ae76', 27, 55, false, false, NULL, 'webhook', 'unknown', 'charge', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2035350a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226964223a22756e6b6e6f776e222c2274797065223a22636861726765222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (49152, '2027-01-04 16:00:28.449155+00', 'b9960593-85fb-63da-e2aa-9e40b754b5e6', 27, 31, false, false, 'unidentified', 'webhook', 'unidentified-b996059385fb63da', 'noted', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2033310a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x7b2274797065223a226e6f746564222c226e6f7465223a226e6f204944227d');
INSERT INTO onceward.events VALUES (50176, '2027-01-04 16:00:28.453221+00', '93f3ea82-87cc-688c-a95d-e284153b9e70', 27, 55, false, false, NULL, 'webhook', 'disputed', 'noted', '', '\x436f6e74656e742d4c656e6774683a2035350a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226964223a226469737075746564222c2274797065223a226e6f746564222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (52224, '2027-01-04 16:00:28.459853+00', '49e8106e-eb5a-d5e1-6114-18a0640c60fc', 27, 54, false, false, 'conflict', 'webhook', 'disputed', 'paid', '', '\x436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2035340a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a', '\x7b226964223a226469737075746564222c2274797065223a2270616964222c226f72646572223a226f31222c226e6f7465223a22227d');
INSERT INTO onceward.events VALUES (53248, '2027-01-04 16:00:28.462055+00', 'a365a2ce-3a4a-d4c1-5bca-bbc72c583e34', 25, 44, false, false, 'too_old', 'webhook', 'too-old', '', '', '\x557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a436f6e74656e742d4c656e6774683a2034340a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a', '\x7b226964223a22746f6f2d6f6c64222c226174223a22323030312d30312d30315430303a30303a30305a227d');
INSERT INTO onceward.events VALUES (54272, '2027-01-04 16:00:28.497034+00', 'b1aae745-ddb9-5167-9132-58e1ba9e6f09', 27, 55, false, false, NULL, 'webhook', 'cut-off', 'charge', '', '\x436f6e74656e742d4c656e6774683a2035350a436f6e74656e742d547970653a206170706c69636174696f6e2f6a736f6e0a4163636570742d456e636f64696e673a20677a69700a436f6e6e656374696f6e3a20636c6f73650a557365722d4167656e743a20476f2d687474702d636c69656e742f312e310a', '\x7b226964223a226375742d6f6666222c2274797065223a22636861726765222c226f72646572223a226f31222c226e6f7465223a22227d');


INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (3, 'charge', 'charge', '{}', false, '-infinity');
INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (4, 'late', 'late', '{}', false, '-infinity');
INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (5, 'receipt', 'receipt', '{}', false, '-infinity');
INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (1, 'archive', 'archive', '{}', true, '-infinity');
INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (2, 'ledger', 'book', '{book}', false, '-infinity');
INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (7, 'notify', 'tell', '{tell}', false, '-infinity');
INSERT INTO onceward.handlers OVERRIDING SYSTEM VALUE VALUES (6, 'sequence', 'sequence', '{}', false, '-infinity');


INSERT INTO onceward.history VALUES (1024, '2027-01-04 16:00:27.490001+00', 1, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (1024, '2027-01-04 16:00:27.490484+00', 2, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (1024, '2027-01-04 16:00:27.497669+00', 5, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (2048, '2027-01-04 16:00:27.504335+00', 7, 1, 'retry', 'HTTP 429', NULL);
INSERT INTO onceward.history VALUES (41984, '2027-01-04 16:00:28.431263+00', 2, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (41984, '2027-01-04 16:00:28.439448+00', 5, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (48128, '2027-01-04 16:00:28.456784+00', 3, 1, 'unknown', 'no answer after sending: EOF (the target may have acted; to retry, set idempotent: true if it honours Idempotency-Key; retry_on covers only statuses)', NULL);
INSERT INTO onceward.history VALUES (43008, '2027-01-04 16:00:28.461844+00', 2, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (43008, '2027-01-04 16:00:28.464565+00', 5, 1, 'done', NULL, NULL);
INSERT INTO onceward.history VALUES (47104, '2027-01-04 16:00:28.465926+00', 2, 1, 'failed', 'new row for relation "effects" violates check constraint "unfixed" (SQLSTATE 23514)', NULL);


INSERT INTO onceward.keys VALUES ('0f155134-8a51-a230-db18-b8354555f1e9', -970464161112764953, 1024, '2027-01-04 16:00:27.482998+00', 27);
INSERT INTO onceward.keys VALUES ('baabac26-efe9-2528-9eeb-3247bcca9e9b', -5789025998411800297, 2048, '2027-01-04 16:00:27.49175+00', 27);
INSERT INTO onceward.keys VALUES ('413c17ff-feba-b3ee-9424-e6504e2ff9d6', NULL, NULL, '2027-01-04 16:00:27.573658+00', 27);
INSERT INTO onceward.keys VALUES ('97ceb2eb-80ac-a9a1-1655-13d0cdf546fd', -5546728824609968081, 3072, '2027-01-04 16:00:27.744365+00', 27);
INSERT INTO onceward.keys VALUES ('772055d4-9ff3-def2-e3db-29d67f1c7d33', -5481889630219644487, 4096, '2027-01-04 16:00:27.747355+00', 27);
INSERT INTO onceward.keys VALUES ('8624efd7-4018-9093-5bb3-4c82603e9ca1', 2142731592799998781, 5120, '2027-01-04 16:00:27.748795+00', 27);
INSERT INTO onceward.keys VALUES ('ce778883-1594-c4e5-f009-1cecfbfd85b6', -979769006649025273, 6144, '2027-01-04 16:00:27.750027+00', 3);
INSERT INTO onceward.keys VALUES ('828153d6-d609-99c3-8b27-70a9be4053c9', 594184977520080097, 7168, '2027-01-04 16:00:27.751564+00', 17);
INSERT INTO onceward.keys VALUES ('104f0dbc-b9e0-4240-9f52-8feccb2f7964', 5648277658309627123, 8192, '2027-01-04 16:00:27.753002+00', 32);
INSERT INTO onceward.keys VALUES ('209e1226-fb04-43ac-a73a-de1dec8220ca', 7113455791057506895, 9216, '2027-01-04 16:00:27.755539+00', 6);
INSERT INTO onceward.keys VALUES ('2c2dda48-ac75-06d4-94f6-80eaf788fb30', 4117543363726922921, 10240, '2027-01-04 16:00:27.756732+00', 27);
INSERT INTO onceward.keys VALUES ('51a8e034-5de6-8ed0-59de-7ac236ea4227', 7903950090273237943, 11264, '2027-01-04 16:00:27.781965+00', 1);
INSERT INTO onceward.keys VALUES ('a70ddbe9-c07a-eff6-ccc7-d76fc786e20f', 3232129341337767575, 12288, '2027-01-04 16:00:27.803601+00', 2);
INSERT INTO onceward.keys VALUES ('b6c16788-f501-9869-3ddc-78b9ffd19d8d', NULL, 13312, '2027-01-04 16:00:27.826191+00', 4);
INSERT INTO onceward.keys VALUES ('f633bc10-3eec-fa90-8577-0af302f0eb7c', NULL, 14336, '2027-01-04 16:00:27.848913+00', 5);
INSERT INTO onceward.keys VALUES ('b5826feb-2ce4-7e11-11c7-c386be06c4cb', NULL, 15360, '2027-01-04 16:00:27.870857+00', 7);
INSERT INTO onceward.keys VALUES ('6a07b41a-efef-18e0-f5af-2119edb72657', NULL, 16384, '2027-01-04 16:00:27.89597+00', 8);
INSERT INTO onceward.keys VALUES ('2c2716ec-9a96-edab-33b6-ae3aee9f0db2', 7104304977940437461, 17408, '2027-01-04 16:00:27.919079+00', 9);
INSERT INTO onceward.keys VALUES ('d63d5e8b-687a-42bf-b275-13174eb69f71', NULL, 18432, '2027-01-04 16:00:27.942789+00', 10);
INSERT INTO onceward.keys VALUES ('99194aa0-d19d-fb4a-f441-2f2d8580e818', -832026814706467447, 19456, '2027-01-04 16:00:27.96676+00', 11);
INSERT INTO onceward.keys VALUES ('8200c0a6-2b3b-f98a-e91c-ffe7fcf503c8', 6224144620861702649, 20480, '2027-01-04 16:00:27.989051+00', 12);
INSERT INTO onceward.keys VALUES ('2ed2781a-b996-b0bb-b9c0-7eb4f8da2c91', -4069620502826167839, 21504, '2027-01-04 16:00:28.010088+00', 13);
INSERT INTO onceward.keys VALUES ('78a0f2e3-bd0c-ee99-5e95-a5de332b93f4', NULL, 22528, '2027-01-04 16:00:28.031818+00', 14);
INSERT INTO onceward.keys VALUES ('f6dfd45b-bef8-e9c9-83ab-6657c1771b81', NULL, 23552, '2027-01-04 16:00:28.054127+00', 15);
INSERT INTO onceward.keys VALUES ('ec3544a7-405e-be1e-2b93-f6d9dee6089b', NULL, 24576, '2027-01-04 16:00:28.076182+00', 16);
INSERT INTO onceward.keys VALUES ('5733bea8-77c8-f8d4-2606-a9ea83b555d3', NULL, 25600, '2027-01-04 16:00:28.097341+00', 18);
INSERT INTO onceward.keys VALUES ('5e665930-96e6-cd7b-dd78-9b9121b2aa47', NULL, 26624, '2027-01-04 16:00:28.119064+00', 19);
INSERT INTO onceward.keys VALUES ('e0fe333f-fd93-0154-8c16-44750711bc1d', NULL, 27648, '2027-01-04 16:00:28.140996+00', 20);
INSERT INTO onceward.keys VALUES ('f3e0a65a-3877-3570-53e5-b1dd008c1162', NULL, 28672, '2027-01-04 16:00:28.16336+00', 21);
INSERT INTO onceward.keys VALUES ('11fdebff-ad4e-13c1-fdf5-09cdb6474387', NULL, 29696, '2027-01-04 16:00:28.185696+00', 22);
INSERT INTO onceward.keys VALUES ('91095db0-e487-ad53-aff6-d871d3f085eb', NULL, 30720, '2027-01-04 16:00:28.20656+00', 23);
INSERT INTO onceward.keys VALUES ('eda6e8c4-c2db-af44-6b4f-32003665b191', NULL, 31744, '2027-01-04 16:00:28.228997+00', 24);
INSERT INTO onceward.keys VALUES ('0dea26ee-3c72-0cb4-5875-42bd92b833e5', NULL, 32768, '2027-01-04 16:00:28.251542+00', 26);
INSERT INTO onceward.keys VALUES ('9d746303-9983-4ed1-bd5d-b4fe7746a449', NULL, 33792, '2027-01-04 16:00:28.273234+00', 28);
INSERT INTO onceward.keys VALUES ('9f966906-d47f-ded4-95a5-b9aac486b308', NULL, 34816, '2027-01-04 16:00:28.294452+00', 29);
INSERT INTO onceward.keys VALUES ('4539af69-40fa-1525-fd63-ed2d69a7ff0d', 6648192102646088565, 35840, '2027-01-04 16:00:28.315644+00', 30);
INSERT INTO onceward.keys VALUES ('9b5e394e-06f6-bcb3-40c1-987cbf49c6dc', -5739737140682703465, 36864, '2027-01-04 16:00:28.337314+00', 31);
INSERT INTO onceward.keys VALUES ('1a2aa2b1-ae17-21c1-d8b7-8c9ef94880e3', -5584886282152551945, 37888, '2027-01-04 16:00:28.35866+00', 33);
INSERT INTO onceward.keys VALUES ('f86503ee-e0ff-8113-9350-1b9e8d46a6a3', 7660060745385690583, 38912, '2027-01-04 16:00:28.379605+00', 34);
INSERT INTO onceward.keys VALUES ('76f37b78-f610-651b-4ac8-faa8dda69d2f', NULL, 39936, '2027-01-04 16:00:28.404227+00', 13);
INSERT INTO onceward.keys VALUES ('7d561e22-673d-bc6e-bd99-a2eb63d1b87d', -6265670426917844513, 40960, '2027-01-04 16:00:28.426262+00', 31);
INSERT INTO onceward.keys VALUES ('9c02236c-edfb-28aa-6e1c-481b8ea71f1d', -5352574492034182723, 41984, '2027-01-04 16:00:28.427967+00', 27);
INSERT INTO onceward.keys VALUES ('bf90188b-c8c9-a59a-2ad7-2da99af6d4af', -7051823161440071859, 43008, '2027-01-04 16:00:28.431336+00', 27);
INSERT INTO onceward.keys VALUES ('ed7c3cc3-f834-f3bd-bd1f-b91b89f03aed', 634372681329785655, 44032, '2027-01-04 16:00:28.435631+00', 27);
INSERT INTO onceward.keys VALUES ('9863c4a8-929a-c397-3960-f66b50139606', -6150413338928645243, 45056, '2027-01-04 16:00:28.439344+00', 27);
INSERT INTO onceward.keys VALUES ('a3a8e054-eeb8-766b-eb90-46e25337e78d', -5306067564326747969, 46080, '2027-01-04 16:00:28.442164+00', 27);
INSERT INTO onceward.keys VALUES ('73e2384d-bec0-4421-eca5-6639eb87d3de', 672899355631216197, 47104, '2027-01-04 16:00:28.444109+00', 27);
INSERT INTO onceward.keys VALUES ('afc2cb3c-46e4-9ea2-e3b2-11ae9434ae76', 3781616672489280843, 48128, '2027-01-04 16:00:28.447924+00', 27);
INSERT INTO onceward.keys VALUES ('b9960593-85fb-63da-e2aa-9e40b754b5e6', NULL, 49152, '2027-01-04 16:00:28.449155+00', 27);
INSERT INTO onceward.keys VALUES ('93f3ea82-87cc-688c-a95d-e284153b9e70', 5684516549465301223, 50176, '2027-01-04 16:00:28.453221+00', 27);
INSERT INTO onceward.keys VALUES ('49e8106e-eb5a-d5e1-6114-18a0640c60fc', NULL, 52224, '2027-01-04 16:00:28.459853+00', 27);
INSERT INTO onceward.keys VALUES ('a365a2ce-3a4a-d4c1-5bca-bbc72c583e34', 4934897375693681005, 53248, '2027-01-04 16:00:28.462055+00', 25);
INSERT INTO onceward.keys VALUES ('b1aae745-ddb9-5167-9132-58e1ba9e6f09', 2636675301705000355, 54272, '2027-01-04 16:00:28.497034+00', 27);


INSERT INTO onceward.lanes VALUES (6, 'o1');


INSERT INTO onceward.migrations VALUES (1, 0, true, '2027-01-04 16:00:27.389697');
INSERT INTO onceward.migrations VALUES (2, 1, true, '2027-01-04 16:00:27.392442');


INSERT INTO onceward.periods VALUES (3600, '2027-01-04 16:00:00+00', 0, 7, 'retry', 1);
INSERT INTO onceward.periods VALUES (60, '2027-01-04 16:00:00+00', 27, 0, 'accepted', 2);
INSERT INTO onceward.periods VALUES (3600, '2027-01-04 16:00:00+00', 0, 2, 'done', 1);
INSERT INTO onceward.periods VALUES (60, '2027-01-04 16:00:00+00', 0, 7, 'retry', 1);
INSERT INTO onceward.periods VALUES (60, '2027-01-04 16:00:00+00', 0, 2, 'done', 1);
INSERT INTO onceward.periods VALUES (3600, '2027-01-04 16:00:00+00', 0, 1, 'done', 1);
INSERT INTO onceward.periods VALUES (60, '2027-01-04 16:00:00+00', 0, 5, 'done', 1);
INSERT INTO onceward.periods VALUES (3600, '2027-01-04 16:00:00+00', 27, 0, 'accepted', 2);
INSERT INTO onceward.periods VALUES (3600, '2027-01-04 16:00:00+00', 0, 5, 'done', 1);
INSERT INTO onceward.periods VALUES (60, '2027-01-04 16:00:00+00', 0, 1, 'done', 1);


INSERT INTO onceward.replicas OVERRIDING SYSTEM VALUE VALUES (2, 'app-1', 'v0.0.0-20270104141722-df79ca73f339', '{1,3,4,2,7,5,6}', '{}', '2027-01-04 16:00:27.707002+00', '2027-01-04 16:00:27.707002+00');


INSERT INTO onceward.requests VALUES ('8df813d6-c456-6999-79c7-845fa4bd0760', 'aa1c8b64-c989-a3f8-f3a7-80d3bd8a44cf', '45f653e8-51e0-4aed-bc53-c9889d7e238a', '2027-01-04 16:00:28.472287+00', NULL, '2027-01-04 16:00:28.474692+00', '2027-01-07 16:00:28.474692+00', '72:00:00', 201, 'pay', 'bearer-stored', 'POST', '/pay/stored', '', '6ea70be10d5cc7a9', '', '', '\x436f6e74656e742d547970653a20746578742f706c61696e3b20636861727365743d7574662d380a', '\x7b2272656365697074223a226265617265722d73746f726564227d');
INSERT INTO onceward.requests VALUES ('43884dad-276e-47a9-3843-fa94fbd0cf46', '2c80006e-4f71-4b7d-4a6b-b4bdd525b694', '45f653e8-51e0-4aed-bc53-c9889d7e238a', '2027-01-04 16:00:28.477002+00', 6689471494024619391, '2027-01-04 16:00:28.477962+00', NULL, '72:00:00', NULL, 'pay', 'bearer-held', 'POST', '/pay/held', '', '364ec9f0fecd9808', 'the connection closed with no answer: EOF', '', NULL, NULL);
INSERT INTO onceward.requests VALUES ('51701c29-af5e-c485-69ea-483ec3d4e6d8', 'aa1c8b64-c989-a3f8-f3a7-80d3bd8a44cf', '701cefb3-589b-d744-ed2c-37e3f76db20c', '2027-01-04 16:00:28.47893+00', NULL, '2027-01-04 16:00:28.480388+00', '2027-01-07 16:00:28.480388+00', '72:00:00', 201, 'pay', 'cookie-stored', 'POST', '/pay/stored', '', '1db00a557510d181', '', '', '\x436f6e74656e742d547970653a20746578742f706c61696e3b20636861727365743d7574662d380a', '\x7b2272656365697074223a22636f6f6b69652d73746f726564227d');
INSERT INTO onceward.requests VALUES ('50d0dc82-c2c0-24ce-b752-77fe1cfdc865', '2c80006e-4f71-4b7d-4a6b-b4bdd525b694', '701cefb3-589b-d744-ed2c-37e3f76db20c', '2027-01-04 16:00:28.481606+00', 8134069563176513813, '2027-01-04 16:00:28.482744+00', NULL, '72:00:00', NULL, 'pay', 'cookie-held', 'POST', '/pay/held', '', 'c0cb9962245107fa', 'the connection closed with no answer: EOF', '', NULL, NULL);
INSERT INTO onceward.requests VALUES ('63fd4fe3-2212-fd32-fad1-c8c23f15a3de', '64412676-20e0-197f-24c7-1fbcf324349f', '2092861f-1b6e-777a-83ed-10b538d49932', '2027-01-04 16:00:28.483949+00', NULL, '2027-01-04 16:00:28.485229+00', '2027-01-07 16:00:28.485229+00', '72:00:00', 201, 'tenants', 'scope-stored', 'POST', '/tenants/stored', '', '242bd63ccc83a515', '', '', '\x436f6e74656e742d547970653a20746578742f706c61696e3b20636861727365743d7574662d380a', '\x7b2272656365697074223a2273636f70652d73746f726564227d');
INSERT INTO onceward.requests VALUES ('83c1fb4f-4742-bb8c-8d2f-d3f2813705f7', 'adfb3ab6-c857-7c8b-c713-3abd22cf02d6', '2092861f-1b6e-777a-83ed-10b538d49932', '2027-01-04 16:00:28.486354+00', 5166286175549046491, '2027-01-04 16:00:28.487381+00', NULL, '72:00:00', NULL, 'tenants', 'scope-held', 'POST', '/tenants/held', '', '1f890fa3efd1856c', 'the connection closed with no answer: EOF', '', NULL, NULL);
INSERT INTO onceward.requests VALUES ('8317128e-bf3b-c817-2f61-353a33e555b5', '902d9788-a9a1-0ce3-dbb7-f67d62d0f825', '5b03978e-c7fd-9f0c-0893-00fe672072f6', '2027-01-04 16:00:28.490822+00', NULL, '2027-01-04 16:00:28.492655+00', '2027-01-07 16:00:28.492655+00', '72:00:00', 201, 'users', 'user-stored', 'POST', '/users/stored', 'alice', '103ba1e03be4486d', '', '', '\x436f6e74656e742d547970653a20746578742f706c61696e3b20636861727365743d7574662d380a', '\x7b2272656365697074223a22757365722d73746f726564227d');
INSERT INTO onceward.requests VALUES ('78c930d5-fdd0-880d-a20d-c918b88cc705', '967ec499-de46-e249-c1a5-5b4e3e95af90', '5b03978e-c7fd-9f0c-0893-00fe672072f6', '2027-01-04 16:00:28.494525+00', 1213355041248706231, '2027-01-04 16:00:28.495433+00', NULL, '72:00:00', NULL, 'users', 'user-held', 'POST', '/users/held', 'alice', '4c76bdc60779e64a', 'the connection closed with no answer: EOF', '', NULL, NULL);


INSERT INTO onceward.retention VALUES (1, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (2, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (3, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (4, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (5, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (6, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (7, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (8, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (9, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (10, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (11, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (12, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (13, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (14, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (15, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (16, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (17, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (18, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (19, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (20, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (21, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (22, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (23, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (24, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (25, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (26, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (27, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (28, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (29, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (30, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (31, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (32, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (33, '2400:00:00', '168:00:00');
INSERT INTO onceward.retention VALUES (34, '2400:00:00', '168:00:00');


INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (1, 'adyen', 'adyen', '{}', 'the eight signed fields; else body.type, body.data.id, body.data.sequenceNumber; else body without body.notificationItems.0.NotificationRequestItem.additionalData.hmacSignature, body.notificationItems.0.NotificationRequestItem.eventDate', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (2, 'bitbucket', 'bitbucket', '{}', 'header.X-Request-Uuid; else header.X-Request-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (3, 'blobs', 'blobs', '{}', 'body', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (4, 'clerk', 'clerk', '{}', 'header.Webhook-Id; else header.Svix-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (5, 'cloudevents', 'cloudevents', '{}', 'the attributes source, id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (6, 'feed', 'feed', '{}', 'header.Nats-Msg-Id; else the position in the stream', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (7, 'github', 'github', '{}', 'header.X-Github-Delivery', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (8, 'gitlab', 'gitlab', '{}', 'header.Webhook-Id; else header.Idempotency-Key', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (9, 'hubspot', 'hubspot', '{}', 'body without body.attemptNumber', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (10, 'line', 'line', '{}', 'body.webhookEventId', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (11, 'linear', 'linear', '{}', 'body without body.webhookTimestamp', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (12, 'mailgun', 'mailgun', '{}', 'the day of body.event-data.timestamp, body.event-data.id; else body without body.signature, form.timestamp, form.token', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (13, 'meta', 'meta', '{}', 'body.entry.0.changes.0.value.messages.0.id; else body.entry.0.changes.0.value.statuses.0.id, body.entry.0.changes.0.value.statuses.0.status, body.entry.0.changes.0.value.statuses.0; else body.entry.0.id, body.entry.0.messaging.0; else body.entry.0.id, body.entry.0.time, body.entry.0.changes.0; else body', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (14, 'omise', 'omise', '{}', 'body.id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (15, 'openai', 'openai', '{}', 'header.Webhook-Id; else header.Svix-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (16, 'paddle', 'paddle', '{}', 'body.event_id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (17, 'pairs', 'pairs', '{}', 'body.order, body.status', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (18, 'polar', 'polar', '{}', 'header.Webhook-Id; else header.Svix-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (19, 'postmark', 'postmark', '{}', 'body.MessageID; else header.X-Pm-Webhook-Trace-Id; else body', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (20, 'razorpay', 'razorpay', '{}', 'header.X-Razorpay-Event-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (21, 'resend', 'resend', '{}', 'header.Webhook-Id; else header.Svix-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (22, 'shopify', 'shopify', '{}', 'header.X-Shopify-Webhook-Id; else header.Shopify-Webhook-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (23, 'slack', 'slack', '{}', 'body.event_id; else body', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (24, 'square', 'square', '{}', 'body.event_id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (26, 'standard-webhooks', 'standard-webhooks', '{}', 'header.Webhook-Id; else header.Svix-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (28, 'stripe', 'stripe', '{}', 'body.id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (29, 'svix', 'svix', '{}', 'header.Webhook-Id; else header.Svix-Id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (30, 'telegram', 'telegram', '{}', 'body.update_id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (31, 'twilio', 'twilio', '{}', 'form.MessageSid, form.MessageStatus; else form.MessageSid, form.SmsStatus; else body.source, body.id; else body', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (32, 'typed', 'typed', '{}', 'body.order_id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (33, 'woocommerce', 'woocommerce', '{}', 'header.X-Wc-Webhook-Topic, header.X-Wc-Webhook-Delivery-Id, body', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (34, 'zoom', 'zoom', '{}', 'body without body.download_token, body.payload.object.recording_files.#.download_url, body.payload.object.recording_files.#.play_url', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (27, 'shop', 'store', '{store}', 'body.id', false, NULL);
INSERT INTO onceward.sources OVERRIDING SYSTEM VALUE VALUES (25, 'stale', 'stale', '{}', 'body.id', false, '2026-09-26 16:00:27.70831+00');


INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.744365+00', 1, 27, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.744365+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.747355+00', 1, 27, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.747355+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.748795+00', 1, 27, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.748795+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.750027+00', 1, 3, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.750027+00', 1, 3, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.751564+00', 1, 17, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.751564+00', 1, 17, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.753002+00', 1, 32, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.753002+00', 1, 32, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.755539+00', 1, 6, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.755539+00', 1, 6, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.756732+00', 1, 27, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.756732+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.781965+00', 1, 1, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.781965+00', 1, 1, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.803601+00', 1, 2, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.803601+00', 1, 2, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.826191+00', 1, 4, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.826191+00', 1, 4, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.848913+00', 1, 5, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.848913+00', 1, 5, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.870857+00', 1, 7, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.870857+00', 1, 7, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.89597+00', 1, 8, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.89597+00', 1, 8, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.919079+00', 1, 9, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.919079+00', 1, 9, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.942789+00', 1, 10, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.942789+00', 1, 10, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.96676+00', 1, 11, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.96676+00', 1, 11, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.989051+00', 1, 12, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:27.989051+00', 1, 12, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.010088+00', 1, 13, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.010088+00', 1, 13, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.031818+00', 1, 14, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.031818+00', 1, 14, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.054127+00', 1, 15, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.054127+00', 1, 15, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.076182+00', 1, 16, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.076182+00', 1, 16, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.097341+00', 1, 18, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.097341+00', 1, 18, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.119064+00', 1, 19, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.119064+00', 1, 19, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.140996+00', 1, 20, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.140996+00', 1, 20, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.16336+00', 1, 21, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.16336+00', 1, 21, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.185696+00', 1, 22, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.185696+00', 1, 22, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.20656+00', 1, 23, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.20656+00', 1, 23, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.228997+00', 1, 24, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.228997+00', 1, 24, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.251542+00', 1, 26, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.251542+00', 1, 26, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.273234+00', 1, 28, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.273234+00', 1, 28, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.294452+00', 1, 29, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.294452+00', 1, 29, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.315644+00', 1, 30, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.315644+00', 1, 30, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.337314+00', 1, 31, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.337314+00', 1, 31, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.35866+00', 1, 33, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.35866+00', 1, 33, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.379605+00', 1, 34, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.379605+00', 1, 34, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.404227+00', 1, 13, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.404227+00', 1, 13, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.426262+00', 1, 31, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.426262+00', 1, 31, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.427967+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.431336+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.435631+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.431263+00', 1, 0, 2, 'done', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.439344+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.439448+00', 1, 0, 5, 'done', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.442164+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.444109+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.447924+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.449155+00', 1, 27, 0, 'held', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.453221+00', 1, 27, 0, 'unmatched', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.453221+00', 1, 27, 0, 'accepted', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.456784+00', 1, 0, 3, 'unknown', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.459853+00', 1, 27, 0, 'held', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.461844+00', 1, 0, 2, 'done', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.462055+00', 1, 25, 0, 'held', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.464565+00', 1, 0, 5, 'done', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.465926+00', 1, 0, 2, 'failed', '');
INSERT INTO onceward.tallies VALUES ('2027-01-04 16:00:28.497034+00', 1, 27, 0, 'accepted', '');


INSERT INTO onceward.totals VALUES (0, 2, 'done', '', 1, '2027-01-04 16:00:27.490484+00');
INSERT INTO onceward.totals VALUES (0, 1, 'done', '', 1, '2027-01-04 16:00:27.490001+00');
INSERT INTO onceward.totals VALUES (0, 5, 'done', '', 1, '2027-01-04 16:00:27.497669+00');
INSERT INTO onceward.totals VALUES (0, 7, 'retry', '', 1, '2027-01-04 16:00:27.504335+00');
INSERT INTO onceward.totals VALUES (27, 0, 'accepted', '', 2, '2027-01-04 16:00:27.49175+00');


INSERT INTO public.calls VALUES ('/notify', 'backing-off', '2161befddf965ff0f9bd3a9e0eb41635');
INSERT INTO public.calls VALUES ('/charge', 'unknown', 'dfa4895f1ad1cf37b55340d4c723f2c2');
INSERT INTO public.calls VALUES ('/pay/stored', '', 'bearer-stored');
INSERT INTO public.calls VALUES ('/pay/held', '', 'bearer-held');
INSERT INTO public.calls VALUES ('/pay/stored', '', 'cookie-stored');
INSERT INTO public.calls VALUES ('/pay/held', '', 'cookie-held');
INSERT INTO public.calls VALUES ('/tenants/stored', '', 'scope-stored');
INSERT INTO public.calls VALUES ('/tenants/held', '', 'scope-held');
INSERT INTO public.calls VALUES ('/users/stored', '', 'user-stored');
INSERT INTO public.calls VALUES ('/users/held', '', 'user-held');
INSERT INTO public.calls VALUES ('/charge', 'cut-off', 'e94c491c466fd26a827cbcf5c5715086');


INSERT INTO public.dumped VALUES ('2027-01-04 16:00:28.562295+00');


INSERT INTO public.effects VALUES (1, 'archive', 'renamed', '1b87ef5b3bdc2154f456b0793e660f4d', NULL);
INSERT INTO public.effects VALUES (2, 'ledger', 'renamed', '1b87ef5b3bdc2154f456b0793e660f4d', 'paid');
INSERT INTO public.effects VALUES (3, 'receipt', 'renamed', '1b87ef5b3bdc2154f456b0793e660f4d', NULL);
INSERT INTO public.effects VALUES (4, 'ledger', 'small', '1a02ae27e54bda0fc6234931acf90d85', 'paid');
INSERT INTO public.effects VALUES (5, 'receipt', 'small', '1a02ae27e54bda0fc6234931acf90d85', NULL);
INSERT INTO public.effects VALUES (8, 'ledger', 'large', '6346bdc861a1c5cdf0432522e9c35cc3', 'paid');
INSERT INTO public.effects VALUES (10, 'receipt', 'large', '6346bdc861a1c5cdf0432522e9c35cc3', NULL);


SELECT pg_catalog.setval('onceward.audit_id_seq', 5, true);


SELECT pg_catalog.setval('onceward.blocks', 54272, true);


SELECT pg_catalog.setval('onceward.handlers_id_seq', 7, true);


SELECT pg_catalog.setval('onceward.lane_places', 2097153, true);


SELECT pg_catalog.setval('onceward.migrations_id_seq', 2, true);


SELECT pg_catalog.setval('onceward.replicas_id_seq', 2, true);


SELECT pg_catalog.setval('onceward.sources_id_seq', 34, true);


SELECT pg_catalog.setval('public.effects_place_seq', 10, true);


ALTER TABLE ONLY onceward.apis
    ADD CONSTRAINT apis_pkey PRIMARY KEY (path);


ALTER TABLE ONLY onceward.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);


ALTER TABLE ONLY onceward.consumers
    ADD CONSTRAINT consumers_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY onceward.dead_groups
    ADD CONSTRAINT dead_groups_pkey PRIMARY KEY (group_id);


ALTER TABLE ONLY onceward.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (event_seq, handler_id);


ALTER TABLE ONLY onceward.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (event_seq, handler_id);


ALTER TABLE ONLY onceward.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);


ALTER TABLE ONLY onceward.handlers
    ADD CONSTRAINT handlers_name_key UNIQUE (name);


ALTER TABLE ONLY onceward.handlers
    ADD CONSTRAINT handlers_pkey PRIMARY KEY (id);


ALTER TABLE ONLY onceward.handlers
    ADD CONSTRAINT handlers_scope_key UNIQUE (scope);


ALTER TABLE ONLY onceward.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (hash);


ALTER TABLE ONLY onceward.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (handler_id, order_key);


ALTER TABLE ONLY onceward.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);


ALTER TABLE ONLY onceward.periods
    ADD CONSTRAINT periods_pkey PRIMARY KEY (seconds, start, source_id, handler_id, kind);


ALTER TABLE ONLY onceward.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);


ALTER TABLE ONLY onceward.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (hash);


ALTER TABLE ONLY onceward.retention
    ADD CONSTRAINT retention_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY onceward.sources
    ADD CONSTRAINT sources_name_key UNIQUE (name);


ALTER TABLE ONLY onceward.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (id);


ALTER TABLE ONLY onceward.sources
    ADD CONSTRAINT sources_scope_key UNIQUE (scope);


ALTER TABLE ONLY onceward.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (source_id, handler_id, kind, cause);


CREATE INDEX dead_letters_by_age ON onceward.dead_letters USING btree (at, event_seq, handler_id);


CREATE INDEX dead_letters_by_group ON onceward.dead_letters USING btree (group_id, at, event_seq, handler_id);


CREATE INDEX dead_letters_by_handler ON onceward.dead_letters USING btree (handler_id, at, event_seq);


CREATE INDEX dead_letters_by_reason ON onceward.dead_letters USING btree (reason, at, event_seq, handler_id);


CREATE INDEX dead_letters_by_source ON onceward.dead_letters USING btree (source_id, at, event_seq, handler_id);


CREATE INDEX dead_letters_by_type ON onceward.dead_letters USING btree (type, at, event_seq, handler_id);


CREATE INDEX deliveries_due ON onceward.deliveries USING btree (handler_id, background, due_at, event_seq) WHERE (NOT dead);


CREATE INDEX deliveries_in_lane ON onceward.deliveries USING btree (handler_id, order_key, behind, lane_place) WHERE (order_key IS NOT NULL);


CREATE INDEX deliveries_leased ON onceward.deliveries USING btree (lease_until) WHERE (lease_until IS NOT NULL);


CREATE INDEX deliveries_waiting ON onceward.deliveries USING btree (event_seq, waits_for) WHERE (waits_for IS NOT NULL);


CREATE INDEX events_by_age ON onceward.events USING btree (source_id, received_at, seq);


CREATE INDEX events_by_type ON onceward.events USING btree (source_id, type, received_at, seq);


CREATE INDEX events_held ON onceward.events USING btree (event_id) WHERE (held_as IS NOT NULL);


CREATE INDEX history_by_event ON onceward.history USING btree (event_seq);


CREATE INDEX keys_by_age ON onceward.keys USING btree (source_id, admitted_at);


CREATE INDEX requests_answered ON onceward.requests USING btree (api, created_at, hash) WHERE (status IS NOT NULL);


CREATE INDEX requests_by_expiry ON onceward.requests USING btree (expires_at) WHERE (expires_at IS NOT NULL);


CREATE INDEX requests_open ON onceward.requests USING btree (created_at, hash) WHERE (status IS NULL);


CREATE TRIGGER count_deleted AFTER DELETE ON onceward.dead_letters REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION onceward.count_dead_letters('-1');


CREATE TRIGGER count_inserted AFTER INSERT ON onceward.dead_letters REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION onceward.count_dead_letters('1');


CREATE TRIGGER count_updated_from AFTER UPDATE ON onceward.dead_letters REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION onceward.count_dead_letters('-1');


CREATE TRIGGER count_updated_to AFTER UPDATE ON onceward.dead_letters REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION onceward.count_dead_letters('1');


CREATE TRIGGER describe BEFORE INSERT OR UPDATE OF reason, error ON onceward.dead_letters FOR EACH ROW EXECUTE FUNCTION onceward.describe_dead_letter();


ALTER TABLE ONLY onceward.consumers
    ADD CONSTRAINT consumers_source_id_fkey FOREIGN KEY (source_id) REFERENCES onceward.sources(id);


ALTER TABLE ONLY onceward.dead_letters
    ADD CONSTRAINT dead_letters_event_seq_fkey FOREIGN KEY (event_seq) REFERENCES onceward.events(seq) ON DELETE RESTRICT;


ALTER TABLE ONLY onceward.retention
    ADD CONSTRAINT retention_source_id_fkey FOREIGN KEY (source_id) REFERENCES onceward.sources(id);


-- PostgreSQL database dump complete
