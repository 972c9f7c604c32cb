-- A scope is the first name of a source or handler. Keys are hashed with it, so they
-- survive a rename.
create table onceward.sources (
    id            integer generated always as identity primary key,
    name          text not null unique,
    scope         text not null unique,
    former_names  text[] not null default '{}',
    identity      text not null, -- how its event IDs are chosen
    retired       boolean not null default false,
    pruned_before timestamptz
);

create table onceward.handlers (
    id           integer generated always as identity primary key,
    name         text not null unique,
    scope        text not null unique,
    former_names text[] not null default '{}',
    paused       boolean not null default false,
    rate_used_to timestamptz not null default '-infinity'
);

create table onceward.replicas (
    id            integer generated always as identity (cycle) primary key,
    host          text not null,
    version       text not null,
    handler_ids   integer[] not null,
    open_breakers integer[] not null default '{}',
    started_at    timestamptz not null default now(),
    seen_at       timestamptz not null default now()
);

-- What the replicas last saw of each source's JetStream consumer.
create table onceward.consumers (
    source_id     integer primary key references onceward.sources,
    reading_since timestamptz, -- where a lost consumer with "start: new" resumes
    reader_id     integer,     -- the one replica that reads a source with an ordered handler
    reader_until  timestamptz,
    problem       text not null default '',
    lag           bigint not null default 0,
    reported_at   timestamptz not null default now()
);

-- The dedup table.
create table onceward.keys (
    hash        uuid primary key,
    fingerprint bigint, -- null where a differing body is a plain duplicate
    event_seq   bigint, -- null for an imported ID; the event may be pruned
    admitted_at timestamptz not null default now(),
    source_id   integer not null
);
create index keys_by_age on onceward.keys (source_id, admitted_at);

-- Each commit takes one value and numbers its events from it, so seq / 1024 names a set of
-- events that appear together. It has its transaction ID before it takes the value.
create sequence onceward.blocks increment by 1024 start with 1024;

-- Postgres parses a table's check again for each statement, but a domain's only once.
create domain onceward.hold as text check (value in ('unidentified', 'conflict', 'too_old'));

create table onceward.events (
    seq         bigint primary key,
    received_at timestamptz not null default now(),
    key         uuid not null,
    source_id   integer not null,
    size        integer not null,               -- of the body as it came
    released    boolean not null default false, -- held at first, then admitted by a replay
    erased      boolean not null default false,
    held_as     onceward.hold,
    door        text not null,
    event_id    text collate "C" not null,
    type        text collate "C" not null,
    subject     text not null,
    headers     bytea not null,
    body        bytea not null -- one Snappy block if it is shorter than size, else as it came
) with (toast_tuple_target = 8160);
alter table onceward.events alter body set storage external;
create index events_by_age on onceward.events (source_id, received_at, seq);
create index events_by_type on onceward.events (source_id, type, received_at, seq);
-- Every other event is found by ID through its key.
create index events_held on onceward.events (event_id) where held_as is not null;

-- Unfinished work. A row is due, running under a lease, waiting for another row, or dead.
-- There is no foreign key, which would cost a lookup for each event: whoever adds work for
-- a stored event locks that event first, and pruning locks it before it looks here.
create table onceward.deliveries (
    event_seq   bigint not null,
    queued_at   timestamptz not null default now(),
    due_at      timestamptz,
    handler_id  integer not null,
    size        integer not null,
    attempts    integer not null default 0,     -- spent so far
    replays     integer not null default 0,
    background  boolean not null default false, -- replayed work yields to live events
    recheck     boolean not null default false, -- "when" could not be decided at admission
    behind      boolean not null default false, -- not the head of its lane
    dead        boolean not null default false,
    lease_safe  boolean not null default false, -- the leased attempt may be repeated
    waits_for   integer,                        -- the handler named by "after"
    lease       bigint,                         -- the last attempt's token
    lease_until timestamptz,
    doubt_since timestamptz,                    -- the first attempt that may have had its effect
    lane_place  bigint,
    order_key   text collate "C",
    primary key (event_seq, handler_id),
    constraint deliveries_due_unless_held check (
        (due_at is null) = (behind or dead or waits_for is not null or lease_until is not null))
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
create index deliveries_due on onceward.deliveries (handler_id, background, due_at, event_seq) where not dead;
create index deliveries_leased on onceward.deliveries (lease_until) where lease_until is not null;
create index deliveries_waiting on onceward.deliveries (event_seq, waits_for) where waits_for is not null;
create index deliveries_in_lane on onceward.deliveries (handler_id, order_key, behind, lane_place)
    where order_key is not null;

-- A lane is the unfinished work of one handler for one order key. Its row exists while it
-- has a head, and is the lock under which work joins it or the next head is chosen.
create table onceward.lanes (
    handler_id integer not null,
    order_key  text collate "C" not null,
    primary key (handler_id, order_key)
) with (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

create sequence onceward.lane_places increment by 1048576;

-- What happened to an event after its first arrival.
create table onceward.history (
    event_seq  bigint not null,
    at         timestamptz not null default now(),
    handler_id integer not null default 0,
    count      integer not null default 0, -- copies of a duplicate, or the number of an attempt
    -- duplicate; done, skipped, retry, postponed, failed, unknown; or an operator's action
    kind       text not null,
    detail     text, -- a duplicate's door, or an attempt's error or response
    actor      text
);
create index history_by_event on onceward.history (event_seq);

-- Counts are appended in the transaction that they describe, so no row is hot.
create table onceward.tallies (
    at         timestamptz not null default now(),
    count      bigint not null,
    source_id  integer not null default 0,
    handler_id integer not null default 0,
    -- For a source: accepted, duplicate, held, unmatched, rejected. For a handler: an attempt's outcome.
    kind       text not null,
    cause      text not null default ''
) with (autovacuum_vacuum_scale_factor = 0.02);
