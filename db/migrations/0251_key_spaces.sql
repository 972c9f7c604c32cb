-- +goose Up
set local lock_timeout = '200ms';

-- Each deployment's APIs as they were last served, so that a start which would leave their keys behind
-- is refused. Release 0.1.0 goes on using the table apis.
create table onceward.key_spaces (
    deployment text not null,
    path       text not null,   -- "go:" and its name for middleware
    namespace  text not null,   -- part of each key's hash, so it stays when the deployment is renamed
    name       text not null,
    labels     text[] not null, -- every name that its rows in requests may carry
    divided    text not null,   -- what keeps its keys apart; empty if that is not known
    target     text not null,   -- a digest of its upstream or Go program; empty if that is not known
    primary key (deployment, path),
    unique (namespace, path)
);

insert into onceward.key_spaces
select 'default', path, 'default', name, labels, divided, '' from onceward.apis;

-- Format 1 did not register middleware, so its names are found by stepping through the keys' index.
with recursive used (label) as (
    select min(api) from onceward.requests where status is not null
    union all
    select (select min(api) from onceward.requests where status is not null and api > label)
    from used where label is not null
)
insert into onceward.key_spaces
select 'default', 'go:' || label, 'default', label, array[label], '', ''
from used
where label is not null and not exists (select from onceward.apis where label collate "default" = any (labels));
