package idempotency

import (
	"fmt"
	"net/http"

	"github.com/onceward/onceward/internal/budget"
)

// maxRecorded is the largest response that a handler may write.
const maxRecorded = 64 << 20

// recorder keeps a handler's response until its transaction has committed. It can neither be
// flushed nor hijacked, since either would let bytes out first.
type recorder struct {
	header http.Header
	share  *budget.Share
	answer answer
	err    error
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid status %d", status))
	}
	if w.answer.status != 0 || status < http.StatusOK {
		return
	}
	// Canonical names, so that no spelling of Set-Cookie is stored.
	w.answer.status, w.answer.header = status, make(http.Header, len(w.header))
	for name, values := range w.header {
		name = http.CanonicalHeaderKey(name)
		w.answer.header[name] = append(w.answer.header[name], values...)
	}
}

func (w *recorder) Write(piece []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if len(w.answer.body)+len(piece) > maxRecorded {
		w.err = fmt.Errorf("the response is larger than the %d bytes that can wait for the commit", maxRecorded)
	}
	if w.err == nil && len(w.answer.body)+len(piece) > freeBytes && !w.share.Charge(int64(len(piece))) {
		w.err = budget.ErrExhausted
	}
	if w.err != nil {
		return 0, w.err
	}
	w.answer.body = append(w.answer.body, piece...)
	return len(piece), nil
}

func (w *recorder) result() (*answer, error) {
	w.WriteHeader(http.StatusOK)
	a := &w.answer
	if _, set := a.header["Content-Type"]; !set && len(a.body) > 0 && codingOf(a.header) == "" {
		a.header.Set("Content-Type", http.DetectContentType(a.body))
	}
	return a, w.err
}
