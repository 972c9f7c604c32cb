-- +goose Up
set local lock_timeout = '200ms';

-- A mark names the event that has started for one handler's once_by or latest_by value. Only a
-- hash of the value is stored. Like a key, a mark outlives its event.
create table onceward.marks (
    hash       uuid primary key,
    source_id  integer not null,
    handler_id integer not null,
    event_seq  bigint not null,
    event_id   text not null,
    at         timestamptz not null default now(),
    version    text[], -- null for once_by
    -- The latest_by mark that this one replaced, which comes back if its event is discarded.
    earlier_seq     bigint,
    earlier_id      text,
    earlier_version text[]
);
create index marks_by_event on onceward.marks (event_seq, handler_id);
create index marks_by_age on onceward.marks (source_id, at);

alter table onceward.marks
    alter event_id set statistics 0, alter earlier_id set statistics 0,
    alter version set statistics 0, alter earlier_version set statistics 0;
