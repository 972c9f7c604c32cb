-- A handler's dead letter keeps its row in deliveries, which holds its followers.
-- An event held at admission has handler 0 and no such row.
create table onceward.dead_letters (
    event_seq  bigint not null references onceward.events on delete restrict,
    handler_id integer not null,
    source_id  integer not null,
    attempts   integer not null,
    at         timestamptz not null default now(),
    reason     text not null check (reason in ('failed', 'unknown', 'unidentified', 'conflict', 'too_old')),
    error      text not null,
    -- A trigger fills in these three, so that every filter reads this table alone.
    group_id    bigint not null default 0,
    received_at timestamptz not null default now(),
    type        text collate "C" not null default '',
    primary key (event_seq, handler_id)
) with (autovacuum_vacuum_scale_factor = 0.02);
create index dead_letters_by_age on onceward.dead_letters (at, event_seq, handler_id);
create index dead_letters_by_source on onceward.dead_letters (source_id, at, event_seq, handler_id);
create index dead_letters_by_handler on onceward.dead_letters (handler_id, at, event_seq);
create index dead_letters_by_reason on onceward.dead_letters (reason, at, event_seq, handler_id);
create index dead_letters_by_type on onceward.dead_letters (type, at, event_seq, handler_id);
create index dead_letters_by_group on onceward.dead_letters (group_id, at, event_seq, handler_id);

-- Who did what, and when.
create table onceward.audit (
    id     bigint generated always as identity primary key,
    at     timestamptz not null default now(),
    actor  text not null,
    action text not null,
    target text not null,
    count  bigint not null default 1
);

-- error_pattern is what errors with one cause have in common: the first line, without response
-- bodies, quoted values, addresses, or words with digits other than a status or an SQLSTATE.
create function onceward.error_pattern(error text) returns text
language plpgsql immutable as $$
declare
    state text := coalesce(substring(right(error, 17) from ' \(SQLSTATE \w{5}\)$'), '');
    pattern text := split_part(left(error, least(400, length(error) - length(state))), e'\n', 1);
begin
    pattern := regexp_replace(pattern, '(: "|: \[[{"]| [{<]|\\n).*', '');
    pattern := regexp_replace(pattern, 'value "[^"]*"?', 'value #', 'g');
    pattern := regexp_replace(pattern, '=\([^)]*\)?', '=(#)', 'g');
    -- A control character marks the statuses, to keep them from the next step.
    pattern := regexp_replace(pattern, '(HTTP |answered |status |retry_on: \[)([1-5][0-9][0-9])\M', e'\\1\x01\\2', 'g');
    pattern := regexp_replace(pattern, e'(^|[^[:alnum:]_.@+\x01-])[[:alnum:]_.+-]*[0-9@][[:alnum:]_.@+-]*', '\1#', 'g');
    return rtrim(left(replace(pattern, e'\x01', ''), 240), ':') || state;
end $$;

create function onceward.describe_dead_letter() returns trigger
language plpgsql
set enable_seqscan = off
as $$
declare
    stored record;
begin
    select e.type, e.received_at into stored from onceward.events e where e.seq = new.event_seq;
    if found then
        new.type := stored.type;
        new.received_at := stored.received_at;
    end if;
    new.group_id := hashtextextended(
        concat_ws(' ', new.source_id, new.handler_id, new.reason, onceward.error_pattern(new.error)), 0);
    return new;
end $$;

create trigger describe before insert or update of reason, error on onceward.dead_letters
    for each row execute function onceward.describe_dead_letter();

-- matching_dead is the one filter of dead letters. It is planned anew for each call, so the
-- conditions that are not asked for fall away and the rest choose an index. With by_event, each
-- event comes once, and the times are those of its arrival.
create function onceward.matching_dead(
    source integer, handler integer, reasons text[], exact_type text, type_like text, error_part text,
    in_group bigint, since timestamptz, until timestamptz, seqs bigint[], refs text[], by_event boolean,
    oldest_first boolean, past_at timestamptz, past_seq bigint, past_handler integer, most bigint
) returns setof onceward.dead_letters
language sql stable as $$
    select l.* from onceward.dead_letters l
    where (source = 0 or l.source_id = source)
        and (handler = 0 or l.handler_id = handler)
        and case when reasons is null then true
            when cardinality(reasons) = 1 then l.reason = reasons[1]
            else array_position(reasons, l.reason) is not null end
        and (exact_type = '' or l.type = exact_type)
        and (type_like = '' or l.type like type_like)
        and (error_part = '' or strpos(lower(l.error), lower(error_part)) > 0)
        and (in_group = 0 or l.group_id = in_group)
        and (since is null or (l.at >= since and (not by_event or l.received_at >= since)))
        and (until is null or case when by_event then l.received_at < until else l.at < until end)
        and (seqs is null or l.event_seq = any(seqs))
        and (refs is null or l.event_seq || '-' || l.handler_id = any(refs))
        and (not by_event or handler <> 0 or in_group <> 0 or not exists (
            select from onceward.dead_letters twin
            where twin.event_seq = l.event_seq and twin.handler_id < l.handler_id
                and (reasons is null or twin.reason = any(reasons))
                and strpos(lower(twin.error), lower(error_part)) > 0
            offset 0))
        and case when past_at is null then true
            when oldest_first then (l.at, l.event_seq, l.handler_id) > (past_at, past_seq, past_handler)
            else (l.at, l.event_seq, l.handler_id) < (past_at, past_seq, past_handler) end
    order by
        case when oldest_first then l.at end, case when oldest_first then l.event_seq end,
        case when oldest_first then l.handler_id end,
        l.at desc, l.event_seq desc, l.handler_id desc
    limit most
$$;
