package webhook

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/event"
)

func (b *budget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

func TestReadGivesTheBodyOrARefusal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := func(name string) int {
			return max(0, rapid.IntRange(0, 3).Draw(t, name)*chunkSize+rapid.IntRange(-1, 1).Draw(t, name+" offset"))
		}
		sent, limit := bytes.Repeat([]byte("0123456"), chunkSize)[:near("size")], int64(near("limit"))
		length := int64(len(sent))
		if length > limit || rapid.Bool().Draw(t, "chunked") {
			length = -1
		}
		b, s := newBudget(1<<20, 0), &share{}
		body, err := b.read(s, iotest.HalfReader(bytes.NewReader(sent)), length, limit)
		if int64(len(sent)) > limit != errors.Is(err, errTooLarge) || err == nil && (!bytes.Equal(body, sent) || b.inUse() < int64(len(sent))) {
			t.Fatalf("read %d of %d bytes, charged %d: %v", len(body), len(sent), b.inUse(), err)
		}
		if b.release(s); b.inUse() != 0 {
			t.Fatalf("%d bytes are still charged", b.inUse())
		}
	})
}

func TestBodyThatIsCutShortIsAnError(t *testing.T) {
	for _, length := range []int64{-1, 100, 3 * chunkSize} {
		cut := io.MultiReader(strings.NewReader("begun"), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := newBudget(1<<20, 0).read(&share{}, cut, length, 1<<20); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("with length %d: %v", length, err)
		}
	}
}

func TestReserveIsForSmallBodies(t *testing.T) {
	b, first := newBudget(2*smallBody, smallBody), &share{}
	read := func(s *share, size int64) error {
		_, err := b.read(s, bytes.NewReader(make([]byte, size)), size, size)
		return err
	}
	if err := read(first, 2*smallBody); err != nil {
		t.Fatal(err)
	}
	if err := read(&share{}, smallBody+1); !errors.Is(err, errNoRoom) {
		t.Errorf("a second large body: %v", err)
	}
	if err := read(&share{}, smallBody); err != nil {
		t.Errorf("a small body: %v", err)
	}
	if err := read(&share{}, 1); !errors.Is(err, errNoRoom) {
		t.Errorf("a body past the reserve: %v", err)
	}
}

func TestStalledUploadsGiveWay(t *testing.T) {
	const stalled = 4
	b := newBudget(stalled*chunkSize, 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := &share{writer: w}
		defer b.release(s)
		if _, err := b.read(s, r.Body, r.ContentLength, 1<<20); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	for range stalled {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\nbegun", chunkSize)
	}
	await := func(what string, done func() bool) {
		for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("still waiting until " + what)
			}
		}
	}
	await("the budget is full", func() bool { return b.inUse() == stalled*chunkSize })
	await("an honest request gets through", func() bool {
		response, err := http.Post(server.URL, "", strings.NewReader("{}"))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func TestSpoolFormatRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := event.Message{Header: http.Header{}, Body: []byte(rapid.StringMatching(`[\n:a\x00]{0,8}`).Draw(t, "body"))}
		if rapid.Bool().Draw(t, "has a header") {
			sent.Header["X-Id"] = []string{rapid.StringMatching(`[a: ]{0,4}`).Draw(t, "value")}
		}
		sent.Body = bytes.Repeat(sent.Body, rapid.SampledFrom([]int{1, 2000}).Draw(t, "repeats"))
		packed, err := pack(sent, 2*headerRoom)
		if err != nil || len(packed.Data) > headerRoom {
			t.Fatalf("packing: %v", err)
		}
		got := unpack(event.Message{Header: http.Header(packed.Header), Body: packed.Data}, 1<<20)
		if !bytes.Equal(got.Body, sent.Body) || fmt.Sprint(got.Header) != fmt.Sprint(sent.Header) {
			t.Fatalf("got %v %q", got.Header, got.Body)
		}
	})
}

func TestRefusalLogsAreThrottledByCause(t *testing.T) {
	refusals, logged := throttle{kinds: map[[2]string]*throttled{}}, 0
	for range 1000 {
		if _, due := refusals.allow("stripe", "bad_signature"); due {
			logged++
		}
	}
	if _, due := refusals.allow("stripe", "stale_timestamp"); !due || logged == 0 || logged > 100 {
		t.Errorf("%d of 1000 were logged; another cause is due: %v", logged, due)
	}
}
