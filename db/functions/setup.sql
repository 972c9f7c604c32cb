-- drop_unused_functions keeps the five newest sets, for rollbacks, and any that a replica runs.
create function fn.drop_unused_functions() returns void
language plpgsql as $$
declare
    unused regprocedure;
begin
    for unused in
        with dropped as (
            delete from onceward.function_sets s
            where s.digest not in (select digest from onceward.function_sets order by installed_at desc limit 5)
                and s.digest not in (select functions from onceward.replicas)
            returning s.digest
        )
        select p.oid from pg_catalog.pg_proc p join dropped d on p.proname like '%\_' || d.digest
        where p.pronamespace = 'onceward'::regnamespace
    loop
        execute format('drop function %s', unused);
    end loop;
end $$;
