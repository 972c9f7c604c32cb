package devstack_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestPostgresKeepsDataThroughStopsAndCrashes(t *testing.T) {
	// Only the owner may enter this folder, which is what root's postgres user meets under /root.
	parent := t.TempDir()
	testbed.Must(t, os.Chmod(parent, 0o700))
	options := devstack.PostgresOptions{Dir: parent + "/with space", Settings: map[string]string{"work_mem": "5MB"}}
	pg, err := devstack.StartPostgres(t.Context(), options)
	testbed.Must(t, err)
	t.Cleanup(func() { pg.Crash() })
	url := pg.URL("postgres")
	testbed.Exec(t, testbed.Pool(t, url), `create table kept as select from pg_settings
		where (name, setting) in (('fsync', 'on'), ('listen_addresses', '127.0.0.1'), ('work_mem', '5120'))`)

	if _, err := pgx.Connect(t.Context(), regexp.MustCompile(`:\w+@`).ReplaceAllString(url, ":wrong@")); err == nil {
		t.Error("a wrong password was let in")
	}
	pg.Crash()
	testbed.Must(t, pg.Start(t.Context()))
	testbed.Exec(t, testbed.Pool(t, url), "insert into kept default values")
	pg.Stop()
	pg, err = devstack.StartPostgres(t.Context(), options)
	testbed.Must(t, err)
	if rows := testbed.Count(t, testbed.Pool(t, pg.URL("postgres")), "select count(*) from kept"); rows != 4 {
		t.Fatalf("%d rows, want three settings and one insert", rows)
	}
}

func TestPostgresEndsWithAKilledParent(t *testing.T) {
	if dir := os.Getenv("DEVSTACK_TEST_PARENT"); dir != "" {
		pg, err := devstack.StartPostgres(t.Context(), devstack.PostgresOptions{Dir: dir})
		testbed.Must(t, err)
		fmt.Println(devstack.Address(pg.Port()))
		time.Sleep(testbed.WaitLimit)
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	dir := t.TempDir()
	parent.Env = append(os.Environ(), "DEVSTACK_TEST_PARENT="+dir)
	out, err := parent.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, parent.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	testbed.Must(t, err)
	conn, err := net.Dial("tcp", strings.TrimSpace(line))
	testbed.Must(t, err)
	testbed.Must(t, conn.Close())

	testbed.Must(t, parent.Process.Kill())
	_ = parent.Wait()
	testbed.Eventually(t, "Postgres to end", func() bool {
		_, err := os.Stat(dir + "/data/postmaster.pid")
		return os.IsNotExist(err)
	})
}

func TestMissingPostgresIsNamed(t *testing.T) {
	t.Setenv(devstack.BinVariable, t.TempDir())
	_, err := devstack.StartPostgres(t.Context(), devstack.PostgresOptions{Dir: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), "lacks initdb") {
		t.Fatal(err)
	}
}

func TestNATSKeepsStreamsThroughARestart(t *testing.T) {
	broker := testbed.Broker(t)
	js := testbed.JetStream(t, broker.URL())
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"})
	testbed.Must(t, err)
	_, err = js.Publish(t.Context(), "S", []byte("kept"))
	testbed.Must(t, err)
	testbed.Must(t, broker.Restart())
	stream, err := testbed.JetStream(t, broker.URL()).Stream(t.Context(), "S")
	testbed.Must(t, err)
	if count := stream.CachedInfo().State.Msgs; count != 1 {
		t.Fatalf("%d messages, want 1", count)
	}
}
