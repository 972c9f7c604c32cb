-- error_pattern is what errors with one cause have in common: the first line, without response
-- bodies, quoted values, addresses, or words with digits other than a status or an SQLSTATE.
create or replace function onceward.error_pattern(error text) returns text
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

create or replace function onceward.describe_dead_letter() returns trigger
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

create or replace function onceward.count_dead_letters() returns trigger
language plpgsql as $$
begin
    insert into onceward.dead_changes (group_id, source_id, handler_id, reason, count)
    select c.group_id, c.source_id, c.handler_id, c.reason, count(*) * tg_argv[0]::integer
    from changed c group by 1, 2, 3, 4;
    return null;
end $$;
