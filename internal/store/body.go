package store

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// leastPacked is the smallest body that is worth compressing.
const leastPacked = 1 << 10

var packing = sync.Pool{New: func() any { return new([]byte) }}

// PackBody gives the stored form of an event's body: one Snappy block if that is shorter, and
// otherwise the body itself. Compressing here, unlike in Postgres, also shortens every copy on the way.
func PackBody(body []byte) []byte {
	if len(body) < leastPacked {
		return body
	}
	scratch, _ := packing.Get().(*[]byte)
	defer packing.Put(scratch)
	*scratch = slices.Grow((*scratch)[:0], s2.MaxEncodedLen(len(body)))
	if packed := s2.EncodeSnappy(*scratch, body); len(packed) < len(body) {
		return bytes.Clone(packed)
	}
	return body
}

// unpackBody undoes PackBody, given the size of the body.
func unpackBody(stored []byte, size int) ([]byte, error) {
	if len(stored) == size {
		return stored, nil
	}
	body, err := s2.Decode(nil, stored)
	if err == nil && len(body) != size {
		err = fmt.Errorf("it has %d bytes, not %d", len(body), size)
	}
	return body, err
}
