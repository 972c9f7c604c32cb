-- FirstSeen records each value unless its hash has one, and gives the value that the hash has.
-- Hashes are locked in order, so that two calls cannot deadlock. Each call also removes more expired
-- rows than it adds, so the table needs no other upkeep.
-- name: FirstSeen :many
with expired as (
    delete from onceward.first_seen
    where hash = any(array(
        select old.hash from onceward.first_seen old
        where old.expires_at < (select fn.earliest_now()) and old.hash <> all(@hashes::uuid[])
        order by old.expires_at
        limit 2 * cardinality(@hashes::uuid[])
        for update skip locked))
)
insert into onceward.first_seen as seen (hash, value, expires_at)
select distinct on (hash) hash, value, fn.latest_now() + make_interval(secs => @keep_seconds::float8)
from (select unnest(@hashes::uuid[]) as hash, unnest(@texts::text[]) as value) given
order by hash
on conflict (hash) do update set expires_at = greatest(seen.expires_at, excluded.expires_at)
returning seen.hash, seen.value;

-- name: StoredKeys :many
select hash from onceward.keys where hash = any(@hashes::uuid[]);
