package chaos

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/devstack"
)

// patience is how long the harness waits for what has no promised time.
const patience = 2 * time.Minute

// launch starts a program that appends its output to a file.
func launch(cmd *exec.Cmd, logFile string) (*devstack.Process, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	return devstack.StartProcess(cmd, syscall.SIGKILL)
}

func kill(process *devstack.Process) { process.End(syscall.SIGKILL, patience) }

// Build compiles one of this package's programs, "replica" or "broker", into dir.
func Build(ctx context.Context, dir, program string, flags ...string) (string, error) {
	binary := filepath.Join(dir, program)
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binary}, flags...)
	cmd := exec.CommandContext(ctx, "go", append(args, module+"/internal/chaos/"+program)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the %s: %w\n%s", program, err, output)
	}
	return binary, nil
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

// await tries until it succeeds, and gives the last error if patience runs out.
func await(ctx context.Context, try func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; {
		once, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := try(once)
		cancel()
		if err == nil || time.Now().After(deadline) || !sleep(ctx, 250*time.Millisecond) {
			return err
		}
	}
}
