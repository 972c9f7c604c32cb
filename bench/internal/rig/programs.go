package rig

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/onceward/onceward/internal/testbed/launch"
)

// Program is a package to build, from the root of the checkout, or the absolute path of a binary.
type Program string

// The programs.
const (
	Onceward Program = "cmd/onceward"
	Hosted   Program = "bench/cmd/hosted"
	Peer     Program = "bench/cmd/peer"
)

// Command prepares a run of a program, which is built the first time.
func (r *Rig) Command(ctx context.Context, program Program, args ...string) (*exec.Cmd, error) {
	if filepath.IsAbs(string(program)) {
		return exec.CommandContext(ctx, string(program), args...), nil
	}
	if r.built[program] == "" {
		binary, err := launch.Program{Package: string(program)}.Build(ctx)
		if err != nil {
			return nil, err
		}
		r.built[program] = binary
	}
	return exec.CommandContext(ctx, r.built[program], args...), nil
}
