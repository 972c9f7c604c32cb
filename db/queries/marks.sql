-- name: LockMarks :exec
-- One replica at a time reads and writes a handler's marks.
select pg_advisory_xact_lock(1869505383, @handler_id::integer);

-- name: ReadMarks :many
select hash::uuid, event_seq::bigint, event_id::text, version::text[], unfinished::boolean, discarded::boolean
from fn.read_marks(@hashes::uuid[]);

-- name: WriteMarks :exec
insert into onceward.marks as m (hash, source_id, handler_id, event_seq, event_id, version)
select given.hash, @source_id::integer, @handler_id::integer, given.seq, given.id, string_to_array(nullif(given.version, ''), e'\n')
from (
    select unnest(@hashes::uuid[]) as hash, unnest(@seqs::bigint[]) as seq, unnest(@event_ids::text[]) as id,
        unnest(@versions::text[]) as version
) given
on conflict (hash) do update
set event_seq = excluded.event_seq, event_id = excluded.event_id, version = excluded.version, at = now(),
    earlier_seq = m.event_seq, earlier_id = m.event_id, earlier_version = m.version;

-- name: LaneFollowers :many
select event_seq, queued_at, attempts, size
from fn.lane_followers(@handler_id::integer, @order_key::text, @most::integer);

-- name: PostponeQuietly :exec
select fn.postpone_quietly(@handler_id::integer, @seqs::bigint[], @times::timestamptz[]);

-- name: Promote :one
select fn.promote(@handler_id::integer, @head::bigint, @follower::bigint)::boolean as promoted;

-- name: PruneMarks :one
select fn.prune_marks(@most::integer)::integer as pruned;
