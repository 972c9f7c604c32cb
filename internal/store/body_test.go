package store

import (
	"strings"
	"testing"
)

func TestStoredBodiesStayReadable(t *testing.T) {
	// A Snappy block: the length, the literal "ab", and a copy of 38 bytes from two bytes back.
	block := []byte("\x28\x04ab\x96\x02\x00")
	if body, err := unpackBody(block, 40); err != nil || string(body) != strings.Repeat("ab", 20) {
		t.Errorf("got %q, %v", body, err)
	}
	if body, err := unpackBody(block, len(block)); err != nil || string(body) != string(block) {
		t.Errorf("a body that only looks packed became %q, %v", body, err)
	}
	if _, err := unpackBody(block, 41); err == nil {
		t.Error("a body of the wrong size was taken")
	}
}
