-- name: ReceiptKey :one
select fn.receipt_key(@seq::bigint, @handler_id::integer)::text as key;

-- name: CheckReceipt :one
select taken::boolean, kept::boolean
from fn.check_receipt(@handler_id::integer, @seq::bigint, @key::text, @after_success::boolean);

-- name: ReadMissingReceipt :many
-- It gives one row at most. The event may have been pruned since.
select coalesce(e.event_id, '')::text as event_id, coalesce(e.type, '')::text as type
from onceward.missing_receipts m left join onceward.events e on e.seq = m.event_seq
where m.handler_id = @handler_id;

-- name: PruneReceipts :one
select fn.prune_receipts(@most::integer)::integer as pruned;
