-- What exists before the first migration, declared for sqlc. Goose makes the table.
create schema onceward;
create table onceward.migrations (version_id bigint not null);
