package store_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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

func TestNoJobIsLeftWaitingForAQuorum(t *testing.T) {
	var written atomic.Int64
	group := store.NewGroup(testbed.Store(t, testbed.Database(t)), store.Size{Items: 1024},
		func(_ context.Context, _ store.Pipeline, jobs []int) error {
			time.Sleep(time.Millisecond)
			written.Add(int64(len(jobs)))
			return nil
		})
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	var sent int64
	for _, callers := range []int{60, 1, 40, 3, 200, 17, 1} {
		var crowd sync.WaitGroup
		for caller := range callers {
			// They leave at different times, so the last have no quorum.
			jobs := 1 + caller%5
			sent += int64(jobs)
			crowd.Go(func() {
				for job := range jobs {
					if err := group.Do(ctx, job, store.Size{Items: 1}); err != nil {
						t.Errorf("one of %d callers: %v", callers, err)
					}
				}
			})
		}
		crowd.Wait()
	}
	if written.Load() != sent {
		t.Errorf("%d jobs were sent, and %d written", sent, written.Load())
	}
}
