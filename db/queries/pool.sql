-- name: UseOwnTimeouts :exec
-- A role's timeouts are meant for its application's statements. This needs no schema.
select set_config('statement_timeout', (@ms::integer)::text, true), set_config('lock_timeout', (@ms::integer)::text, true),
    set_config('idle_in_transaction_session_timeout', (@ms::integer)::text, true),
    case when current_setting('transaction_timeout', true) <> '0' then set_config('transaction_timeout', '0', true) end;
