package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/devstack"
)

// Process is a program that the benchmark started, with its log.
type Process struct {
	*devstack.Process

	log string
}

// StartProcess runs a program with its output going to the file at log.
func StartProcess(cmd *exec.Cmd, log string) (*Process, error) {
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	process, err := devstack.StartProcess(cmd, syscall.SIGKILL)
	return &Process{process, log}, err
}

// Stop asks the process to end, and kills it if it does not.
func (p *Process) Stop() { p.End(syscall.SIGTERM, 40*time.Second) }

// LogTail is the end of what the process wrote.
func (p *Process) LogTail() string {
	const length = 1500
	file, err := os.Open(p.log)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-length, io.SeekEnd) // A shorter file is read whole.
	tail, _ := io.ReadAll(file)
	return string(tail)
}

// Get fetches a URL whole. Anything but a 200 is an error.
func Get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300q", url, response.Status, body)
	}
	return body, err
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Until asks done every 25 ms, until it says yes, fails, or has said no for as long as limit.
func Until(ctx context.Context, what string, limit time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("waited %s for %s", limit, what))
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := Sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
	}
}
