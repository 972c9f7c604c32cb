-- +goose Up
set local lock_timeout = '200ms';

-- The time as the replicas have counted it. It follows Postgres's clock, except across a jump.
create table onceward.clock (
    singleton boolean primary key default true check (singleton),
    at        timestamptz not null
);

-- A row for each stretch in which Postgres's clock was far from that time.
create table onceward.clock_jumps (
    id      bigint generated always as identity primary key,
    -- What Postgres's clock showed meanwhile.
    lowest  timestamptz not null,
    highest timestamptz not null,
    -- The counted time at which it showed the highest.
    seen_at timestamptz not null
);

-- Rows are written here to see whether the disk has room, and always rolled back.
create table onceward.disk_probes (
    padding bytea not null
);
alter table onceward.disk_probes alter padding set storage external, replica identity full;
