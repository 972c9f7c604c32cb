package devstack

import (
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestAPortIsFreeWhileProgramsStart(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 4 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				_ = exec.CommandContext(t.Context(), "true").Run()
			}
		})
	}
	for range 200 {
		port, err := FreePort()
		if err != nil {
			t.Fatal(err)
		}
		listener, err := net.Listen("tcp", Address(port))
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}
