-- What sqlc must know besides the migrations. None of this runs.
create schema onceward;

-- Goose makes this table.
create table onceward.migration_steps (version_id bigint not null);

-- No such schema exists: see "Functions" in README.md.
create schema fn;
