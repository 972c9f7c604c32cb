// Package testbed gives tests real Postgres, real NATS and the built binary. Whatever it starts
// for a test ends with that test. A package that uses it has
//
//	func TestMain(m *testing.M) { testbed.Main(m) }
package testbed

import (
	"context"
	"os"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/testbed/launch"
)

// WaitLimit is how long a test waits for anything. It is long, since a busy machine is no fault.
const WaitLimit = launch.WaitLimit

var exit struct {
	sync.Mutex

	steps []func()
}

// Main runs a package's tests, and then stops the cluster that they shared.
func Main(m *testing.M) {
	code := m.Run()
	exit.Lock()
	for _, step := range exit.steps {
		step()
	}
	os.Exit(code)
}

func atExit(step func()) {
	exit.Lock()
	defer exit.Unlock()
	exit.steps = append(exit.steps, step)
}

// Eventually waits until done reports true, and fails the test after WaitLimit.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !await(done) {
		t.Fatalf("waited %s for %s", WaitLimit, what)
	}
}

func await(done func() bool) bool {
	return launch.Until(context.Background(), "", WaitLimit, func() (bool, error) { return done(), nil }) == nil
}

// NoLeaks fails the test if a goroutine that starts after this call outlives the test's cleanups.
// Call it first, in a test that runs beside no parallel one.
func NoLeaks(t testing.TB) {
	t.Helper()
	// The shared cluster is watched by goroutines that outlive every test.
	ignored := []goleak.Option{
		goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("github.com/onceward/onceward/internal/devstack.StartProcess.func1"),
	}
	t.Cleanup(func() {
		var leaks error
		if !await(func() bool { leaks = goleak.Find(ignored...); return leaks == nil }) {
			t.Error(leaks)
		}
	})
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
