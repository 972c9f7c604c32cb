-- name: BeginWork :one
select onceward.begin_work(@replica::integer, @lock_ms::integer, @statement_ms::integer)::text as role;

-- name: Enqueue :exec
select onceward.enqueue(@seqs::bigint[], @handler_ids::integer[], @sizes::integer[], @order_keys::text[],
    @predecessors::integer[], @rechecks::boolean[], true);

-- name: Unblock :exec
select onceward.unblock(@handler_id::integer, @seqs::bigint[], @order_keys::text[]);

-- name: ReviveDead :one
select onceward.revive_dead(@seqs::bigint[], @handler_ids::integer[], @actor::text)::integer as revived;

-- name: DiscardDead :one
select onceward.discard_dead(@seqs::bigint[], @handler_ids::integer[], @actor::text)::integer as discarded;

-- name: LoadEvents :many
select e.seq, e.key, s.name as source, e.event_id, e.type, e.subject, e.headers, e.body, e.received_at
from onceward.stored_events(@seqs::bigint[]) e
join onceward.sources s on s.id = e.source_id;


-- name: SetRole :exec
select set_config('role', @role::text, false);
