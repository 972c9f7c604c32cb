package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed/launch"
)

// database is a Postgres primary with a synchronous standby. Only one fault at a time may change it.
type database struct {
	dir, bin string
	password string
	servers  int

	primary, standby       *devstack.Postgres
	primaryDir, standbyDir string
	// front always leads to the primary, and replication from the standby to it.
	front, replication *link
	// followers are all the links that a failover moves.
	followers []*link
	// pool is the harness's own way in.
	pool *pgxpool.Pool
	// down is set while a fault keeps the replicas from Postgres.
	down atomic.Bool
}

func (s *stage) openDatabase(ctx context.Context) (err error) {
	d := &database{dir: s.Dir, bin: s.Postgres}
	s.db = d
	s.onClose(d.stop)
	d.primaryDir = d.nextDir()
	if d.primary, err = devstack.StartPostgres(ctx, devstack.PostgresOptions{Dir: d.primaryDir, Bin: d.bin}); err != nil {
		return err
	}
	address, err := url.Parse(d.primary.URL("postgres"))
	if err != nil {
		return err
	}
	d.password, _ = address.User.Password()
	if d.front, err = s.linkToPrimary(ctx); err != nil {
		return err
	}
	if d.replication, err = s.linkToPrimary(ctx); err != nil {
		return err
	}
	if d.pool, err = pgxpool.New(ctx, d.url(d.front.port)); err != nil {
		return err
	}
	s.onClose(d.pool.Close)
	for _, statement := range []string{schema, "alter system set synchronous_standby_names = '*'",
		"alter system set wal_keep_size = '1GB'", "alter system set wal_retrieve_retry_interval = '200ms'", "select pg_reload_conf()"} {
		if _, err := d.pool.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return d.addStandby(ctx)
}

func (s *stage) linkToPrimary(ctx context.Context) (*link, error) {
	l, err := newLink(ctx, s.db.primary.Port())
	if err == nil {
		s.onClose(l.close)
		s.db.followers = append(s.db.followers, l)
	}
	return l, err
}

func (d *database) url(port int) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", d.password, devstack.Address(port))
}

func (d *database) nextDir() string {
	d.servers++
	return filepath.Join(d.dir, fmt.Sprintf("postgres-%d", d.servers))
}

// addStandby copies the primary, whose commits wait until the copy follows it.
func (d *database) addStandby(ctx context.Context) error {
	d.standbyDir = d.nextDir()
	data := filepath.Join(d.standbyDir, "data")
	// The PATH may hold links to only some of Postgres's programs.
	server, err := filepath.EvalSymlinks(filepath.Join(d.primary.Bin(), "postgres"))
	if err != nil {
		return err
	}
	backup := exec.CommandContext(ctx, filepath.Join(filepath.Dir(server), "pg_basebackup"),
		"--pgdata", data, "--dbname", d.primary.URL("postgres"), "--checkpoint=fast", "--no-sync", "--no-manifest")
	// It forks, and a child that outlived it would keep its output open.
	backup.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	backup.Cancel = func() error { return syscall.Kill(-backup.Process.Pid, syscall.SIGKILL) }
	if output, err := backup.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_basebackup: %w\n%s", err, output)
	}
	err = errors.Join(os.WriteFile(filepath.Join(data, "standby.signal"), nil, 0o600),
		os.WriteFile(filepath.Join(d.standbyDir, "password"), []byte(d.password), 0o600))
	if err != nil {
		return err
	}
	d.standby, err = devstack.StartPostgres(ctx, devstack.PostgresOptions{
		Dir: d.standbyDir, Bin: d.bin, Settings: map[string]string{"primary_conninfo": d.url(d.replication.port)},
	})
	if err != nil {
		return err
	}
	return d.awaitStandby(ctx)
}

func (d *database) awaitStandby(ctx context.Context) error {
	return launch.Retry(ctx, func(ctx context.Context) error {
		return d.pool.QueryRow(ctx, "select from pg_stat_replication where sync_state = 'sync' and state = 'streaming'").Scan()
	})
}

// failOver loses the primary for good, along with all that it had not yet sent to the standby.
func (d *database) failOver(ctx context.Context, lag time.Duration) error {
	resume := silence(d.replication)
	defer resume()
	sleep(ctx, lag)
	d.primary.Crash()
	d.replication.cutAll()
	resume()
	if err := os.RemoveAll(filepath.Join(d.primaryDir, "data")); err != nil {
		return err
	}
	d.primary, d.primaryDir, d.standby = d.standby, d.standbyDir, nil
	for _, l := range d.followers {
		l.target.Store(int64(d.primary.Port()))
	}
	err := launch.Retry(ctx, func(ctx context.Context) error {
		return d.pool.QueryRow(ctx, "select where case when pg_is_in_recovery() then pg_promote() else true end").Scan()
	})
	if err != nil {
		return fmt.Errorf("promoting the standby: %w", err)
	}
	return d.addStandby(ctx)
}

func (d *database) version(ctx context.Context) (string, error) {
	var version string
	err := d.pool.QueryRow(ctx, "show server_version").Scan(&version)
	version, _, _ = strings.Cut(version, " ")
	return version, err
}

func (d *database) stop() {
	for _, server := range []*devstack.Postgres{d.standby, d.primary} {
		if server != nil {
			server.Crash()
		}
	}
}
