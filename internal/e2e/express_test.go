package e2e_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

func TestTheExpressExampleSurvivesItsIncidents(t *testing.T) {
	t.Parallel()
	// It runs in a copy, so that its packages stay out of the repository.
	example, dir := os.DirFS(filepath.Join(testbed.Root(t), "examples", "express")), t.TempDir()
	names, err := fs.Glob(example, "*.*")
	testbed.Must(t, err)
	for _, name := range names {
		text, err := fs.ReadFile(example, name)
		testbed.Must(t, err)
		testbed.Must(t, os.WriteFile(filepath.Join(dir, name), text, 0o644))
		if name == "package-lock.json" && strings.Contains(string(text), `"resolved"`) {
			t.Error("the lock file names a registry: write it with the example's .npmrc")
		}
	}
	testbed.Command{Program: "npm", Dir: dir}.Output(t, "ci", "--ignore-scripts", "--prefer-offline")
	output := testbed.Command{Program: "node", Dir: dir, Env: []string{
		"ONCEWARD=" + testbed.Binary(t), "DATABASE_URL=" + testbed.Database(t), "STRIPE_SECRET=whsec_example",
	}}.Output(t, "incidents.js")
	if strings.Count(output, "after the commit") != 6 ||
		!strings.Contains(output, "54 payments, 54 credited, 0 twice, 0 dead letters") {
		t.Error(output)
	}
}
