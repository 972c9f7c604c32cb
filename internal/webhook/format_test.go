package webhook

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/event"
)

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
