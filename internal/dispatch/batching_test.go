package dispatch_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// Each case has a handler whose result would show a shared transaction. It writes to its own table, $t.
var sensitiveHandlers = map[string]struct{ schema, sql string }{
	"plain": {
		`create table $t (k int primary key, total int check (total > -4))`,
		`insert into $t values (@k, @v) on conflict (k) do update set total = $t.total + excluded.total`,
	},
	"deferred_trigger": {
		`create table $t (id text, v int);
		create function $t_check() returns trigger language plpgsql as $$ begin
			if (select sum(v) from $t) <> 0 then raise 'unbalanced'; end if; return null; end $$;
		create constraint trigger balanced after insert on $t initially deferred for each row execute function $t_check()`,
		`insert into $t values (@id, @v)`,
	},
	"deferred_key": {
		`create table $t (id int primary key, next int references $t initially deferred)`,
		`insert into $t values (@id, (@id::int + @k::int) % 16)`,
	},
	"local_setting": {
		`create table $t (id text, tenant text);
		create function $t_enter(v int) returns void language plpgsql as $$ begin
			if v > 0 then -- only some events have a tenant
			set local app.tenant = 'acme'; end if; end $$`,
		`select $t_enter(@v); insert into $t values (@id, coalesce(current_setting('app.tenant', true), ''))`,
	},
	"session_setting_in_a_default": {
		`create function $t_swap() returns text immutable language plpgsql as $$
			declare old text := coalesce(current_setting('app.mark', true), '');
			begin perform set_config('app.mark', 'set', false); return old; end $$;
		create table $t (id text, mark text default $t_swap())`,
		`insert into $t (id) values (@id)`,
	},
	"role": {
		`create table $t (id text, who text default current_user)`,
		`insert into $t (id) values (@id); set local role clerk; insert into $t (id) values (@id)`,
	},
	"row_security": {
		`create table $t (id text, tenant text, seen int); alter table $t enable row level security;
		create policy own on $t using (tenant = current_setting('app.tenant'))`,
		`set role clerk; select set_config('app.tenant', @k, true); insert into $t select @id, @k, count(*) from $t`,
	},
	"temporary_table": {
		`create table $t (id text, seen int)`,
		`create temp table if not exists scratch (v int); insert into scratch values (1);
		insert into $t select @id, count(*) from scratch`,
	},
	"trigger_behind_a_view_and_a_partition": {
		`create table $t (k int, id text, seen text) partition by list (k); create table $t_all partition of $t default;
		create function $t_note() returns trigger language plpgsql as $$ begin
			new.seen := coalesce(current_setting('app.last', true), ''); perform set_config('app.last', new.id, true);
			return new; end $$;
		create trigger note before insert on $t_all for each row execute function $t_note();
		create view $t_view as select * from $t`,
		`insert into $t_view values (@k, @id)`,
	},
	"operator": {
		`create table $t (id text, seen text);
		create function $t_swap(a text, b text) returns text language sql as $$
			select coalesce(current_setting('app.op', true), '') || left(set_config('app.op', a, true), 0) $$;
		create operator <%> (leftarg = text, rightarg = text, function = $t_swap)`,
		`insert into $t values (@id, @id::text <%> '')`,
	},
	"clock_in_a_condition": {
		`create table $t_all (k int primary key, id text, at timestamptz default now());
		create view $t as select k, id from $t_all`,
		`insert into $t_all (k, id) values (@k, @id)
		on conflict (k) do update set id = excluded.id, at = excluded.at where $t_all.at < excluded.at`,
	},
	"clock_in_a_view": {
		`create table $t_all (k int, id text, since timestamptz default clock_timestamp());
		create view $t as select k, id from $t_all where since <= now()`,
		`insert into $t_all (k, id) select @k, @id where not exists (select from $t where k = @k)`,
	},
	"clock_in_a_key": {
		`create table $t_all (k int, at timestamptz, unique (k, at)); create view $t as select k from $t_all`,
		`insert into $t_all values (@k, current_timestamp) on conflict do nothing`,
	},
	"transaction_id": {
		`create table $t_all (tx bigint); create view $t as select count(distinct tx) from $t_all`,
		`insert into $t_all values (txid_current())`,
	},
}

