-- name: ExamineStatements :one
select obstacle::text, relations::bigint[], routines::bigint[], types::bigint[], digest::text
from fn.examine_statements((@names::text[])::name[], (@calls::text[])::name[], (@reads::text[])::name[],
    @statements::text, @writes::integer, @stores_clock::boolean);

-- name: RequireCatalogs :exec
select fn.require_catalogs((@names::text[])::name[], (@relations::bigint[])::oid[], (@routines::bigint[])::oid[],
    (@types::bigint[])::oid[], @digest::text);
