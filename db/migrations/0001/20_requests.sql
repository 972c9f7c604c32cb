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

-- reserve_requests takes the keys that are free, in the order given, and returns the rows that
-- hold the others. The upsert locks those too: so none is pruned before it is read, and the
-- commit waits for a synchronous standby even when every request is a repeat.
create function onceward.reserve_requests(
    token bigint, hashes uuid[], fingerprints uuid[], callers uuid[], leases_ms bigint[], ttls_ms bigint[],
    repeatables boolean[], apis text[], keys text[], methods text[], paths text[], user_ids text[], request_ids text[]
) returns setof onceward.requests
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off
as $$
declare
    reserved integer;
begin
    insert into onceward.requests as r (hash, fingerprint, caller, lease, lease_until, expires_at, ttl,
        api, key, method, path, user_id, request_id)
    select n.hash, n.fingerprint, n.caller, token, now() + n.lease_ms * interval '1ms',
        case when n.repeatable then now() + n.lease_ms * interval '1ms' end, n.ttl_ms * interval '1ms',
        n.api, n.key, n.method, n.path, n.user_id, n.request_id
    from unnest(hashes, fingerprints, callers, leases_ms, ttls_ms, repeatables, apis, keys, methods, paths, user_ids, request_ids)
        as n (hash, fingerprint, caller, lease_ms, ttl_ms, repeatable, api, key, method, path, user_id, request_id)
    on conflict (hash) do update
    set fingerprint = excluded.fingerprint, caller = excluded.caller, created_at = excluded.created_at,
        lease = excluded.lease, lease_until = excluded.lease_until, expires_at = excluded.expires_at,
        ttl = excluded.ttl, api = excluded.api, method = excluded.method, path = excluded.path,
        user_id = excluded.user_id, request_id = excluded.request_id,
        status = null, error = '', resolved_by = '', headers = null, body = null
    where r.expires_at <= now();
    get diagnostics reserved = row_count;
    if reserved < cardinality(hashes) then
        return query select * from onceward.requests r where r.hash = any (hashes) and r.lease is distinct from token;
    end if;
end $$;

-- settle_requests ends attempts: 'store' answers the key, 'free' gives it up, 'hold' keeps it for
-- a person. The lease's token guards each, not its time, so a late answer resolves its own hold.
-- It returns the positions, from 1, of the attempts that still had their key.
create function onceward.settle_requests(
    hashes uuid[], tokens bigint[], fates text[], statuses integer[], errors text[], header_blocks bytea[], bodies bytea[]
) returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
as $$
declare
    settled integer[];
begin
    with changed as (
        update onceward.requests r
        set status = case when n.fate = 'store' then n.status end,
            lease = case when n.fate <> 'store' then r.lease end,
            lease_until = now(),
            expires_at = case n.fate when 'store' then now() + r.ttl when 'free' then 'epoch' end,
            error = n.error, headers = n.headers, body = n.body
        from unnest(hashes, tokens, fates, statuses, errors, header_blocks, bodies)
            with ordinality as n (hash, token, fate, status, error, headers, body, place)
        where r.hash = n.hash and coalesce(r.lease = n.token, false)
        returning n.place)
    select array_agg(place) into settled from changed;
    return settled;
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
