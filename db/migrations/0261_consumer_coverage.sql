-- +goose Up
set local lock_timeout = '200ms';

-- The broker has skipped no message on these subjects up to this stream sequence.
create table onceward.consumer_coverage (
    stream   text not null,
    durable  text not null,
    subjects text[] not null,
    through  bigint not null,
    primary key (stream, durable)
);

-- Only a database that release 0.1.0 has used can be the owner of the unmarked consumers that it made.
alter table onceward.installation add upgraded boolean not null default false;
update onceward.installation set upgraded = exists (select from onceward.sources);
