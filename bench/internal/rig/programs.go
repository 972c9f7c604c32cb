package rig

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Program is a package to build, from the benchmark's folder, or the absolute path of a binary.
type Program string

// The programs.
const (
	Onceward Program = "../cmd/onceward"
	Hosted   Program = "cmd/hosted"
	Peer     Program = "cmd/peer"
	broker   Program = "cmd/broker"
)

// Command prepares a run of a program, which is built the first time.
func (r *Rig) Command(ctx context.Context, program Program, args ...string) (*exec.Cmd, error) {
	if r.built[program] == "" {
		binary, err := build(ctx, program)
		if err != nil {
			return nil, err
		}
		r.built[program] = binary
	}
	return exec.CommandContext(ctx, r.built[program], args...), nil
}

// build works in the package's own folder, so that the product has its own module's versions.
// Binaries stay in bin/bench, which spares the next run linking them.
func build(ctx context.Context, program Program) (string, error) {
	if filepath.IsAbs(string(program)) {
		return string(program), nil
	}
	home, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/onceward/onceward/bench").Output()
	if err != nil {
		return "", fmt.Errorf("run the benchmark from the folder bench/ of a clone: %w", err)
	}
	dir := strings.TrimSpace(string(home))
	binary := filepath.Join(dir, "..", "bin", "bench", filepath.Base(string(program)))
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary, ".")
	cmd.Dir = filepath.Join(dir, string(program))
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", program, err, output)
	}
	return binary, nil
}
