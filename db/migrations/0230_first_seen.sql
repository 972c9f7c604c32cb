-- +goose Up
set local lock_timeout = '200ms';

-- The first value that any replica saw under a hash: the ID of an event whose copies have different
-- ones, or the event that a signature came with where the signature does not cover it.
create table onceward.first_seen (
    hash       uuid primary key,
    value      text not null,
    expires_at timestamptz not null
);
create index first_seen_by_expiry on onceward.first_seen (expires_at);
