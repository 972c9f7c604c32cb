-- +goose Up
set local lock_timeout = '200ms';

-- Format 1 gave a Meta change the ID "account:time:digest", where the time is that of the attempt. This
-- records each under its alias, so that a retry with another time finds it. Meta retries for a week at most.
-- The hash is that of event.NewKey(scope, "alias", "account:digest"), whose lengths here take one byte each.
insert into onceward.first_seen (hash, value, expires_at)
select (
        select encode(substr(sha256(string_agg(set_byte('\x00', 0, length(bytes)) || bytes, '' order by place)), 1, 16), 'hex')
        from unnest(array[s.scope, 'alias', regexp_replace(e.event_id, ':\d+:', ':')]) with ordinality parts (part, place),
            convert_to(part, 'UTF8') bytes
    )::uuid,
    e.event_id, e.received_at + interval '100 days'
from onceward.sources s
join onceward.events e on e.source_id = s.id and e.received_at > now() - interval '7 days'
where strpos(s.identity, 'body.entry.0.time, body.entry.0.changes.0') > 0
    and e.event_id ~ '^\d{1,40}:\d+:sha256-[0-9a-f]{32}$'
on conflict do nothing;
