-- name: WriteRequests :one
select reserved::uuid[], settled::integer[]
from fn.write_requests(@token::bigint, @hashes::uuid[], @fingerprints::uuid[], @callers::uuid[], @credentials::uuid[],
    @leases_ms::bigint[], @ttls_ms::bigint[], @repeatables::boolean[], @apis::text[], @keys::text[],
    @methods::text[], @paths::text[], @user_ids::text[], @request_ids::text[],
    @ended::uuid[], @tokens::bigint[], @fates::text[], @statuses::integer[], @errors::text[], @headers::bytea[], @bodies::bytea[]);

-- name: RequestHolders :many
-- Large bodies are left for LoadRequest, so that they do not slow a shared commit.
select hash, fingerprint, caller, coalesce(credentials, '00000000-0000-0000-0000-000000000000')::uuid as credentials,
    coalesce(status, 0)::integer as status,
    coalesce(lease_until > (select fn.earliest_now()), false)::boolean as leased, headers,
    coalesce(octet_length(body), -1)::integer as size,
    (case when octet_length(body) <= 32768 then body end)::bytea as body
from fn.request_holders(@hashes::uuid[]);

-- name: LoadRequest :one
select hash, fingerprint, caller, coalesce(credentials, '00000000-0000-0000-0000-000000000000')::uuid as credentials,
    coalesce(status, 0)::integer as status,
    coalesce(lease_until > (select fn.earliest_now()), false)::boolean as leased, headers,
    coalesce(octet_length(body), -1)::integer as size, body
from onceward.requests
where hash = @hash and coalesce(expires_at > (select fn.earliest_now()), true);

-- name: TryLockRequest :one
select pg_try_advisory_xact_lock(@lock::bigint)::boolean as locked;

-- name: InsertAnsweredRequest :exec
insert into onceward.requests (hash, fingerprint, caller, credentials, expires_at, ttl, status, api, key, method, path,
    user_id, request_id, headers, body)
values (@hash, @fingerprint, @caller, nullif(@credentials::uuid, '00000000-0000-0000-0000-000000000000'),
    fn.latest_now() + (clock_timestamp() - now()) + sqlc.arg(ttl_ms)::bigint * interval '1ms',
    sqlc.arg(ttl_ms)::bigint * interval '1ms',
    @status::integer, @api, @key, @method, @path, @user_id, @request_id, @headers, @body);

-- name: PruneRequests :one
with expired as materialized (
    select hash from onceward.requests where expires_at <= (select fn.earliest_now())
    order by expires_at limit @batch::integer for update skip locked
), pruned as (
    delete from onceward.requests where hash = any (array(select hash from expired)) returning 1
)
select count(*) from pruned;

-- name: ListRequests :many
select * from fn.list_requests(@api::text, @states::text[], @since::timestamptz, @before_at::timestamptz,
    @before_hash::uuid, @page::integer);

-- name: ListRequestsByKey :many
select * from fn.live_requests()
where hash between @first_hash::uuid and @last_hash::uuid and key = @key::text
    and @api::text in ('', api, split_part(api, '/', 2)) and state = any (@states::text[])
    and created_at >= @since::timestamptz and (created_at, hash) < (@before_at::timestamptz, @before_hash::uuid)
order by created_at desc, hash desc
limit @page::integer;

-- name: GetRequest :one
select * from fn.live_requests() where hash = @hash::uuid;

-- name: LockRequest :exec
select from onceward.requests where hash = @hash for update;

-- name: CountHeldRequests :many
select api, count(*) as held from (select * from fn.live_requests()) r where status is null and state = 'held' group by api order by api;

-- name: ResolveRequest :exec
update onceward.requests
set status = @status::integer, headers = @headers, body = @body, lease = null,
    expires_at = fn.latest_now() + ttl, resolved_by = @actor
where hash = @hash;

-- name: ReleaseRequest :exec
delete from onceward.requests where hash = @hash;
