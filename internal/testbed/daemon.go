package testbed

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed/launch"
)

// Daemon is a command in the background. A test that fails shows the end of its output.
type Daemon struct {
	*devstack.Process

	t       testing.TB
	command Command
	args    []string
	log     string
}

// Start runs the command in the background until it is stopped or the test ends.
func (c Command) Start(t testing.TB, args ...string) *Daemon {
	t.Helper()
	d := c.daemon(t, args)
	d.Launch()
	return d
}

func (c Command) daemon(t testing.TB, args []string) *Daemon {
	t.Helper()
	d := &Daemon{t: t, command: c.withDefaults(t), args: args, log: filepath.Join(t.TempDir(), "log")}
	Must(t, os.WriteFile(d.log, nil, 0o600))
	t.Cleanup(func() {
		d.Kill()
		checkRaces(t, d.Logs())
		if t.Failed() {
			t.Logf("the output of %v ends:\n%s", args, launch.Tail(d.log))
		}
	})
	return d
}

// Launch starts the command again, and does not wait for it to be ready.
func (d *Daemon) Launch() {
	d.t.Helper()
	if d.Running() {
		d.t.Fatalf("%v is still running", d.args)
	}
	process, err := launch.Start(d.command.prepare(context.Background(), d.args), d.log)
	Must(d.t, err)
	d.Process = process
}

// Running reports whether the process has started and not ended.
func (d *Daemon) Running() bool {
	if d.Process == nil {
		return false
	}
	select {
	case <-d.Done():
		return false
	default:
		return true
	}
}

// Logs is everything that the command has written, over all its starts. A server flushes once a second.
func (d *Daemon) Logs() string {
	d.t.Helper()
	text, err := os.ReadFile(d.log)
	Must(d.t, err)
	return string(text)
}

// AwaitLog waits until the output holds a text.
func (d *Daemon) AwaitLog(text string) {
	d.t.Helper()
	d.await("the output "+text, func() bool { return strings.Contains(d.Logs(), text) })
}

// await gives up at once if the process ends.
func (d *Daemon) await(what string, done func() bool) {
	d.t.Helper()
	Eventually(d.t, what, func() bool {
		running := d.Running()
		ok := done()
		if !ok && !running {
			d.t.Fatalf("%v ended before %s", d.args, what)
		}
		return ok
	})
}

// Kill ends the process with SIGKILL.
func (d *Daemon) Kill() { launch.Kill(d.Process) }

// Stop ends the process with SIGTERM, and fails the test unless it exits with 0.
func (d *Daemon) Stop() {
	d.t.Helper()
	if d.End(syscall.SIGTERM, WaitLimit); d.ExitCode() != 0 {
		d.t.Fatalf("%v exited with %d on SIGTERM", d.args, d.ExitCode())
	}
}
