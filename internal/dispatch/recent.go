package dispatch

import (
	"sync"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/inbox"
)

const (
	maxRecentBytes = 24 << 20
	eventOverhead  = 2 << 10
)

// recentEvents hands just-admitted events to their handlers without a read from Postgres.
// When it is full it refuses new events rather than drop old ones, which are wanted first.
type recentEvents struct {
	mu     sync.Mutex
	events map[int64]recentEvent
	bytes  int
	age    int
}

type recentEvent struct {
	event *event.Event
	// wanted counts the deliveries that have not taken it yet.
	wanted int
	age    int
}

func weight(e *event.Event) int { return e.Footprint() + eventOverhead }

func (r *recentEvents) add(work []inbox.Work) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events == nil {
		r.events = map[int64]recentEvent{}
	}
	for _, w := range work {
		kept, ok := r.events[w.Event.Seq]
		if !ok {
			if r.bytes+weight(w.Event) > maxRecentBytes {
				continue
			}
			r.bytes += weight(w.Event)
		}
		r.events[w.Event.Seq] = recentEvent{event: w.Event, wanted: kept.wanted + 1, age: r.age}
	}
}

// fill gives deliveries their events, and lists the ones that it lacks. Work that an
// operator queued is always read afresh, since its event may have been erased meanwhile.
func (r *recentEvents) fill(deliveries []*delivery) (missing []int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range deliveries {
		kept, ok := r.events[d.Seq]
		if !ok || d.class == background {
			missing = append(missing, d.Seq)
			continue
		}
		d.event = kept.event
		if kept.wanted--; kept.wanted > 0 {
			r.events[d.Seq] = kept
		} else {
			r.drop(kept.event)
		}
	}
	return missing
}

// expire drops what was already here at the last call: another replica took it, or it must wait.
func (r *recentEvents) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kept := range r.events {
		if kept.age < r.age {
			r.drop(kept.event)
		}
	}
	r.age++
}

func (r *recentEvents) drop(e *event.Event) {
	delete(r.events, e.Seq)
	r.bytes -= weight(e)
}
