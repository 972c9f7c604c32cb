package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Root is the folder of the module under test.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := moduleRoot()
	Must(t, err)
	return dir
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/onceward/onceward").Output()
	return strings.TrimSpace(string(out)), err
})

// Binary gives the path of onceward, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	return Build(t, "./cmd/onceward")
}

var builds sync.Map

// Build compiles a main package, named from the module's root, with the race detector if the test has it.
// The result stays in bin/, so that later runs link again only after a change.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	root := Root(t)
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(root, pkg) }))
	binary, err := once.(func() (string, error))()
	Must(t, err)
	return binary
}

func build(root, pkg string) (string, error) {
	args, flavour := []string{"build", "-buildvcs=false", "-ldflags=-w"}, "test"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, flavour = append(args, "-race"), "test-race"
	}
	binary := filepath.Join(root, "bin", flavour, pkg, path.Base(pkg))
	return binary, locked(binary, func() error {
		cmd := exec.Command("go", append(args, "-o", binary, pkg)...)
		cmd.Dir = root
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
		}
		return nil
	})
}

// locked keeps the test processes of different packages from making one file at once.
func locked(file string, work func() error) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	lock, err := os.Create(file + ".lock")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return work()
}

// Command is one run of a program.
type Command struct {
	// Program defaults to Binary.
	Program string
	// Dir defaults to an empty folder.
	Dir   string
	Env   []string
	Stdin string
}

// Result is what a command that has ended left behind.
type Result struct {
	Stdout string
	Stderr string
	Code   int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs onceward in an empty folder.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{}.Run(t, args...)
}

// Run waits for the command to end, with any exit code.
func (c Command) Run(t testing.TB, args ...string) Result {
	t.Helper()
	c = c.withDefaults(t)
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := c.prepare(ctx, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, &stdout, &stderr)
	}
	checkRaces(t, stderr.String())
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Output gives the standard output of a command that must succeed.
func (c Command) Output(t testing.TB, args ...string) string {
	t.Helper()
	result := c.Run(t, args...)
	if result.Code != 0 {
		t.Fatalf("%v: %s", args, result)
	}
	return result.Stdout
}

func (c Command) withDefaults(t testing.TB) Command {
	t.Helper()
	if c.Program == "" {
		c.Program = Binary(t)
	}
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	return c
}

func (c Command) prepare(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Program, args...)
	cmd.Dir = c.Dir
	// A developer's own settings must never lead a test to their database.
	cmd.Env = slices.Concat(os.Environ(), []string{"ONCEWARD_CONFIG=", "DATABASE_URL=", "NATS_URL=", "GORACE=atexit_sleep_ms=0"}, c.Env)
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	return cmd
}

func checkRaces(t testing.TB, output string) {
	t.Helper()
	if _, report, found := strings.Cut(output, "WARNING: DATA RACE"); found {
		t.Errorf("the binary has a data race:%.8000s", report)
	}
}
