-- name: ReadingSince :one
insert into onceward.consumers as c (source_id, reading_since) values (@source_id, now())
on conflict (source_id) do update set reading_since = coalesce(c.reading_since, now())
returning reading_since::timestamptz;

-- name: ReportConsumer :exec
insert into onceward.consumers as c (source_id, problem, lag) values (@source_id, @problem, @lag)
on conflict (source_id) do update
set problem = excluded.problem, lag = case when excluded.problem = '' then excluded.lag else c.lag end, reported_at = now();

-- name: ReadCoverage :one
select subjects, through from onceward.consumer_coverage where stream = @stream and durable = @durable;

-- name: SaveCoverage :exec
insert into onceward.consumer_coverage (stream, durable, subjects, through) values (@stream, @durable, @subjects, @through)
on conflict (stream, durable) do update set subjects = excluded.subjects, through = excluded.through;

-- name: DescribeInstallation :one
-- A standby has its primary's place. A dump that is restored, even on the same server, has another.
select i.id, (i.upgraded or exists (select from onceward.replicas where functions = ''))::boolean as upgraded,
    left(md5((pg_catalog.pg_control_system()).system_identifier::text || '/' || d.oid::text), 8)::text as place
from onceward.installation i, pg_catalog.pg_database d
where d.datname = current_database();

-- name: HasSources :one
select exists (select from onceward.sources);

-- name: LastFirstReleaseHeartbeat :one
-- It also runs before the migration that adds the column functions.
select coalesce(max(r.seen_at), 'epoch')::timestamptz as seen_at from onceward.replicas r
where coalesce(to_jsonb(r) ->> 'functions', '') = '';
