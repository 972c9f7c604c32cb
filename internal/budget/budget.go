// Package budget bounds the memory that the bodies of requests in progress hold together.
package budget

import (
	"container/list"
	"errors"
	"net/http"
	"sync"
	"time"
)

const (
	// SmallBody is the most that a share may hold and still draw on the reserve.
	SmallBody = 256 << 10
	// maxWait is how long a request waits for memory, and how long an upload may take over one
	// chunk while another request needs its memory.
	maxWait       = 500 * time.Millisecond
	retryInterval = 25 * time.Millisecond
)

// The reasons for which a body is refused.
var (
	ErrTooLarge  = errors.New("the body is too large")
	ErrExhausted = errors.New("too many bodies are in memory")
)

// Budget is made once for a process, so that it holds across reloads. When it runs short, stalled
// uploads are cut off: otherwise a few idle connections could keep every honest sender out.
type Budget struct {
	mu                    sync.Mutex
	shared, reserve, used int64
	// uploads has the shares that wait for their sender, the longest wait first.
	uploads list.List
}

// New returns a budget of shared bytes for all bodies, and a reserve on top for small ones.
func New(shared, reserve int64) *Budget { return &Budget{shared: shared, reserve: reserve} }

// Fit raises the budget, if need be, so that a body of this size fits both compressed and decoded.
func (b *Budget) Fit(largest int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shared = max(b.shared, 2*(largest+chunkSize))
}

// Used gives the bytes that are charged now.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Share is one request's part of a budget. It is not copied once it is used.
type Share struct {
	budget *Budget

	// These are under the budget's lock.
	charged int64
	upload  *list.Element
	evicted bool
}

// upload is a share's wait for its next chunk.
type upload struct {
	share  *Share
	client http.ResponseWriter
	since  time.Time
}

// Share returns an empty share, which the caller releases.
func (b *Budget) Share() Share { return Share{budget: b} }

// Charge takes n bytes until Release, and reports false if they were not free within half a second.
func (s *Share) Charge(n int64) bool { return s.take(n, n, nil) }

// Release gives back all that the share was charged.
func (s *Share) Release() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.stopWaiting()
	s.budget.used, s.charged = s.budget.used-s.charged, 0
}

// take charges n bytes that are about to be read from client, if that is set. expected is how many
// the request will still need, n included: there is no use in starting what cannot finish.
func (s *Share) take(n, expected int64, client http.ResponseWriter) bool {
	for waited := time.Duration(0); ; waited += retryInterval {
		if taken, final := s.tryTake(n, expected, client); final || waited > maxWait {
			return taken
		}
		time.Sleep(retryInterval)
	}
}

func (s *Share) tryTake(n, expected int64, client http.ResponseWriter) (taken, final bool) {
	b, now := s.budget, time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	s.stopWaiting()
	if s.evicted {
		return false, true
	}
	limit := b.shared
	if s.charged+expected <= SmallBody {
		limit += b.reserve
	}
	if short := b.used + expected - limit; short > 0 {
		b.evictStalled(short, now)
		return false, false
	}
	b.used, s.charged = b.used+n, s.charged+n
	if client != nil {
		s.upload = b.uploads.PushBack(upload{s, client, now})
	}
	return true, true
}

func (b *Budget) evictStalled(short int64, now time.Time) {
	for short > 0 && b.uploads.Len() > 0 {
		oldest, _ := b.uploads.Front().Value.(upload)
		if now.Sub(oldest.since) < maxWait {
			return
		}
		oldest.share.stopWaiting()
		oldest.share.evicted, short = true, short-oldest.share.charged
		// The request's handler is still running, since it leaves the list under this lock before it
		// returns. Should this fail, the server's own timeout ends the upload.
		_ = http.NewResponseController(oldest.client).SetReadDeadline(now)
	}
}

// arrived ends the wait for the sender, and reports false if the upload was cut off.
func (s *Share) arrived() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.stopWaiting()
	return !s.evicted
}

func (s *Share) stopWaiting() {
	if s.upload != nil {
		s.budget.uploads.Remove(s.upload)
		s.upload = nil
	}
}
