-- No unique index, so that a repeated effect shows.
create table effects (
    place    bigint generated always as identity,
    handler  text not null,
    event_id text not null,
    amount   integer not null default 1 check (amount > 0)
);
