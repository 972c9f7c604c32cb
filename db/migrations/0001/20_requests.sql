-- One row for each Idempotency-Key, from the gateway or the middleware. A row with a status is
-- answered. One without is running until its lease ends, and held after that. A row past
-- expires_at counts as absent, which is also how a key is freed.
create table onceward.requests (
    hash        uuid primary key, -- begins with a digest of the key alone, so it also finds a key
    fingerprint uuid not null,
    caller      uuid not null,
    created_at  timestamptz not null default now(),
    lease       bigint,           -- names the one attempt that may still answer
    lease_until timestamptz,
    expires_at  timestamptz,      -- null while the outcome is open, unless repeating is safe
    ttl         interval not null,
    status      integer,
    api         text collate "C" not null,
    key         text collate "C" not null,
    method      text not null,
    path        text not null,    -- without the query, which may hold a secret
    user_id     text not null,
    request_id  text not null,
    error       text not null default '',
    resolved_by text not null default '',
    headers     bytea,
    body        bytea,            -- null in an answer that was too large to store
    constraint requests_answered_or_leased check ((status is null) = (lease is not null))
) with (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
create index requests_open on onceward.requests (created_at, hash) where status is null;
create index requests_answered on onceward.requests (api, created_at, hash) where status is not null;
create index requests_by_expiry on onceward.requests (expires_at) where expires_at is not null;

-- The keys in force, without their responses.
create view onceward.live_requests as
select hash, fingerprint, caller, created_at, lease_until, expires_at, status,
    api, key, method, path, user_id, request_id, error, resolved_by,
    (case when status is not null then 'answered' when lease_until > now() then 'running' else 'held' end)::text as state,
    coalesce(octet_length(body), -1)::integer as size
from onceward.requests
where expires_at is null or expires_at > now();

-- write_requests reserves the keys that have no row, in the order given, and returns their hashes.
--
-- It then ends attempts: 'store' answers the key, 'free' gives it up, 'hold' keeps it for a
-- person. The lease's token guards each, not its time, so a late answer resolves its own hold.
-- It returns the places, from 1, of the attempts that still had their key.
--
-- An insert waits for an update of its key, but no update waits for an insert, so in this order
-- two commits cannot deadlock.
create function onceward.write_requests(
    token bigint, hashes uuid[], fingerprints uuid[], callers uuid[], leases_ms bigint[], ttls_ms bigint[],
    repeatables boolean[], apis text[], keys text[], methods text[], paths text[], user_ids text[], request_ids text[],
    ended uuid[], tokens bigint[], fates text[], statuses integer[], errors text[], header_blocks bytea[], bodies bytea[],
    out reserved uuid[], out settled integer[]
)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off set enable_bitmapscan = off
as $$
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

-- request_holders returns the rows that hold keys, and deletes those that have expired. Its lock
-- is a write, so the commit waits until a synchronous standby has the rows too.
create function onceward.request_holders(hashes uuid[]) returns setof onceward.requests
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off
as $$
begin
    delete from onceward.requests where hash = any (hashes) and coalesce(expires_at <= now(), false);
    return query
        select * from onceward.requests where hash = any (hashes) and coalesce(expires_at > now(), true) for key share;
end $$;

-- list_requests gives one page, newest first, from the indexes. Answered keys are read API by
-- API, stepping through the index to find the APIs.
create function onceward.list_requests(
    only_api text, states text[], since timestamptz, before_at timestamptz, before_hash uuid, page integer
) returns setof onceward.live_requests
language plpgsql stable
set jit = off set enable_seqscan = off set enable_bitmapscan = off
as $$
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
