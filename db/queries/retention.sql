-- name: HasUnfolded :one
select (exists (select from onceward.tallies) or exists (select from onceward.dead_changes))::boolean as found;

-- name: Fold :one
select fn.fold(@most::integer)::integer as folded;

-- name: RememberRetention :exec
insert into onceward.retention as r (source_id, keys, payloads)
select s.id, s.keys_ms * interval '1 millisecond', s.payloads_ms * interval '1 millisecond'
from (select unnest(@source_ids::integer[]) as id, unnest(@keys_ms::bigint[]) as keys_ms, unnest(@payloads_ms::bigint[]) as payloads_ms) s
order by 1
on conflict (source_id) do update set keys = excluded.keys, payloads = excluded.payloads
where (r.keys, r.payloads) <> (excluded.keys, excluded.payloads);

-- name: RetiredRetention :many
-- A source that no server ever ran has no settings, and so keeps what was imported for it.
select r.source_id, (extract(epoch from r.keys) * 1000)::bigint as keys_ms,
    (extract(epoch from r.payloads) * 1000)::bigint as payloads_ms
from onceward.retention r join onceward.sources s on s.id = r.source_id
where s.retired;

-- name: PruneEvents :one
select seen::integer, pruned::integer, last_at::timestamptz, last_seq::bigint
from fn.prune_events(@source::integer, @cutoff::timestamptz, @past_at::timestamptz, @past_seq::bigint, @most::integer);

-- name: PruneKeys :one
select seen::integer, pruned::integer, last_at::timestamptz
from fn.prune_keys(@source::integer, @cutoff::timestamptz, @past_at::timestamptz, @most::integer);

-- name: SweepHistory :one
select fn.sweep_history(@past_seq::bigint, @most::integer)::bigint as last_seq;

-- name: PrunePeriods :execrows
delete from onceward.periods
where ctid = any(array(
    select p.ctid from onceward.periods p
    where p.seconds = @seconds and p.start < (select fn.cutoff((@keep_ms::bigint) * interval '1 millisecond'))
    limit @most for update skip locked));

-- name: PruneAudit :execrows
delete from onceward.audit
where audit.at < (select fn.cutoff((@keep_ms::bigint) * interval '1 millisecond'))
    and id = any(array(select a.id from onceward.audit a order by a.id limit @most));
