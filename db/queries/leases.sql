-- name: TakeLease :execrows
-- Takes a free lease or renews one's own. A lease that lasts too long was taken while the clock was ahead.
insert into onceward.leases as l (name, holder, expires_at)
values (@name, @holder, now() + interval '1 second' * sqlc.arg(seconds)::float8)
on conflict (name) do update set holder = excluded.holder, expires_at = excluded.expires_at
where l.holder = excluded.holder or l.expires_at < now()
    or l.expires_at > excluded.expires_at + (excluded.expires_at - now());

-- name: ReleaseLease :exec
delete from onceward.leases where name = @name and holder = @holder;
