-- name: AdvanceClock :one
select counted::timestamptz, shown::timestamptz
from fn.advance_clock(sqlc.narg(last_told)::timestamptz, (@passed_us::bigint) * interval '1 microsecond', @wall_clock::timestamptz);

-- name: Cutoffs :many
select fn.cutoff(k.ms * interval '1 millisecond')::timestamptz as cutoff
from unnest(@keeps_ms::bigint[]) with ordinality k (ms, place) order by k.place;

-- name: RescheduleAfterJumps :one
select fn.reschedule_after_jumps()::bigint as moved;

-- name: RestampFuture :one
select fn.restamp_future(@most::integer)::boolean as more;
