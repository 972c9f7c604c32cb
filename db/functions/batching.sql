-- Events may share a transaction only if each then does what it would do alone. These functions
-- prove that from the catalogs. Objects that came with Postgres have OIDs below 16384.

-- examine_statements is called in a transaction that has parsed a handler's statements, and so
-- holds a lock on every table that they, their views and their policies name. It gives what
-- keeps events from sharing a transaction, or '', and the objects on which that answer rests.
--
-- writes has the bits of pg_trigger.tgtype: 4 for insert, 8 for delete and 16 for update.
create function fn.examine_statements(
    names name[], calls name[], reads name[], statements text, writes integer, stores_clock boolean,
    out obstacle text, out relations oid[], out routines oid[], out types oid[], out digest text
)
language plpgsql stable
set jit = off
as $$
declare
    relation_writes integer[];
    written oid[];
    -- This matches a stored expression that gives the time of the transaction.
    clock constant text := format(':funcid (%s|%s) |SQLVALUEFUNCTION :op [1-8] ',
        'pg_catalog.now'::regproc::oid, 'pg_catalog.transaction_timestamp'::regproc::oid);
begin
    with recursive reached (id, how) as (
        select l.relation, case when l.mode = 'RowExclusiveLock' then writes else 0 end
        from pg_locks l
        where l.pid = pg_backend_pid() and l.locktype = 'relation' and l.relation >= 16384
        union
        select next.* from reached r, lateral (
            -- An update may move a row from one partition to another.
            select i.inhrelid, case when r.how & 16 > 0 then 28 else r.how end
            from pg_inherits i where i.inhparent = r.id
            union all
            select c.conrelid, 24 from pg_constraint c
            where c.confrelid = r.id and (r.how & 8 > 0 and c.confdeltype not in ('a', 'r')
                or r.how & 16 > 0 and c.confupdtype not in ('a', 'r'))
        ) next
    )
    select coalesce(array_agg(id), '{}'), array_agg(how), array_agg(id) filter (where how > 0)
    into relations, relation_writes, written from reached;

    with recursive reached (id) as (
        select a.atttypid from pg_attribute a where a.attrelid = any(relations)
        union
        select t.oid from pg_type t where t.typname = any(names)
        union
        select next.id from reached r join pg_type t on t.oid = r.id, lateral (
            values (t.typbasetype), (t.typelem)
            union all
            select a.atttypid from pg_attribute a where a.attrelid = t.typrelid
        ) next (id)
    )
    select array(select id from reached where id >= 16384) into types;

    with expressions (tree) as (
        select adbin::text from pg_attrdef where adrelid = any(written)
        union all select conbin::text from pg_constraint where conrelid = any(written) or contypid = any(types)
        union all select concat(indexprs, indpred) from pg_index where indrelid = any(written)
        union all select partexprs::text from pg_partitioned_table where partrelid = any(written)
        union all select concat(polqual, polwithcheck) from pg_policy where polrelid = any(relations)
        union all select ev_action::text from pg_rewrite where ev_class = any(relations)
        union all select typdefaultbin::text from pg_type where oid = any(types)
    )
    select array(
        select id[1]::oid from expressions, regexp_matches(tree, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') id
        union select oid from pg_proc where proname = any(calls) and prorettype <> 'trigger'::regtype
        union select oprcode::oid from pg_operator where oid >= 16384 and strpos(statements, oprname) > 0
        union select castfunc from pg_cast
        where oid >= 16384 and (castsource = any(types) or casttarget = any(types) or greatest(castsource, casttarget) < 16384))
    into routines;

    obstacle := coalesce((
        select case when t.tginitdeferred then 'a deferred constraint on ' else 'a trigger on ' end || t.tgrelid::regclass
        from unnest(relations, relation_writes) r (id, how)
        join pg_trigger t on t.tgrelid = r.id and t.tgtype & r.how > 0
        where t.tgenabled <> 'D' and (t.tginitdeferred or not t.tgisinternal)
        union all
        select 'a rule on ' || ev_class::regclass from pg_rewrite where ev_class = any(written) and ev_type <> '1'
        union all
        select 'the foreign table ' || oid::regclass from pg_class where oid = any(relations) and relkind = 'f'
        union all
        -- Postgres does not hold a function to its declared volatility, so users' own are never trusted.
        select 'the function ' || p.proname
        from pg_proc p join pg_language l on l.oid = p.prolang
        where p.oid = any(routines) and not case
            when p.oid < 16384 or l.lanname in ('c', 'internal') and p.prokind = 'f' then
                p.provolatile <> 'v' and p.proname !~ '^(pg_|txid_)|_to_xml'
                or p.proname ~ '^(nextval|random|clock_timestamp|pg_sleep|gen_random_\w+|uuid_generate_\w+|uuidv\d)$'
            else p.provolatile = 'i' and exists (
                select from pg_depend d where d.classid = 'pg_proc'::regclass and d.objid = p.oid and d.deptype = 'e')
        end
        union all
        -- The time of a shared transaction is earlier than what the events before this one wrote.
        select 'the time in the view ' || ev_class::regclass from pg_rewrite
        where ev_class = any(relations) and ev_action::text ~ clock
        union all
        select 'the time in a policy on ' || polrelid::regclass from pg_policy
        where polrelid = any(relations) and concat(polqual, polwithcheck) ~ clock
        union all
        -- Events of one transaction store the same time, which shows if they can read it back.
        select 'a comparison with the time in ' || a.attname
        from pg_attribute a
        join pg_type t on t.oid = a.atttypid
        left join pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum
        where a.attrelid = any(written)
            and (concat(d.adbin, t.typdefaultbin) ~ clock or stores_clock and t.typcategory = 'D')
            and (a.attname = any(reads) or exists (
                select from pg_index i
                where 'conflict' = any(reads) and i.indrelid = a.attrelid and (i.indisunique or i.indisexclusion)
                    and (a.attnum = any(i.indkey) or i.indexprs is not null)
            ) or exists (
                select from pg_depend x
                left join pg_rewrite v on x.classid = 'pg_rewrite'::regclass and v.oid = x.objid
                left join pg_policy p on x.classid = 'pg_policy'::regclass and p.oid = x.objid
                where x.refclassid = 'pg_class'::regclass and x.refobjid = a.attrelid and x.refobjsubid = a.attnum
                    and coalesce(v.ev_class, p.polrelid) = any(relations)))
        limit 1), '');
    digest := fn.catalog_digest(names, relations, routines, types);
end $$;

-- catalog_digest changes with any DDL that could change the answer of examine_statements.
create function fn.catalog_digest(names name[], relations oid[], routines oid[], types oid[]) returns text
language plpgsql stable
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off set enable_bitmapscan = off
as $$
begin
    return (
        select concat_ws(' ', count(*), sum(hashtextextended(xmin::text, 0)), current_user, current_schemas(false))
        from (
            select xmin from pg_class where oid = any(relations)
            union all select xmin from pg_class where relname = any(names) and relpersistence <> 't'
            union all select xmin from pg_attribute where attrelid = any(relations) and attnum > 0
            union all select xmin from pg_attrdef where adrelid = any(relations)
            union all select xmin from pg_trigger where tgrelid = any(relations)
            union all select xmin from pg_constraint where conrelid = any(relations)
            union all select xmin from pg_constraint where contypid = any(types)
            union all select xmin from pg_index where indrelid = any(relations)
            union all select xmin from pg_policy where polrelid = any(relations)
            union all select xmin from pg_rewrite where ev_class = any(relations)
            union all select xmin from pg_inherits where inhparent = any(relations)
            union all select xmin from pg_type where oid = any(types)
            union all select xmin from pg_proc where oid = any(routines)
            union all select xmin from pg_proc where proname = any(names)
            union all select xmin from pg_operator where oid >= 16384::oid
            union all select xmin from pg_cast where oid >= 16384::oid
        ) versions);
end $$;

-- require_catalogs fails a transaction if a proof is out of date. It runs after the handler's
-- statements, whose locks keep further DDL from their tables until the commit.
create function fn.require_catalogs(names name[], relations oid[], routines oid[], types oid[], digest text) returns void
language plpgsql as $$
begin
    if fn.catalog_digest(names, relations, routines, types) <> digest then
        raise 'the schema changed while the handler ran' using errcode = 'OW001';
    end if;
end $$;
