-- name: ReadingSince :one
insert into onceward.consumers as c (source_id, reading_since) values (@source_id, now())
on conflict (source_id) do update set reading_since = coalesce(c.reading_since, now())
returning reading_since::timestamptz;

-- name: ReportConsumer :exec
insert into onceward.consumers as c (source_id, problem, lag) values (@source_id, @problem, @lag)
on conflict (source_id) do update
set problem = excluded.problem, lag = case when excluded.problem = '' then excluded.lag else c.lag end, reported_at = now();
