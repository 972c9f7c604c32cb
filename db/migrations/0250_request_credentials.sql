-- +goose Up
set local lock_timeout = '200ms';

-- A digest of every header that could be a credential. The column caller keeps its digest of three,
-- which release 0.1.0 compares. This one is null in that release's rows, and where a user or the
-- setting "caller" says who is calling.
alter table onceward.requests add credentials uuid;
