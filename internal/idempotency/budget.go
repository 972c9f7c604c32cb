package idempotency

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
)

const (
	// MaxRequests is how many requests a replica works on at once.
	MaxRequests = 8192
	// Bodies share bodyBudget bytes beyond the first freeBytes of each, so that large ones
	// cannot crowd out small ones.
	bodyBudget = 256 << 20
	freeBytes  = 32 << 10
)

var errOverBudget = errors.New("too many large bodies are in memory")

// budget bounds the memory of the requests in progress.
type budget struct {
	exchanges atomic.Int64
	bytes     atomic.Int64
}

// charge takes bytes from the budget, unless that overdraws it. A request that is alone always
// succeeds, so max_body can be set above the budget.
func (b *budget) charge(account *int64, bytes int64) bool {
	*account += bytes
	total := b.bytes.Add(bytes)
	return total <= bodyBudget || total == *account
}

// readUpTo reads until the end, or until it has more than limit bytes. Memory grows as bytes
// arrive, whatever length was announced, and grow may refuse each step past freeBytes.
func readUpTo(r io.Reader, announced, limit int64, grow func(bytes int64) bool) ([]byte, error) {
	if announced < 0 {
		announced = 1 << 10
	}
	body := make([]byte, 0, min(announced, limit, freeBytes)+1)
	for {
		n, err := r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil || int64(len(body)) > limit:
			return body, err
		case len(body) == cap(body):
			more := min(int64(len(body)), limit+1-int64(len(body)))
			if int64(len(body))+more > freeBytes && !grow(more) {
				return body, errOverBudget
			}
			body = slices.Grow(body, int(more))
		}
	}
}
