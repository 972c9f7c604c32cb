-- name: ReadingSince :one
insert into onceward.consumers as c (source_id, reading_since) values (@source_id, now())
on conflict (source_id) do update set reading_since = coalesce(c.reading_since, now())
returning reading_since::timestamptz;

-- name: ReportConsumer :exec
insert into onceward.consumers as c (source_id, problem, lag) values (@source_id, @problem, @lag)
on conflict (source_id) do update
set problem = excluded.problem, lag = case when excluded.problem = '' then excluded.lag else c.lag end, reported_at = now();

-- name: HoldReading :execrows
insert into onceward.consumers as c (source_id, reader_id, reader_until)
values (@source_id, @replica::integer, now() + interval '6 seconds')
on conflict (source_id) do update set reader_id = excluded.reader_id, reader_until = excluded.reader_until
where c.reader_id is null or c.reader_id = excluded.reader_id or c.reader_until < now();

-- name: YieldReading :exec
update onceward.consumers set reader_id = null where source_id = @source_id and reader_id = @replica::integer;