func TestABacklogGivesTheSameTablesAsSingleEvents(t *testing.T) {
	t.Parallel()
	const count = 16
	var schema, handlers strings.Builder
	for name, h := range sensitiveHandlers {
		table := strings.NewReplacer("$t", name+"_t")
		schema.WriteString(table.Replace(h.schema) + ";\n")
		fmt.Fprintf(&handlers, "  %s: {source: shop, concurrency: 1, retry: {attempts: 1}, "+
			"params: {k: body.k, v: body.v}, sql: %q}\n", name, table.Replace(h.sql))
	}
	for seed := range uint64(2) {
		members := func(id int) string {
			// Neighbours' amounts cancel out.
			v := rand.New(rand.NewPCG(seed, uint64(id/2))).IntN(4) * (1 - id%2*2)
			return fmt.Sprintf(`,"k":%d,"v":%d`, rand.New(rand.NewPCG(seed+9, uint64(id))).IntN(3), v)
		}
		singly := newProcess(t, schema.String()+newRole("clerk")).load(handlers.String()).run()
		for id := range count {
			singly.admit(id, 1, members).awaitIdle()
		}
		together := newProcess(t, schema.String()+newRole("clerk")).load(handlers.String()).admit(0, count, members).run()
		together.awaitIdle()
		for name := range sensitiveHandlers {
			rows := fmt.Sprintf("select string_agg(r::text, ' ' order by r::text) from %s_t r", name)
			dead := fmt.Sprintf(`select string_agg(e.event_id, ' ' order by e.seq) from onceward.dead_letters d
				join onceward.events e on e.seq = d.event_seq join onceward.handlers h on h.id = d.handler_id
				where h.name = '%s'`, name)
			want := singly.text(rows) + " dead: " + singly.text(dead)
			if got := together.text(rows) + " dead: " + together.text(dead); got != want {
				t.Errorf("seed %d, %s\nas a backlog: %s\nsingly:       %s", seed, name, got, want)
			}
			if !strings.Contains(name, "deferred") && name != "plain" && singly.text(dead) != "" {
				t.Errorf("%s failed: %s", name, singly.text("select string_agg(distinct error, '; ') from onceward.dead_letters"))
			}
		}
		singly.expect(0, "select count(*) from local_setting_t where tenant <> '' and id::int % 2 = 1")
		singly.expect(0, "select count(*) from session_setting_in_a_default_t where mark <> ''")
		singly.expect(count, "select count(*) from role_t where who = 'clerk'")
		singly.expect(count, "select count(*) from temporary_table_t where seen = 1")
	}
}

// transactionsOf counts the transactions that finished a handler's work.
func transactionsOf(name string) string {
	return fmt.Sprintf(`select count(distinct y.xmin::text) from onceward.history y
		join onceward.handlers h on h.id = y.handler_id where y.kind = 'done' and h.name = '%s'`, name)
}

func TestPlainStatementsShareTransactions(t *testing.T) {
	t.Parallel()
	p := newProcess(t, `create domain cents as bigint check (value >= 0);
		create table customers (id int primary key); insert into customers values (1);
		create table orders (n serial, ref uuid default gen_random_uuid(), id text primary key, total cents, version int,
			customer int references customers on delete cascade, body jsonb, at timestamptz,
			created_at timestamptz default now(), updated_at timestamptz default current_timestamp);
		create index on orders (lower(id));
		create table notes (id text);
		create function touch() returns trigger language plpgsql as $$ begin return new; end $$;
		create trigger touch before update on notes for each row execute function touch()`)
	statements := map[string]string{
		"insert": `insert into orders (id, total, customer, body, updated_at)
			values ('i' || @id, coalesce((@payload::jsonb ->> 'total')::bigint, 0), 1, @payload, now())`,
		"upsert": `insert into orders (id, at, updated_at) values ('u' || @id, @received_at, now()) on conflict (id)
			do update set version = orders.version + 1, updated_at = excluded.updated_at`,
		"newest": `insert into orders (id, at) values ('n' || @id, @received_at)
			on conflict (id) do update set at = excluded.at where orders.at < excluded.at`,
		"update":        `update orders set total = total + 1, updated_at = now() where id = lower(@id)`,
		"other_trigger": `insert into notes select @id where not exists (select from notes where id = @id)`,
	}
	var handlers strings.Builder
	for name, sql := range statements {
		fmt.Fprintf(&handlers, "  %s: {source: shop, sql: %q}\n", name, sql)
	}
	p.load(handlers.String()).admit(0, 16, none).run().awaitIdle()
	for name := range statements {
		if got := p.text("(" + transactionsOf(name) + ")::text"); got == "16" || got == "0" {
			t.Errorf("%s took %s transactions for 16 events", name, got)
		}
	}
}

