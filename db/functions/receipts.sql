-- receipt_key is the Idempotency-Key of a delivery whose handler uses receipts. The first run has the
-- key of any other handler. A run after one that was done has a new key, or its receipt would stop it.
create function fn.receipt_key(stored bigint, handler integer) returns text
language sql stable as $$
    select left(encode(sha256(
        '\x10'::bytea || uuid_send(e.key) || set_byte('\x00', 0, octet_length(h.scope)) || convert_to(h.scope, 'UTF8')
        || case when runs.done > 0 then int8send(runs.done) else '' end), 'hex'), 32)
    from onceward.events e, onceward.handlers h,
        (select count(*) as done from onceward.history where event_seq = stored and handler_id = handler and kind = 'done') runs
    where e.seq = stored and h.id = handler
$$;

-- check_receipt looks for a committed receipt. After a 2xx, it also records whether the target keeps
-- receipts. It does not wait for a call that is still running, since onceward.once makes a retry wait.
create function fn.check_receipt(
    handler integer, seq bigint, wanted text, after_success boolean, out taken boolean, out kept boolean)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off
as $$
begin
    taken := exists (select from onceward.receipts where key = wanted);
    kept := not exists (select from onceward.missing_receipts where handler_id = handler);
    if after_success and taken <> kept then
        if taken then
            delete from onceward.missing_receipts where handler_id = handler;
        else
            insert into onceward.missing_receipts (handler_id, event_seq) values (handler, seq) on conflict do nothing;
        end if;
        kept := taken;
    end if;
end $$;

-- prune_receipts deletes receipts that are older than any source keeps its keys. Like a key, one
-- stays while its event has unfinished work, which may be a dead letter of any age.
create function fn.prune_receipts(most integer) returns integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off set enable_bitmapscan = off
as $$
declare
    cutoff constant timestamptz := (select fn.cutoff(max(keys)) from onceward.retention having count(*) > 0);
    needed text[];
    pruned integer;
begin
    if not exists (select from onceward.receipts where taken_at < cutoff) then
        return 0;
    end if;
    needed := array(
        select fn.receipt_key(d.event_seq, d.handler_id)
        from onceward.sources s,
            lateral (select seq from onceward.events where source_id = s.id and received_at < cutoff offset 0) e,
            lateral (select event_seq, handler_id from onceward.deliveries where event_seq = e.seq offset 0) d);
    delete from onceward.receipts
    where ctid = any(array(
        select r.ctid from onceward.receipts r
        where r.taken_at < cutoff and r.key not in (select unnest(needed))
        order by r.taken_at
        limit most
        for update skip locked));
    get diagnostics pruned = row_count;
    return pruned;
end $$;
