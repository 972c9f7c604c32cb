-- +goose Up
set local lock_timeout = '200ms';

-- The one row that describes this database.
create table onceward.installation (
    singleton      boolean primary key default true check (singleton),
    id             uuid not null default gen_random_uuid(),
    -- A migration that an earlier release cannot work with raises these two.
    oldest_format  integer not null,
    oldest_release text not null
);
insert into onceward.installation (oldest_format, oldest_release) values (1, '0.1.0');

-- A row for each build whose functions are installed.
create table onceward.function_sets (
    digest       text primary key,
    installed_at timestamptz not null default now()
);

-- A replica of release 0.1.0 leaves these at their defaults.
alter table onceward.replicas
    add functions  text not null default '',
    add deployment text not null default 'default',
    add problems   text[] not null default '{}';
