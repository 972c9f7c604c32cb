-- name: KeySpaces :many
-- A start checks before it installs its functions, so this calls none. It goes by the counted time if that is behind.
select s.deployment, s.path, s.namespace, s.name, s.labels, s.divided, s.target,
    (exists (select from onceward.requests r where r.status is null and r.api = any(s.labels)
            and coalesce(r.expires_at > counted.at, true))
        or exists (select from onceward.requests r where r.status is not null and r.api = any(s.labels)
            and r.expires_at > counted.at))::boolean as has_keys
from onceward.key_spaces s,
    (select coalesce(min(at) filter (where at < now() - interval '1 minute'), now()) as at from onceward.clock) counted
order by s.deployment, s.path;

-- name: FirstFormatKeySpaces :many
-- What KeySpaces will give for the gateway's APIs once format 1 is migrated.
select 'default'::text as deployment, a.path, 'default'::text as namespace, a.name, a.labels, a.divided, ''::text as target,
    (exists (select from onceward.live_requests r where r.status is null and r.api = any(a.labels))
        or exists (select from onceward.live_requests r where r.status is not null and r.api = any(a.labels)))::boolean as has_keys
from onceward.apis a
order by a.path;

-- name: RegisterKeySpace :exec
insert into onceward.key_spaces (deployment, path, namespace, name, labels, divided, target)
values (@deployment, @path, @namespace, @name, @labels, @divided, @target);

-- name: DropKeySpace :exec
delete from onceward.key_spaces where deployment = @deployment and path = @path;
