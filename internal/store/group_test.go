package store_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

func TestCommitsGrowByDoubling(t *testing.T) {
	var mu sync.Mutex
	var sizes []int
	resume := make(chan struct{})
	group := store.NewGroup(testbed.Store(t, testbed.Database(t)), store.Size{Items: 1024},
		func(_ context.Context, _ store.Pipeline, jobs []int) error {
			<-resume
			mu.Lock()
			defer mu.Unlock()
			sizes = append(sizes, len(jobs))
			return nil
		})
	// A caller that has left still has its job queued, so this fills the queue without waiting.
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for job := range 2000 {
		_ = group.Do(gone, job, store.Size{Items: 1})
	}
	close(resume)
	testbed.Must(t, group.Do(t.Context(), 0, store.Size{Items: 1}))

	mu.Lock()
	defer mu.Unlock()
	largest := 32
	for _, size := range sizes {
		if size > 2*largest {
			t.Fatalf("commits of %v", sizes)
		}
		largest = max(largest, size)
	}
	if slices.Max(sizes) <= 64 {
		t.Errorf("commits never grew: %v", sizes)
	}
}
