-- name: RegisteredAPIs :many
select a.path, a.name, a.divided,
    (exists (select from onceward.live_requests r where r.status is null and r.api = any(a.labels))
        or exists (select from onceward.live_requests r where r.status is not null and r.api = any(a.labels)))::boolean as has_keys
from onceward.apis a
order by a.path;

-- name: RegisterAPI :exec
insert into onceward.apis as a (path, name, labels, divided) values (@path, @name, array[@name::text], @divided)
on conflict (path) do update
set name = excluded.name, labels = array_remove(a.labels, excluded.name) || excluded.name, divided = excluded.divided;

-- name: DropAPI :exec
delete from onceward.apis where path = @path;
