package app

import (
	"container/list"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/idempotency"
)

const (
	// maxConnections leaves room for webhooks, probes and refusals while the gateway is at its limit.
	maxConnections = idempotency.MaxRequests + 2048
	// minSilence is how long a client may send nothing before it can lose its connection to a newcomer.
	minSilence = time.Second
)

// connLimit makes room for a new connection by closing the one whose client has been silent longest
// while the server waited for it. Refusing the newcomer would let slow clients keep everyone else out.
// A connection whose request is being worked on is never closed.
type connLimit struct {
	limit int

	mu sync.Mutex
	// open has every connection, with its place in silent if it has one.
	open   map[net.Conn]*list.Element
	silent list.List
}

// silence is a connection on which the server waits for the client.
type silence struct {
	conn  net.Conn
	since time.Time
}

type connKey struct{}

// limitConnections wraps the server's Handler, and sets its ConnContext and ConnState.
func limitConnections(server *http.Server, limit int) {
	l, next := &connLimit{limit: limit, open: map[net.Conn]*list.Element{}}, server.Handler
	server.ConnState = l.track
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		conn, _ := r.Context().Value(connKey{}).(net.Conn)
		body, watched := &upload{ReadCloser: r.Body, limit: l, conn: conn}, *r
		watched.Body = body
		next.ServeHTTP(w, &watched)
		l.setSilent(conn, true) // net/http now waits for whatever is left of the body.
	})
}

// upload is a request's body, whose connection counts as silent while a read waits.
type upload struct {
	io.ReadCloser

	limit *connLimit
	conn  net.Conn
}

func (u *upload) Read(piece []byte) (int, error) {
	u.limit.setSilent(u.conn, true)
	defer u.limit.setSilent(u.conn, false)
	return u.ReadCloser.Read(piece)
}

func (l *connLimit) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		l.admit(conn)
	case http.StateActive, http.StateIdle:
		l.setSilent(conn, state == http.StateIdle)
	case http.StateClosed, http.StateHijacked:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.forget(conn)
	}
}

// admit runs in the server's accept loop, so while it waits further connections queue in the kernel.
func (l *connLimit) admit(conn net.Conn) {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		evicted, admitted := l.tryAdmit(conn)
		if evicted != nil {
			_ = evicted.Close()
		}
		if admitted {
			return
		}
		if time.Since(began) > 2*minSilence {
			_ = conn.Close() // Every other connection is at work, and nothing of this one was read.
			return
		}
	}
}

func (l *connLimit) tryAdmit(conn net.Conn) (evicted net.Conn, admitted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.limit {
		if l.silent.Len() == 0 {
			return nil, false
		}
		longest, _ := l.silent.Front().Value.(silence)
		if time.Since(longest.since) < minSilence {
			return nil, false
		}
		evicted = longest.conn
		l.forget(evicted)
	}
	l.open[conn] = l.silent.PushBack(silence{conn, time.Now()})
	return evicted, true
}

func (l *connLimit) setSilent(conn net.Conn, silent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	place, isOpen := l.open[conn]
	if place != nil {
		l.silent.Remove(place)
		l.open[conn] = nil
	}
	if isOpen && silent {
		l.open[conn] = l.silent.PushBack(silence{conn, time.Now()})
	}
}

func (l *connLimit) forget(conn net.Conn) {
	if place := l.open[conn]; place != nil {
		l.silent.Remove(place)
	}
	delete(l.open, conn)
}
