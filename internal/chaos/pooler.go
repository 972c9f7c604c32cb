package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/devstack"
)

// pooledSettings keeps pgx from naming prepared statements, which PgBouncer before 1.21 cannot follow.
const pooledSettings = "&default_query_exec_mode=cache_describe"

const poolerConfig = `[databases]
postgres = host=127.0.0.1 port=%d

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

// openPooler starts PgBouncer in transaction mode, and gives its port.
func (s *stage) openPooler(ctx context.Context) (int, error) {
	port, err := devstack.FreePort()
	if err != nil {
		return 0, err
	}
	// PgBouncer reads its users after it has given up root, so they cannot be in the run's private folder.
	dir, remove, err := devstack.TempDir("onceward-pgbouncer-")
	if err != nil {
		return 0, err
	}
	s.onClose(remove)
	users, config := filepath.Join(dir, "users"), filepath.Join(dir, "pgbouncer.ini")
	err = errors.Join(os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", "postgres", s.db.password), 0o600),
		os.WriteFile(config, fmt.Appendf(nil, poolerConfig, s.db.front.port, port, users), 0o600))
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(s.PgBouncer, config)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody")
		if output, err := exec.CommandContext(ctx, "chown", "-R", "nobody", dir).CombinedOutput(); err != nil {
			return 0, fmt.Errorf("chown: %w\n%s", err, output)
		}
	}
	process, err := launch(cmd, filepath.Join(s.Dir, "pgbouncer.log"))
	if err != nil {
		return 0, err
	}
	s.onClose(func() { kill(process) })
	return port, await(ctx, func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, s.db.url(port))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}
