package launch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/devstack"
)

const poolerConfig = `[databases]
* = host=%s port=%s

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 40
max_client_conn = 500
server_login_retry = 1
log_connections = 0
log_disconnections = 0
`

// Pooler is PgBouncer in transaction mode.
type Pooler struct {
	Port int
	// URL has the parameter that the manual asks for behind PgBouncer.
	URL  string
	Stop func()
}

// StartPooler puts PgBouncer before the database at a URL, for that URL's user. It writes its log to the file at log.
func StartPooler(ctx context.Context, database, log string) (*Pooler, error) {
	target, urlErr := url.Parse(database)
	port, portErr := devstack.FreePort()
	if err := errors.Join(urlErr, portErr); err != nil {
		return nil, err
	}
	// PgBouncer reads its users after it has given up root, so they need a folder that its user can reach.
	dir, remove, err := devstack.TempDir("onceward-pgbouncer-")
	if err != nil {
		return nil, err
	}
	process, err := startPgBouncer(ctx, target, port, dir, log)
	query := target.Query()
	query.Set("default_query_exec_mode", "cache_describe")
	target.Host, target.RawQuery = devstack.Address(port), query.Encode()
	p := &Pooler{Port: port, URL: target.String(), Stop: func() { Kill(process); remove() }}
	if err == nil {
		err = Retry(ctx, func(ctx context.Context) error {
			conn, err := pgx.Connect(ctx, p.URL)
			if err != nil {
				return err
			}
			return conn.Close(ctx)
		})
	}
	if err != nil {
		p.Stop()
		return nil, fmt.Errorf("starting PgBouncer: %w", err)
	}
	return p, nil
}

func startPgBouncer(ctx context.Context, target *url.URL, port int, dir, log string) (*devstack.Process, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		// Debian puts it where only root's PATH looks.
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return nil, errors.New("it is not installed: run .ci/need pgbouncer")
		}
	}
	users, config := filepath.Join(dir, "users"), filepath.Join(dir, "pgbouncer.ini")
	password, _ := target.User.Password()
	err = errors.Join(os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", target.User.Username(), password), 0o600),
		os.WriteFile(config, fmt.Appendf(nil, poolerConfig, target.Hostname(), target.Port(), port, users), 0o600))
	cmd := exec.Command(program, config)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody")
		err = errors.Join(err, Run(ctx, dir, "chown", "-R", "nobody", "."))
	}
	if err != nil {
		return nil, err
	}
	return Start(cmd, log)
}
