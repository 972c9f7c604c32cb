package idempotency

import (
	"net/http"
	"time"
)

// streamAfter is how long a response of unknown length may take before it counts as a stream.
const streamAfter = 100 * time.Millisecond

// relay sends a streamed response to its client while the exchange reads it. It writes from a
// goroutine of its own, so a client that is slow or gone cannot keep the response from being stored.
type relay struct {
	timer *time.Timer
	// latest has the body so far, if the relay has not yet sent all of it.
	latest chan []byte
	done   chan struct{}
}

func startRelay(w http.ResponseWriter, a *answer) *relay {
	r := &relay{latest: make(chan []byte, 1), done: make(chan struct{})}
	r.timer = time.AfterFunc(streamAfter, func() {
		defer close(r.done)
		a.copyHeader(w)
		w.WriteHeader(a.status)
		out, sent := clientStream{w: w, flush: true}, 0
		_, err := out.Write(nil)
		for body := range r.latest {
			if err == nil {
				_, err = out.Write(body[sent:])
			}
			sent = len(body)
		}
	})
	return r
}

// offer gives the relay the body so far, whose bytes must not change. It never waits.
func (r *relay) offer(body []byte) {
	select {
	case <-r.latest:
	default:
	}
	r.latest <- body
}

// end says that no more will be offered, and reports whether the client has begun to get the response.
// If it has, nothing else may write to it until done is closed.
func (r *relay) end() (began bool) {
	close(r.latest)
	return !r.timer.Stop()
}
