-- +goose Up
set local lock_timeout = '200ms';

-- The Idempotency-Keys that applications have acted on. Each commits with its effect.
create table onceward.receipts (
    key      text collate "C" primary key,
    taken_at timestamptz not null default now()
);
create index receipts_by_age on onceward.receipts (taken_at);

-- The handlers whose target last answered 2xx without leaving a receipt.
create table onceward.missing_receipts (
    handler_id integer primary key,
    since      timestamptz not null default now(),
    event_seq  bigint not null -- the first event that left none
);
