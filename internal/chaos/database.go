package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

	// mountsDisks gives each server a disk that can fill up.
	mountsDisks bool
	settings    map[string]string

	primary, standby         *devstack.Postgres
	primaryDisk, standbyDisk *disk
	// front always leads to the primary, and replication from the standby to it.
	front, replication *link
	// entrances are the links by which the replicas, or their PgBouncer, reach the primary.
	entrances []*link
	// pool is the harness's own way in.
	pool *pgxpool.Pool
	// outages rises when a fault makes Postgres unusable and again when that ends, so it is odd in between.
	outages atomic.Int64
}

// applicationRole is the application's and the replicas'. It has only the rights that the manual asks for.
const applicationRole = "application"

func (s *stage) openDatabase(ctx context.Context) (err error) {
	d := &database{dir: s.Dir, bin: s.Postgres, mountsDisks: slices.Contains(s.Faults, DiskFull)}
	// Release 0.1.0 takes more connections than Postgres's default allows.
	if d.settings = map[string]string{}; s.Previous == "" {
		d.settings["max_connections"] = "100"
	}
	s.db = d
	s.onClose(d.stop)
	if d.primaryDisk, err = d.nextDisk(); err != nil {
		return err
	}
	if d.primary, err = d.start(ctx, d.primaryDisk); err != nil {
		return err
	}
	address, err := url.Parse(d.primary.URL("postgres"))
	if err != nil {
		return err
	}
	d.password, _ = address.User.Password()
	if d.front, err = s.link(ctx, d.primary.Port(), 0); err != nil {
		return err
	}
	if d.replication, err = s.link(ctx, d.primary.Port(), 0); err != nil {
		return err
	}
	if d.pool, err = pgxpool.New(ctx, d.url(d.front.port)); err != nil {
		return err
	}
	s.onClose(d.pool.Close)
	d.settings["primary_conninfo"] = d.url(d.replication.port)
	err = d.exec(ctx, schema,
		fmt.Sprintf(`create role %[1]s login password '%s';
			grant create on database postgres to %[1]s; grant all on accounts, effects to %[1]s`, applicationRole, d.password),
		"alter system set synchronous_standby_names = '*'", "alter system set wal_keep_size = '1GB'",
		"alter system set wal_retrieve_retry_interval = '200ms'", "select pg_reload_conf()")
	if err != nil {
		return err
	}
	return d.addStandby(ctx)
}

func (d *database) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		err := launch.Retry(ctx, func(ctx context.Context) error {
			_, err := d.pool.Exec(ctx, statement)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) link(ctx context.Context, target int, delay time.Duration) (*link, error) {
	l, err := newLink(ctx, target, delay)
	if err == nil {
		s.onClose(l.close)
	}
	return l, err
}

// entrance makes a way to the primary that is as long as one between two zones.
func (s *stage) entrance(ctx context.Context) (*link, error) {
	l, err := s.link(ctx, s.db.primary.Port(), s.Latency)
	if err == nil {
		s.db.entrances = append(s.db.entrances, l)
	}
	return l, err
}

func (d *database) url(port int) string { return d.urlOf("postgres", port) }

func (d *database) urlOf(role string, port int) string {
	return fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", role, d.password, devstack.Address(port))
}

func (d *database) nextDisk() (*disk, error) {
	d.servers++
	dir := filepath.Join(d.dir, fmt.Sprintf("postgres-%d", d.servers))
	if err := os.Mkdir(dir, 0o700); err != nil || !d.mountsDisks {
		return &disk{dir: dir, unmount: func() {}}, err
	}
	mounted, err := mountDisk(dir)
	if err != nil {
		return nil, err
	}
	// The log must outlast the disk, and take messages while it is full.
	return mounted, os.Symlink(dir+".log", filepath.Join(mounted.dir, "postgres.log"))
}

func (d *database) start(ctx context.Context, on *disk) (*devstack.Postgres, error) {
	return devstack.StartPostgres(ctx, devstack.PostgresOptions{Dir: on.dir, Bin: d.bin, Settings: d.settings})
}

// addStandby copies the primary, whose commits wait until the copy follows it.
func (d *database) addStandby(ctx context.Context) (err error) {
	if d.standbyDisk, err = d.nextDisk(); err != nil {
		return err
	}
	data := filepath.Join(d.standbyDisk.dir, "data")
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
		os.WriteFile(filepath.Join(d.standbyDisk.dir, "password"), []byte(d.password), 0o600))
	if err != nil {
		return err
	}
	if d.standby, err = d.start(ctx, d.standbyDisk); err != nil {
		return err
	}
	return launch.Retry(ctx, d.streaming)
}

// streaming fails unless the standby follows the primary, so that commits need not wait for it.
func (d *database) streaming(ctx context.Context) error {
	return d.pool.QueryRow(ctx, "select from pg_stat_replication where sync_state = 'sync' and state = 'streaming'").Scan()
}

// promote destroys the primary, along with all that the silenced replication has not passed on.
func (d *database) promote(ctx context.Context, resumeReplication func()) error {
	d.primary.Crash()
	cutAll(d.replication)
	resumeReplication()
	if err := os.RemoveAll(filepath.Join(d.primaryDisk.dir, "data")); err != nil {
		return err
	}
	d.primaryDisk.unmount()
	d.primary, d.primaryDisk, d.standby, d.standbyDisk = d.standby, d.standbyDisk, nil, nil
	aim(d.primary, d.front, d.replication)
	return d.exec(ctx, "select where case when pg_is_in_recovery() then pg_promote() else true end")
}

// follow lets the replicas reach a new primary, and gives it a standby.
func (d *database) follow(ctx context.Context) error {
	aim(d.primary, d.entrances...)
	return d.addStandby(ctx)
}

// aim leads the links' new connections to a server.
func aim(server *devstack.Postgres, links ...*link) {
	for _, l := range links {
		l.target.Store(int64(server.Port()))
	}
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
	for _, disk := range []*disk{d.standbyDisk, d.primaryDisk} {
		if disk != nil {
			disk.unmount()
		}
	}
}
