-- write_requests reserves the keys that have no row, in the order given, and returns their hashes.
--
-- It then ends attempts: 'store' answers the key, 'free' gives it up, 'hold' keeps it for a
-- person. The lease's token guards each, not its time, so a late answer resolves its own hold.
-- It returns the places, from 1, of the attempts that still had their key.
--
-- An insert waits for an update of its key, but no update waits for an insert, so in this order
-- two commits cannot deadlock.
create function fn.write_requests(
    token bigint, hashes uuid[], fingerprints uuid[], callers uuid[], credential_digests uuid[],
    leases_ms bigint[], ttls_ms bigint[],
    repeatables boolean[], apis text[], keys text[], methods text[], paths text[], user_ids text[], request_ids text[],
    ended uuid[], tokens bigint[], fates text[], statuses integer[], errors text[], header_blocks bytea[], bodies bytea[],
    out reserved uuid[], out settled integer[]
)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off set enable_bitmapscan = off
as $$
declare
    -- If the clock has jumped, these err towards a lease that ends early and an answer that is kept long.
    leased_at constant timestamptz := case when hashes is not null then fn.earliest_now() end;
    ended_at constant timestamptz := case when ended is not null then fn.latest_now() end;
begin
    if hashes is not null then
        with inserted as (
            insert into onceward.requests (hash, fingerprint, caller, credentials, lease, lease_until, expires_at, ttl,
                api, key, method, path, user_id, request_id)
            select hashes[i], fingerprints[i], callers[i], nullif(credential_digests[i], '00000000-0000-0000-0000-000000000000'),
                token, leased_at + leases_ms[i] * interval '1ms',
                case when repeatables[i] then leased_at + leases_ms[i] * interval '1ms' end, ttls_ms[i] * interval '1ms',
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
                lease_until = 'epoch',
                expires_at = case fates[i] when 'store' then ended_at + r.ttl when 'free' then 'epoch' end,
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
create function fn.request_holders(hashes uuid[]) returns setof onceward.requests
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off
as $$
declare
    at constant timestamptz := fn.earliest_now();
begin
    delete from onceward.requests where hash = any (hashes) and coalesce(expires_at <= at, false);
    return query
        select * from onceward.requests where hash = any (hashes) and coalesce(expires_at > at, true) for key share;
end $$;

-- live_requests gives the keys in force, without their responses. Postgres plans it as part of its caller.
create function fn.live_requests() returns setof onceward.live_requests
language sql stable as $$
    select hash, fingerprint, coalesce(credentials, caller), created_at, lease_until, expires_at, status,
        api, key, method, path, user_id, request_id, error, resolved_by,
        case when status is not null then 'answered'
            when lease_until > (select fn.earliest_now()) then 'running' else 'held' end,
        coalesce(octet_length(body), -1)
    from onceward.requests
    where expires_at is null or expires_at > (select fn.earliest_now())
$$;

-- list_requests gives one page, newest first, from the indexes. Answered keys are read API by
-- API, stepping through the index to find the APIs.
create function fn.list_requests(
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
    (select r.* from fn.live_requests() r
     where r.status is null and r.state = any (states) and only_api in ('', r.api, split_part(r.api, '/', 2))
        and r.created_at >= since and (r.created_at, r.hash) < (before_at, before_hash)
     order by r.created_at desc, r.hash desc limit page)
    union all
    (select r.* from apis, lateral (
        select * from fn.live_requests() r
        where r.status is not null and r.api = apis.name
            and r.created_at >= since and (r.created_at, r.hash) < (before_at, before_hash)
        order by r.created_at desc, r.hash desc limit page) r
     where 'answered' = any (states) and only_api in ('', apis.name, split_part(apis.name, '/', 2)))
    order by created_at desc, hash desc limit page;
end $$;
