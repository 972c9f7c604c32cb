package chaos

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed/launch"
)

// replica is one server under a supervisor, which starts it again whenever it exits.
type replica struct {
	name          string
	listen, admin string
	link          *link
	env           []string
	log           string
	config        atomic.Pointer[string]
	process       atomic.Pointer[devstack.Process]
	starts        atomic.Int32
	// held keeps the supervisor from starting it.
	held sync.Mutex
	// shunnedUntil is when senders try it again after it did not answer, as a load balancer would.
	shunnedUntil atomic.Int64
}

func (s *stage) openReplicas(ctx context.Context, count int) (err error) {
	var pooler *launch.Pooler
	if s.PgBouncer {
		if pooler, err = launch.StartPooler(ctx, s.db.url(s.db.front.port), filepath.Join(s.Dir, "pgbouncer.log")); err != nil {
			return err
		}
		s.onClose(pooler.Stop)
	}
	config, err := release{Spool: s.Spool}.write(s.Dir)
	if err != nil {
		return err
	}
	supervising, stop := context.WithCancel(ctx)
	var supervisors sync.WaitGroup
	for i := range count {
		r, err := s.newReplica(ctx, fmt.Sprintf("replica-%d", i+1), pooler)
		if err != nil {
			stop()
			return err
		}
		r.config.Store(&config)
		s.replicas = append(s.replicas, r)
		supervisors.Go(func() { s.supervise(supervising, r) })
	}
	s.onClose(func() {
		stop()
		supervisors.Wait()
	})
	for _, r := range s.replicas {
		if err := s.awaitReady(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) newReplica(ctx context.Context, name string, pooler *launch.Pooler) (r *replica, err error) {
	r = &replica{name: name, log: filepath.Join(s.Dir, name+".log")}
	if err := launch.FreeAddresses(&r.listen, &r.admin); err != nil {
		return nil, err
	}
	settings := ""
	if pooler == nil {
		r.link, err = s.linkToPrimary(ctx)
	} else if r.link, err = newLink(ctx, pooler.Port); err == nil {
		s.onClose(r.link.close)
		settings = "&default_query_exec_mode=cache_describe"
	}
	if err != nil {
		return nil, err
	}
	r.env = append(os.Environ(), "DATABASE_URL="+s.db.url(r.link.port)+settings, "NATS_URL="+s.nats.URL,
		"SECRET="+secret, "TARGET="+s.target.url)
	return r, nil
}

func (s *stage) supervise(ctx context.Context, r *replica) {
	for more := true; more; more = sleep(ctx, 250*time.Millisecond) {
		r.held.Lock()
		cmd := exec.Command(s.Replica, "serve", "--config", *r.config.Load(), "--listen", r.listen, "--admin-listen", r.admin)
		cmd.Env = r.env
		process, err := launch.Start(cmd, r.log)
		if err == nil {
			r.process.Store(process)
			r.starts.Add(1)
		}
		r.held.Unlock()
		if err != nil {
			s.findings.add(Recovery, "%s cannot be started: %v", r.name, err)
			return
		}
		select {
		case <-process.Done():
		case <-ctx.Done():
			launch.Kill(process)
		}
	}
}

func (r *replica) signal(signal syscall.Signal) { r.process.Load().Signal(signal) }

func (s *stage) awaitReady(ctx context.Context, r *replica) error {
	return launch.Retry(ctx, func(ctx context.Context) error {
		answer, err := s.get(ctx, r.listen, "/readyz")
		if err == nil && answer.status != http.StatusOK {
			err = fmt.Errorf("%d %s", answer.status, answer.body)
		}
		if err != nil {
			return fmt.Errorf("%s is not ready (see %s): %w", r.name, r.log, err)
		}
		return nil
	})
}

// operate runs an operator's command with the latest configuration, and gives its output.
func (s *stage) operate(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, s.Replica, append(args, "--config", *s.replicas[0].config.Load())...)
	cmd.Env = append(os.Environ(), "DATABASE_URL="+s.db.url(s.db.front.port))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("onceward %s: %w: %s", args[0], err, &stderr)
	}
	return output, nil
}

// checkLogs finds the crashes that the supervisor hid.
func (s *stage) checkLogs() error {
	for _, r := range s.replicas {
		log, err := os.ReadFile(r.log)
		if err != nil {
			return err
		}
		for _, sign := range []string{"\npanic: ", "\nfatal error: ", "http: panic serving", "WARNING: DATA RACE"} {
			if at := bytes.Index(log, []byte(sign)); at >= 0 {
				s.findings.add(Recovery, "%s crashed by itself: %.2000s", r.name, log[at:])
			}
		}
	}
	return nil
}
