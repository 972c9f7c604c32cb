package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Mutant is a defect that the harness must catch. It exists only in a binary built with an overlay.
type Mutant struct {
	Name string
	// Breaks is the promise that a run with Faults must find broken.
	Breaks Promise
	Faults []string

	file, sound, defective string
}

// Mutants each remove one safeguard.
var Mutants = []Mutant{
	{
		Name: "reply-before-commit", Breaks: NothingLost, Faults: []string{"kill", "postgres-crash"},
		file: "internal/inbox/commit.go", sound: "return size.Items, in.group.Do(ctx, items[:size.Items], size)",
		defective: "go in.group.Do(context.Background(), items[:size.Items], size)\nreturn size.Items, nil",
	},
	{
		// The loss needs a kill while messages wait for Postgres, so its outages must be long.
		Name: "ack-before-commit", Breaks: NothingLost, Faults: []string{"kill", "postgres-silent"},
		file: "internal/broker/admit.go", sound: "err := p.admit(ctx, batch, t)", defective: "p.answer(batch, \"\")\nerr := p.admit(ctx, batch, t)",
	},
	{
		Name: "no-lease-check", Breaks: OutsideOnce, Faults: []string{"commit-cut"},
		file: "db/functions/dispatch.sql", sound: ".lease = tokens[i]", defective: ".lease is distinct from 0",
	},
	{
		Name: "no-dedup", Breaks: OneAdmission, Faults: []string{"kill"},
		file: "db/functions/admit.sql", sound: "select hashes[i], nullif(fingerprints[i], 0)", defective: "select gen_random_uuid(), nullif(fingerprints[i], 0)",
	},
}

// Build compiles the replica with the defect, into dir.
func (m Mutant) Build(ctx context.Context, dir string) (string, error) {
	original, mutated, err := m.mutate(ctx)
	if err != nil {
		return "", err
	}
	replacement, overlay := filepath.Join(dir, filepath.Base(m.file)), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(map[string]map[string]string{"Replace": {original: replacement}})
	err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(replacement, []byte(mutated), 0o600), os.WriteFile(overlay, index, 0o600))
	if err != nil {
		return "", err
	}
	return Build(ctx, dir, "replica", "-overlay", overlay)
}

func (m Mutant) mutate(ctx context.Context) (path, text string, err error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", "", fmt.Errorf("finding the module: %w", err)
	}
	path = filepath.Join(strings.TrimSpace(string(root)), m.file)
	source, err := os.ReadFile(path)
	if err == nil && !strings.Contains(string(source), m.sound) {
		err = fmt.Errorf("mutant %s: %s no longer has %q", m.Name, m.file, m.sound)
	}
	return path, strings.ReplaceAll(string(source), m.sound, m.defective), err
}
