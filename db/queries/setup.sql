-- name: LockSetup :exec
select pg_advisory_xact_lock(1869505380, 0);

-- name: SchemaExists :one
select (to_regnamespace('onceward') is not null)::boolean as found;

-- name: CreateSchema :exec
create schema if not exists onceward;

-- name: SchemaVersion :one
select coalesce(max(version_id), 0)::bigint as version from onceward.migrations;

-- name: Fsync :one
select current_setting('fsync')::boolean as fsync;

-- name: OurSchemaComesFirst :one
select (current_schema() is not distinct from 'onceward')::boolean as first;

-- name: MayMigrate :one
select coalesce(has_schema_privilege(to_regnamespace('onceward')::oid, 'create'),
    has_database_privilege(current_database(), 'create'))::boolean as may;
