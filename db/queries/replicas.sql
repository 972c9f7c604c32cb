-- name: JoinReplicas :one
with forgotten as (
    delete from onceward.replicas where seen_at < now() - interval '1 hour'
)
insert into onceward.replicas (host, version, handler_ids) values (@host, @version, @handler_ids) returning id;

-- name: Heartbeat :one
insert into onceward.replicas (id, host, version, handler_ids, open_breakers) overriding system value
values (@id, @host, @version, @handler_ids, @open_breakers)
on conflict (id) do update set seen_at = now(), open_breakers = excluded.open_breakers
returning exists (
    select from onceward.replicas r
    where r.id <> @id and r.seen_at between now() - interval '1 hour' and now() - interval '10 seconds'
) as others_silent;

-- name: LeaveReplicas :exec
delete from onceward.replicas where id = @id;

-- name: EndSilentReplicasWork :one
-- Ends the transactions of replicas that stopped their heartbeat. One that froze while
-- sending outlives Postgres's own timeouts, and keeps its work locked.
with silent as materialized (
    select id from onceward.replicas where seen_at between now() - interval '1 hour' and now() - interval '10 seconds'
), stalled as materialized (
    select a.pid
    from pg_catalog.pg_locks l
    join pg_catalog.pg_stat_activity a on a.pid = l.pid
    where l.locktype = 'advisory' and l.classid = 1869505381 and l.objsubid = 2
        and l.objid::bigint in (select id from silent)
        and a.datname = current_database() and a.xact_start < now() - interval '10 seconds'
)
select count(*) filter (where pg_terminate_backend(pid)) as ended from stalled;
