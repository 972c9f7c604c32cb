-- +goose Up
set local lock_timeout = '200ms';

-- Work that runs on one replica at a time. It replaces reader_id and reader_until in consumers.
create table onceward.leases (
    name       text primary key,
    holder     bigint not null,
    expires_at timestamptz not null
);
