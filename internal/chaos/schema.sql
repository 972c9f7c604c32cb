-- Nothing is unique about an effect, so that a repeated one shows.
create table effects (
    place    bigint generated always as identity,
    handler  text not null,
    event_id text not null,
    digest   text not null, -- of the body that the handler was given
    amount   integer not null default 1 check (amount > 0)
);

-- The application and the shops' handlers both change these rows.
create table accounts (id integer primary key, balance bigint not null default 0);
insert into accounts (id) select generate_series(0, 9999);

create publication everything for all tables;
