package idempotency

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/testbed"
)

// openStream sends a request with a key, and reads the first line of its response.
func (r *rig) openStream(ctx context.Context, key string) io.Reader {
	r.t.Helper()
	post, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.url+"/payments", nil)
	post.Header = http.Header{"Authorization": {"Bearer alice"}, keyHeader: {key}}
	response, err := client.RoundTrip(post)
	testbed.Must(r.t, err)
	r.t.Cleanup(func() { _ = response.Body.Close() })
	body := bufio.NewReader(response.Body)
	if line, err := body.ReadString('\n'); line != "one\n" {
		r.t.Fatalf("read %q, %v", line, err)
	}
	return body
}

func TestStreamIsSentAsItComesAndStoredAsItEnds(t *testing.T) {
	g := newGate()
	defer g.open()
	long := strings.Repeat("x", 200<<10)
	r := startGateway(t, "timeout: 2m, max_response: 100KiB", func(w http.ResponseWriter, q *http.Request) {
		_, _ = io.WriteString(w, "one\n")
		_ = http.NewResponseController(w).Flush()
		g.pass()
		switch q.Header.Get(keyHeader) {
		case "broken":
			panic(http.ErrAbortHandler)
		case "long":
			_, _ = io.WriteString(w, long)
		}
		_, _ = io.WriteString(w, "two\n")
	})
	r.exec("alter table onceward.requests add check (key <> 'unstored' or status is null)")
	streams := map[string]io.Reader{}
	for _, key := range []string{"whole", "broken", "long", "unstored"} {
		streams[key] = r.openStream(t.Context(), key)
	}
	ctx, hangUp := context.WithCancel(t.Context())
	r.openStream(ctx, "left")
	hangUp()
	r.expect(request{key: "whole"}, 409, "key-in-progress")
	g.open()

	for key, want := range map[string]string{"whole": "two\n", "long": long + "two\n"} {
		if rest, err := io.ReadAll(streams[key]); err != nil || string(rest) != want {
			t.Errorf("the stream %q went on with %d bytes, %v", key, len(rest), err)
		}
	}
	if got := r.expect(request{key: "whole"}, 200, "replay"); got.body != "one\ntwo\n" {
		t.Errorf("replayed %q", got.body)
	}
	for _, key := range []string{"broken", "unstored"} {
		if _, err := io.ReadAll(streams[key]); err == nil {
			t.Errorf("the stream %q ended as if it were whole and stored", key)
		}
	}
	r.expect(request{key: "broken"}, 409, "key-held")
	r.expect(request{key: "long"}, 409, "response-not-stored")
	r.await(request{key: "left"}, "replay")
	r.expectCalls(5)
}

// sized answers with 300 KiB, and announces that for an even key.
func sized(w http.ResponseWriter, q *http.Request) {
	if n, _ := strconv.Atoi(q.Header.Get(keyHeader)); n%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(300<<10))
	}
	_, _ = w.Write(make([]byte, 300<<10))
}

func TestLargeResponsesTakeTurnsInMemoryAndAreAllStored(t *testing.T) {
	r := startGateway(t, "timeout: 2m, max_response: 1MiB", sized)
	const room = 1 << 20
	memory := responseMemory{semaphore.NewWeighted(room), semaphore.NewWeighted(room + 1)}
	r.service.responses = memory
	var clients sync.WaitGroup
	for i := range 30 {
		clients.Go(func() {
			for _, kind := range []string{"first", "replay"} {
				if got := r.expect(request{key: strconv.Itoa(i)}, 200, kind); len(got.body) != 300<<10 {
					t.Errorf("the %s had %d bytes", kind, len(got.body))
				}
			}
		})
	}
	clients.Wait()
	testbed.Eventually(t, "the requests have ended", func() bool { return r.service.requests.Load() == 0 })
	testbed.Eventually(t, "the bodies are released", func() bool { return r.service.bodies.Used() == 0 })
	if !memory.stepwise.TryAcquire(room) || !memory.whole.TryAcquire(room+1) {
		t.Error("some memory was never given back")
	}
}

func TestResponseThatFindsNoMemoryStillReachesItsClient(t *testing.T) {
	r := startGateway(t, "timeout: 6s", sized)
	memory := r.service.responses
	if !memory.stepwise.TryAcquire(stepwiseBytes) || !memory.whole.TryAcquire(wholeBytes) {
		t.Fatal("the memory is not free")
	}
	var clients sync.WaitGroup
	for _, key := range []string{"0", "1"} {
		clients.Go(func() {
			if got := r.expect(request{key: key}, 200, "first"); len(got.body) != 300<<10 {
				t.Errorf("the client got %d bytes", len(got.body))
			}
			r.expect(request{key: key}, 409, "response-not-stored")
		})
	}
	clients.Wait()
	r.expectCalls(2)
}
