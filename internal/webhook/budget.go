package webhook

import (
	"net/http"
	"sync"
	"time"
)

const (
	// smallBody is the largest body that may draw on the reserve.
	smallBody = 256 << 10
	// sharedBytes is what all bodies together may hold. It is far below the memory that they
	// cost, since a body is copied several times on its way to Postgres.
	sharedBytes = 56 << 20
	// reservedBytes comes on top, for small bodies alone.
	reservedBytes = 24 << 20
	// patience is how long a request waits for room, and how long an upload may take over one
	// chunk while another request needs its room.
	patience  = 500 * time.Millisecond
	roomCheck = 25 * time.Millisecond
)

// budget bounds the bytes that request bodies hold. When it runs short, stalled uploads are cut
// off: otherwise a few idle connections could keep every honest sender out.
type budget struct {
	shared, reserve int64

	mu   sync.Mutex
	used int64
	// reading heads a ring of the shares that wait for their sender, the longest wait first.
	reading share
}

func newBudget(shared, reserve int64) *budget {
	b := &budget{shared: shared, reserve: reserve}
	b.reading.next, b.reading.previous = &b.reading, &b.reading
	return b
}

// share is one request's part of the budget. All its fields but writer are under the budget's lock.
type share struct {
	writer         http.ResponseWriter
	held           int64
	since          time.Time
	evicted        bool
	next, previous *share
}

// take charges n bytes that are about to be read, and reports false if no room came in time.
// expected is how many the request will still need, n included: it is not charged, but there is
// no use in starting what cannot finish.
func (b *budget) take(s *share, n, expected int64) bool {
	for waited := time.Duration(0); ; waited += roomCheck {
		if taken, final := b.tryTake(s, n, expected); final || waited > patience {
			return taken
		}
		time.Sleep(roomCheck)
	}
}

func (b *budget) tryTake(s *share, n, expected int64) (taken, final bool) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	s.unlink()
	if s.evicted {
		return false, true
	}
	limit := b.shared
	if s.held+expected <= smallBody {
		limit += b.reserve
	}
	if short := b.used + expected - limit; short > 0 {
		b.evictStalled(short, now)
		return false, false
	}
	b.used, s.held, s.since = b.used+n, s.held+n, now
	s.previous, s.next = b.reading.previous, &b.reading
	s.previous.next, s.next.previous = s, s
	return true, true
}

func (b *budget) evictStalled(short int64, now time.Time) {
	for s := b.reading.next; short > 0 && s != &b.reading && now.Sub(s.since) >= patience; s = b.reading.next {
		s.unlink()
		s.evicted, short = true, short-s.held
		// The share's handler is still running, since it unlinks under this lock before it returns.
		_ = http.NewResponseController(s.writer).SetReadDeadline(now) // Failing that, the server's own timeout ends it.
	}
}

// arrived ends the wait for the sender, and reports false if the upload was cut off.
func (b *budget) arrived(s *share) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.unlink()
	return !s.evicted
}

func (b *budget) release(s *share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.unlink()
	b.used, s.held = b.used-s.held, 0
}

func (s *share) unlink() {
	if s.next != nil {
		s.previous.next, s.next.previous = s.next, s.previous
		s.next, s.previous = nil, nil
	}
}
