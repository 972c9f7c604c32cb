-- name: LockSetup :exec
select pg_advisory_xact_lock(1869505380, 0);

-- name: SchemaExists :one
select (to_regnamespace('onceward') is not null)::boolean as found;

-- name: CreateSchema :exec
create schema if not exists onceward;

-- name: TryLockMigrations :one
-- It never waits: a waiting statement holds a snapshot, which a concurrent index build would wait for in turn.
select pg_try_advisory_xact_lock(1869505380, 1)::boolean as locked;

-- name: KeepIdleTransaction :exec
set local idle_in_transaction_session_timeout = 0;

-- name: TableExists :one
select (to_regclass(@name::text) is not null)::boolean as found;

-- name: AppliedMigrations :many
select version_id from onceward.migration_steps;

-- name: Installation :one
select id, oldest_format, oldest_release from onceward.installation;

-- name: FunctionsInstalled :one
select (to_regproc('fn.drop_unused_functions') is not null)::boolean as installed;

-- name: RecordFunctions :exec
insert into onceward.function_sets (digest) values (@digest) on conflict (digest) do update set installed_at = now();

-- name: DropUnusedFunctions :exec
select fn.drop_unused_functions();

-- name: Fsync :one
select current_setting('fsync')::boolean as fsync;

-- name: OurSchemaComesFirst :one
select (current_schema() is not distinct from 'onceward')::boolean as first;

-- name: MayMigrate :one
select coalesce(has_schema_privilege(to_regnamespace('onceward')::oid, 'create'),
    has_database_privilege(current_database(), 'create'))::boolean as may;
