-- A handler's dead letter keeps its row in deliveries, which holds its followers.
-- An event held at admission has handler 0 and no such row.
create table onceward.dead_letters (
    event_seq  bigint not null references onceward.events on delete restrict,
    handler_id integer not null,
    source_id  integer not null,
    attempts   integer not null,
    at         timestamptz not null default now(),
    reason     text not null check (reason in ('failed', 'unknown', 'unidentified', 'conflict', 'too_old')),
    error      text not null,
    primary key (event_seq, handler_id)
);

-- Who did what, and when.
create table onceward.audit (
    id     bigint generated always as identity primary key,
    at     timestamptz not null default now(),
    actor  text not null,
    action text not null,
    target text not null,
    count  bigint not null default 1
);
