-- +goose Up
set local lock_timeout = '200ms';

-- A grant "on all tables" covers only those that exist. Whoever has a right on the table replicas, which every
-- server and status need, gets it on the tables that are younger than goose's own.
-- +goose StatementBegin
do $$
declare
    statement text;
begin
    for statement in
        select format('grant %s on %s to %s', acl.privilege_type, added.oid::regclass, acl.grantee::regrole)
        from pg_catalog.pg_class model
        cross join aclexplode(coalesce(model.relacl, acldefault('r', model.relowner))) acl
        join pg_catalog.pg_class added on added.relnamespace = model.relnamespace and added.relkind in ('r', 'v')
        where model.oid = 'onceward.replicas'::regclass and added.oid >= 'onceward.migration_steps'::regclass
            and acl.grantee not in (0, added.relowner) and acl.privilege_type in ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
    loop
        execute statement;
    end loop;
end $$;
-- +goose StatementEnd