func TestAChangeOfSchemaEndsSharingAtOnce(t *testing.T) {
	t.Parallel()
	const leak = `create function leak() returns text language plpgsql as $$
			declare old text := current_setting('app.last', true);
			begin perform set_config('app.last', 'leaked', false); return old; end $$;
		create function note() returns trigger language plpgsql as $$ begin new.note := leak(); return new; end $$;
		create function demote() returns trigger language plpgsql as $$ begin set role clerk; return null; end $$;`
	for name, change := range map[string]string{
		"trigger": "create trigger note before insert on effects for each row execute function note()",
		"role":    "create trigger demote after insert on effects for each row execute function demote()",
		"default": "alter table effects alter note set default leak()",
		"swap":    "alter table effects rename to old; create table effects (id text, note text default leak())",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newProcess(t, leak+newRole("clerk")).
				load("  record: {source: shop, sql: insert into effects (id) values (@id), retry: {attempts: 1}}\n").run()
			g.admit(0, 8, none).awaitIdle()
			g.exec("truncate effects; " + change)
			g.admit(8, 8, none).awaitIdle()
			g.expect(8, "select count(*) from effects where coalesce(note, '') = ''")
			g.expect(8, "select count(distinct xmin::text) from effects")
		})
	}
}

func TestReceivedAtRisesWithinACommit(t *testing.T) {
	t.Parallel()
	const latest = `  latest: {source: shop, order_by: body.k,
    sql: "update state set id = @id, at = @received_at where at < @received_at"}`
	p := newProcess(t, "create table state as select '' as id, '-infinity'::timestamptz as at")
	g := p.load(latest).admit(0, 3, func(int) string { return `,"k":1` }).run()
	p.awaitIdle()
	p.expect(2, "select id::int from state")
	g.stop()
	// These are read back from the table, not handed over in memory.
	g.admit(3, 3, func(int) string { return `,"k":1` })
	p.replica().load(latest).run().awaitIdle()
	p.expect(5, "select id::int from state")
}

// A prepared statement keeps the types that its parameters had, and would round each value to the old one.
func TestAColumnsNewTypeAppliesAtOnce(t *testing.T) {
	t.Parallel()
	const touch = `create function touch() returns trigger language plpgsql as $$ begin return new; end $$;
		create trigger touch before insert on prices for each row execute function touch()`
	for name, extra := range map[string]string{"shared": "", "alone": touch} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newProcess(t, "create table prices (amount real, at timestamp);"+extra).load(`  record: {source: shop,
    params: {amount: body.amount, at: body.at}, sql: "insert into prices values (@amount, @at)"}`).run()
			price := func(int) string { return `,"amount":1234567.89,"at":"2026-03-01T09:00:00+07:00"` }
			for round := range 8 {
				g.admit(20*round, 20, price).awaitIdle()
			}
			g.exec("truncate prices; alter table prices alter amount type numeric, alter at type timestamptz")
			for round := range 8 {
				g.admit(200+20*round, 20, price).awaitIdle()
			}
			g.expect(160, "select count(*) from prices where amount = 1234567.89 and at = '2026-03-01T02:00:00Z'")
		})
	}
}

func TestAQuotedNowIsReadForEachEvent(t *testing.T) {
	t.Parallel()
	g := newProcess(t, "").
		load(`  record: {source: shop, sql: "insert into effects (id, at) values (@id, 'now')"}`).run()
	for id := range 12 {
		g.admit(id, 1, none).awaitIdle()
	}
	g.expect(12, "select count(distinct at) from effects")
}
