package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

const clockShop = `
sources:
  shop: {provider: unsigned, id: body.id, retention: {keys: 1d, payloads: 1d}}
  brief: {provider: unsigned, id: body.id, retention: {keys: 2s, payloads: 2s}}
handlers:
  tally: {source: shop, sql: "insert into effects values ('tally', @id, 1)"}
`

// shiftedPostgres starts a server whose clock libfaketime moves by the offset given to shift, such as "+365d".
func shiftedPostgres(t *testing.T) (database string, shift func(offset string)) {
	t.Helper()
	var found []string
	for _, dir := range []string{"/usr/lib/*", "/usr/lib*", "/usr/local/lib", "/opt/homebrew/lib"} {
		matches, _ := filepath.Glob(dir + "/faketime/libfaketime.*1*")
		found = slices.Concat(found, matches)
	}
	if len(found) == 0 {
		t.Fatal("libfaketime is not installed: run .ci/need faketime")
	}
	// Postgres may run as another user, who could not enter the test's own folder.
	file, err := os.CreateTemp("", "onceward-clock-")
	testbed.Must(t, err)
	t.Cleanup(func() { _, _ = file.Close(), os.Remove(file.Name()) })
	testbed.Must(t, file.Chmod(0o644))
	shift = func(offset string) {
		_, err := file.WriteAt([]byte(offset+"\n"), 0)
		testbed.Must(t, err)
	}
	shift("+000d")
	variables := map[string]string{
		"LD_PRELOAD": found[0], "DYLD_INSERT_LIBRARIES": found[0], "FAKETIME_TIMESTAMP_FILE": file.Name(),
		"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_DISABLE_SHM": "1",
	}
	for name, value := range variables {
		t.Setenv(name, value)
		defer func() { _ = os.Unsetenv(name) }()
	}
	return testbed.Postgres(t, nil).URL("postgres"), shift
}

func TestJumpsOfPostgresClockPruneNothingEarly(t *testing.T) {
	setup := operatedSetup()
	database, shift := shiftedPostgres(t)
	setup.Database = database
	server := setup.Start(t, clockShop)
	// A key of the other source goes in a pass that has also looked at the shop's.
	awaitPruning := func(id string, meanwhile func()) {
		server.Post("brief", []byte(`{"id":"`+id+`"}`), nil)
		meanwhile()
		server.AwaitCount(0, `select count(*) from onceward.keys k join onceward.sources s on s.id = k.source_id
				where s.name = 'brief'`)
	}
	postOrder(t, server, "before", 1)
	server.AwaitCount(1, effectsOf, "tally")
	server.Output("pause", "tally")
	awaitPruning("a", func() { shift("+365d") })
	awaitStatusText(t, server, "Postgres's clock has jumped")
	server.Restart()
	wantWords(t, postOrder(t, server, "before", 1), "duplicate")
	postOrder(t, server, "ahead", 1)
	server.Exec("insert into onceward.replicas (host, version, handler_ids) values ('killed meanwhile', 'v', '{}')")
	server.AwaitCount(0, "select count(*) from onceward.tallies")

	shift("+000d")
	server.Output("resume", "tally")
	server.AwaitCount(2, effectsOf, "tally")
	for _, stamp := range []string{
		"events where received_at", "keys where admitted_at", "periods where start", "totals where last_at",
		"replicas where seen_at", "sources where pruned_before",
	} {
		server.AwaitCount(0, "select count(*) from onceward."+stamp+" > now()")
	}

	awaitMetric(t, server, `onceward_needs_attention{kind="problem"} 0`)
	shift("-365d")
	awaitStatusText(t, server, "Postgres's clock has jumped")
	postOrder(t, server, "behind", 1)
	shift("+000d")
	awaitPruning("b", func() {})
	server.Restart() // A new pruner looks at every row.
	awaitPruning("c", func() {})
	for _, id := range []string{"before", "ahead", "behind"} {
		wantWords(t, postOrder(t, server, id, 1), "duplicate")
	}
	server.AwaitIdle()
	server.AwaitCount(3, effectsOf, "tally")
}
