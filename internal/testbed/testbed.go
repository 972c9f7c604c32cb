// Package testbed gives tests real Postgres, real NATS and the built binary. Whatever it starts
// for a test ends with that test. A package that uses it has
//
//	func TestMain(m *testing.M) { testbed.Main(m) }
package testbed

import (
	"os"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for anything. It is long, since a busy machine is no fault.
const Patience = 90 * time.Second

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

// Eventually waits until done reports true, and fails the test after Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !await(done) {
		t.Fatalf("waited %s for %s", Patience, what)
	}
}

func await(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
