package dispatch

import (
	"sync"
	"time"
)

// class separates live events from replayed work, which yields to them.
type class int

const (
	live class = iota
	background
)

func classOf(inBackground bool) class {
	if inBackground {
		return background
	}
	return live
}

// queue remembers from what time on a handler may have due work. A claim starts there, so
// it never rereads the finished rows that an old snapshot keeps in the index.
type queue struct {
	signal chan struct{}

	mu    sync.Mutex
	since [2]time.Time // zero when the class is thought empty
}

func newQueue() *queue { return &queue{signal: make(chan struct{}, 1)} }

// wake notes that work may be due from a time on the database's clock.
func (q *queue) wake(c class, since time.Time) {
	q.mu.Lock()
	if q.since[c].IsZero() || since.Before(q.since[c]) {
		q.since[c] = since
	}
	q.mu.Unlock()
	q.notify()
}

// notify makes the handler's loop look again at what it may start.
func (q *queue) notify() {
	select {
	case q.signal <- struct{}{}:
	default:
	}
}

// pending reports whether a claim might find work.
func (q *queue) pending() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.since[live].IsZero() || !q.since[background].IsZero()
}

// take says where to claim next, and forgets it: the caller wakes the queue if more is left.
func (q *queue) take() (class, time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := classOf(q.since[live].IsZero())
	since := q.since[c]
	q.since[c] = time.Time{}
	return c, since
}
