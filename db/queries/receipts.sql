-- name: ReceiptKey :one
select fn.receipt_key(@seq::bigint, @handler_id::integer)::text as key;

-- name: CheckReceipt :one
select taken::boolean, kept::boolean
from fn.check_receipt(@handler_id::integer, @key::text, @after_success::boolean);

-- name: ReceiptsAreMissing :one
select exists (select from onceward.missing_receipts where handler_id = @handler_id)::boolean as missing;

-- name: PruneReceipts :one
select fn.prune_receipts(@most::integer)::integer as pruned;
