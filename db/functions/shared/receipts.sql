-- once is true for the one transaction that may act on a key. While another has the key it waits, and
-- is true only if that one rolls back. Above READ COMMITTED, a key that was committed after the
-- transaction's snapshot is a serialization failure.
--
-- It runs with its owner's rights, so that USAGE on the schema is all that an application needs.
create or replace function onceward.once(key text) returns boolean
language plpgsql security definer
set search_path = pg_catalog, pg_temp
as $$
declare
    caller constant text := coalesce(nullif(current_setting('role'), 'none'), session_user);
begin
    if coalesce(octet_length(key), 0) not between 1 and 255 then
        raise invalid_parameter_value
            using message = 'onceward.once needs the request''s Idempotency-Key header, of 1 to 255 bytes';
    end if;
    -- A role that was given the schema in order to read it must not be able to suppress effects.
    if has_table_privilege(caller, 'onceward.receipts', 'select')
        and not has_table_privilege(caller, 'onceward.receipts', 'insert')
    then
        raise insufficient_privilege using message = format(
            'role %I may only read receipts: grant insert on onceward.receipts to %1$I',
            caller);
    end if;
    insert into onceward.receipts values (once.key) on conflict do nothing;
    return found;
end $$;
grant execute on function onceward.once to public;
