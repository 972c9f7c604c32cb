-- Postgres's clock can jump. The replicas therefore count time with their monotonic clocks, in the
-- table clock. While the two agree within a minute, every function here goes by now().

-- earliest_now is never far ahead of the true time. Use it to decide that something has expired.
create function fn.earliest_now() returns timestamptz
language plpgsql stable as $$
begin
    return coalesce((select at from onceward.clock where now() > at + interval '1 minute'), now());
end $$;

-- latest_now does not follow a jump backwards. Use it to set an expiry.
create function fn.latest_now() returns timestamptz
language plpgsql stable as $$
begin
    return coalesce((select at from onceward.clock where now() < at - interval '1 minute'), now());
end $$;

-- cutoff is the rule for all pruning: a row stamped before it is truly older than "keep". It is the
-- lowest time that the clock has shown within "keep", since a jump backwards makes new rows look old.
create function fn.cutoff(keep interval) returns timestamptz
language plpgsql stable as $$
declare
    plain constant timestamptz := fn.earliest_now() - keep;
begin
    return least(plain, (select min(lowest) from onceward.clock_jumps where seen_at > plain));
end $$;

-- advance_clock takes what it last told a replica, the time that has passed there since, and that
-- replica's wall clock. A jump is accepted once it has lasted as long as it is large, or for an hour,
-- and the wall clock agrees. A time in which no replica ran is such a jump too.
create function fn.advance_clock(
    last_told timestamptz, passed interval, wall_clock timestamptz, out counted timestamptz, out shown timestamptz
)
language plpgsql as $$
declare
    tolerance constant interval := '1 minute';
    previous timestamptz;
    jump onceward.clock_jumps;
begin
    select at into previous from onceward.clock for update;
    shown := clock_timestamp();
    if previous is null then
        insert into onceward.clock (at) values (shown) on conflict do nothing;
        previous := shown;
    end if;
    -- If the time was set back since this replica last asked, its count is out of date.
    counted := greatest(previous, case when last_told <= previous then last_told + passed end);

    if shown between counted - tolerance and counted + tolerance then
        counted := shown;
    else
        update onceward.clock_jumps j set highest = shown, seen_at = counted
        where j.seen_at = previous and shown - j.highest between -tolerance and counted - previous + tolerance
        returning * into jump;
        if not found then
            -- The jump may have come just after the previous call.
            insert into onceward.clock_jumps (lowest, highest, seen_at)
            values (shown - (counted - previous) - interval '2 seconds', shown, counted);
        elsif jump.highest - jump.lowest >= least(greatest(shown - counted, counted - shown), interval '1 hour')
            and shown between wall_clock - tolerance and wall_clock + tolerance
        then
            delete from onceward.clock_jumps where id = jump.id;
            if shown < counted then
                -- So it was the time before the jump that was ahead.
                insert into onceward.clock_jumps (lowest, highest, seen_at)
                values (counted - (jump.highest - jump.lowest) - tolerance, counted, shown);
            end if;
            counted := shown;
        end if;
    end if;
    update onceward.clock set at = counted;
end $$;

-- clock_is_steady is false during a jump, when nothing can be said to lie in the future.
create function fn.clock_is_steady() returns boolean
language sql stable as $$
    select fn.earliest_now() = fn.latest_now()
$$;

-- reschedule_after_jumps brings back the due times and leases that were set while the clock was
-- ahead, as if the jump had ended just now. It counts the deliveries that it moved.
create function fn.reschedule_after_jumps() returns bigint
language plpgsql as $$
declare
    jump onceward.clock_jumps;
    moved bigint;
    total bigint := 0;
begin
    for jump in
        -- The two seconds let the transactions that began during the jump commit.
        delete from onceward.clock_jumps
        where highest > seen_at and seen_at < now() - interval '2 seconds' and fn.clock_is_steady()
        returning *
    loop
        continue when jump.highest < now();
        update onceward.deliveries d
        set queued_at = least(d.queued_at, now()),
            doubt_since = case when d.doubt_since > now() then now() else d.doubt_since end,
            due_at = now() + case when d.due_at is not null then greatest(d.due_at - jump.highest, '0') end,
            lease_until = now() + case when d.lease_until is not null then greatest(d.lease_until - jump.highest, '0') end
        where (d.event_seq, d.handler_id) in (
            select event_seq, handler_id from onceward.deliveries
            where lease_until >= jump.lowest
                or (queued_at > now() + interval '1 minute' and lease_until is null)
                -- Work that was delayed this long on purpose, before the jump, stays as it is.
                or (due_at >= jump.lowest and (attempts > 0 or due_at <= jump.highest + interval '1 minute'))
            for update skip locked);
        get diagnostics moved = row_count;
        total := total + moved;
    end loop;
    return total;
end $$;

-- restamp_future gives the present time to records that are stamped in the future, which would
-- otherwise outlive their retention and head every list. It reports whether more may be left.
create function fn.restamp_future(most integer) returns boolean
language plpgsql
set jit = off set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
    future constant timestamptz := clock_timestamp() + interval '1 minute';
    seqs bigint[];
    hashes uuid[];
    letters tid[];
begin
    -- The lock is the one for folding, which writes the same rollups.
    if not fn.clock_is_steady() or not pg_try_advisory_xact_lock(1869505382, 0) then
        return false;
    end if;
    seqs := array(
        select e.seq from onceward.sources s, lateral (
            select seq from onceward.events where source_id = s.id and received_at > future for no key update skip locked) e
        limit most);
    hashes := array(
        select k.hash from onceward.sources s, lateral (
            select hash from onceward.keys where source_id = s.id and admitted_at > future for no key update skip locked) k
        limit most);
    letters := array(select ctid from onceward.dead_letters where at > future limit most for update skip locked);

    update onceward.events set received_at = now() where seq = any(seqs);
    update onceward.keys set admitted_at = now() where hash = any(hashes);
    update onceward.history set at = now() where event_seq = any(seqs) and at > future;
    update onceward.dead_letters set at = now(), received_at = least(received_at, now()) where ctid = any(letters);
    update onceward.audit set at = now() where at > future;
    update onceward.replicas set seen_at = least(seen_at, now()), started_at = least(started_at, now())
    where greatest(seen_at, started_at) > future;
    update onceward.deployments set started_at = now() where started_at > future;
    update onceward.consumers set reported_at = now() where reported_at > future;
    update onceward.totals set last_at = now() where last_at > future;
    with misplaced as (
        delete from onceward.periods where seconds in (60, 3600) and start > future returning *
    )
    insert into onceward.periods as p (seconds, start, source_id, handler_id, kind, count)
    select m.seconds, date_bin(m.seconds * interval '1 second', now(), 'epoch'), m.source_id, m.handler_id, m.kind, sum(m.count)
    from misplaced m group by 1, 2, 3, 4, 5
    on conflict (seconds, start, source_id, handler_id, kind) do update set count = p.count + excluded.count;
    return most in (cardinality(seqs), cardinality(hashes), cardinality(letters));
end $$;
