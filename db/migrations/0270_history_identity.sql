-- +goose Up
set local lock_timeout = '200ms';

-- This table has no key. Without an identity, Postgres refuses to delete from it once it is published.
alter table onceward.history replica identity full;
