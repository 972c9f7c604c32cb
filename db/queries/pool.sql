-- name: UseOwnTimeouts :exec
-- A role's timeouts are meant for its application's statements. This needs no schema.
select set_config('statement_timeout', (@ms::integer)::text, true), set_config('lock_timeout', (@ms::integer)::text, true),
    set_config('idle_in_transaction_session_timeout', (@ms::integer)::text, true),
    case when current_setting('transaction_timeout', true) <> '0' then set_config('transaction_timeout', '0', true) end;

-- name: DescribeServer :one
-- A pooler answers with a process ID of its own making, so that the server's differs from it.
select current_setting('server_version_num')::integer as version_number, current_setting('server_version')::text as version,
    pg_backend_pid()::bigint as pid,
    coalesce((select setting from pg_catalog.pg_settings where name = 'idle_session_timeout'), '0')::bigint as idle_session_ms;

-- name: CountFreeConnections :one
-- How many connections Onceward could have, if all its replicas gave up theirs: the least that
-- the limits of the server, the role and the database leave.
with others as materialized (
    select datname, usename from pg_catalog.pg_stat_activity
    where datid is not null and usesysid is not null
        and (datname, application_name) is distinct from (current_database(), current_setting('application_name'))
)
select least(
        current_setting('max_connections')::integer - current_setting('superuser_reserved_connections')::integer
            - coalesce(current_setting('reserved_connections', true)::integer, 0) - (select count(*) from others),
        (select nullif(rolconnlimit, -1) from pg_catalog.pg_roles where rolname = session_user)
            - (select count(*) from others where usename = session_user),
        (select nullif(d.datconnlimit, -1) from pg_catalog.pg_database d where d.datname = current_database())
            - (select count(*) from others where others.datname = current_database())
    )::integer as free,
    (select count(*) + 1 from onceward.replicas r
     where r.id <> @replica and r.seen_at > fn.earliest_now() - interval '15 seconds')::integer as replicas;

-- name: FillDiskProbe :exec
insert into onceward.disk_probes (padding) values (convert_to(repeat('x', @bytes::integer), 'SQL_ASCII'));

-- name: LiftSessionTimeouts :exec
-- It does nothing behind a pooler, where the settings would reach other clients.
select set_config(name, '0', false) from pg_catalog.pg_settings
where name in ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
    and pg_backend_pid() = @pid::bigint;
