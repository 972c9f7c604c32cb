-- +goose Up
set local lock_timeout = '200ms';

-- A file is what other replicas must know of one configuration: its sources, and which events
-- each of its handlers takes. It holds no secret.

-- The file of each deployment's latest start.
create table onceward.deployments (
    name       text primary key,
    file       jsonb not null,
    digest     text not null,
    started_at timestamptz not null default now()
);

-- The file that each replica runs. It is null while the replica stops, and once it has gone silent.
alter table onceward.replicas
    add file       jsonb,
    add digest     text not null default '',
    add file_since timestamptz;

-- The files in force, gathered from those two tables. Admission checks the version.
create table onceward.routing (
    singleton boolean primary key default true check (singleton),
    version   bigint not null,
    files     jsonb not null
);
insert into onceward.routing (version, files) values (0, '[]');
