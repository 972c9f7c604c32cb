package chaos

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/devstack"
)

// misbehaviour is a way in which the target fails.
type misbehaviour int32

const (
	behaves misbehaviour = iota
	// These three act first, and then fail to say so.
	hangs
	resets
	babbles
	// These two do not act.
	redirects
	unavailable
)

// target is the outside world: what handlers call, and the gateway's upstream. It remembers no
// key, so it acts on each call that it does not refuse.
type target struct {
	url      string
	mode     atomic.Int32
	findings *findings

	mu     sync.Mutex
	calls  map[effect]*calls
	bodies []content
}

// calls is what the target saw of one event and handler.
type calls struct {
	seen, acted int
	key         string
}

func (s *stage) openTarget(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", devstack.Address(0))
	if err != nil {
		return err
	}
	s.target = &target{url: "http://" + listener.Addr().String(), findings: &s.findings, calls: map[effect]*calls{}}
	server := &http.Server{Handler: s.target}
	go func() { _ = server.Serve(listener) }()
	s.onClose(func() { _ = server.Close() })
	return nil
}

func (t *target) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Method != http.MethodPost {
		// A probe, or a call that broke off, causes nothing.
		if misbehaviour(t.mode.Load()) == unavailable || err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	e := effect{handler: strings.TrimPrefix(r.URL.Path, "/"), event: r.Header.Get("Onceward-Event-Id")}
	key := r.Header.Get("Idempotency-Key")
	switch e.handler {
	case gatewayHandler:
		e.event = key
	case "elsewhere":
		t.findings.add(OutsideOnce, "a redirect was followed")
	}
	seen := t.see(e, key)
	mode, luck := misbehaviour(t.mode.Load()), crc32.ChecksumIEEE(fmt.Append(nil, e, seen))
	if mode != unavailable && luck%4 != 0 {
		mode = behaves
	}
	// A quick refusal and then a slow success make attempts of one event meet on different replicas.
	reluctant := crc32.ChecksumIEEE([]byte(e.event))%8 == 0
	switch {
	case mode == unavailable:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	case mode == redirects:
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	case reluctant && seen == 1:
		w.WriteHeader(http.StatusTooManyRequests)
	default:
		receipt := t.act(content{e, digest(body)})
		if reluctant && e.handler != gatewayHandler {
			sleep(r.Context(), 1500*time.Millisecond)
		}
		reply(w, r, mode, receipt)
	}
}

func reply(w http.ResponseWriter, r *http.Request, mode misbehaviour, receipt int) {
	switch mode {
	case hangs:
		<-r.Context().Done()
	case resets, babbles:
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		if tcp, ok := conn.(*net.TCPConn); ok && mode == resets {
			_ = tcp.SetLinger(0)
		} else {
			_, _ = io.WriteString(conn, "\x00\xff\x1b[2J not HTTP\r\n\r\n")
		}
		_ = conn.Close()
	default:
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "receipt %d", receipt)
	}
}

func (t *target) see(e effect, key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.calls[e]
	if c == nil {
		c = &calls{key: key}
		t.calls[e] = c
	} else if c.key != key {
		t.findings.add(OutsideOnce, "%s came with the Idempotency-Keys %q and %q", e, c.key, key)
	}
	c.seen++
	return c.seen
}

func (t *target) act(c content) (receipt int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls[c.effect].acted++
	t.bodies = append(t.bodies, c)
	return len(t.bodies)
}

// acts counts how often the target acted on each call.
func (t *target) acts() map[effect]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	acts := make(map[effect]int, len(t.calls))
	for e, c := range t.calls {
		acts[e] = c.acted
	}
	return acts
}

// contents lists the bodies that it acted on.
func (t *target) contents() []content {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.bodies)
}
