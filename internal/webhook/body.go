package webhook

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// chunkSize is how much is charged ahead of its arrival, and so the most that a bare
// Content-Length can make the door set aside.
const chunkSize = 16 << 10

var (
	errTooLarge = errors.New("the body is too large")
	errNoRoom   = errors.New("too many request bodies are in memory")
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// read returns all of a body, of which length is the declared size or -1. The bytes stay charged
// to the share until its release.
func (b *budget) read(s *share, from io.Reader, length, limit int64) (body []byte, err error) {
	switch {
	case length < 0 || length > chunkSize:
		body, err = b.readChunks(s, from, length, limit)
	case b.take(s, length, length):
		body = make([]byte, length)
		_, err = io.ReadFull(from, body)
	default:
		return nil, errNoRoom
	}
	if !b.arrived(s) {
		return nil, errNoRoom
	}
	return body, err
}

// readChunks reads into pooled chunks, so that an upload which is given up leaves no garbage,
// and one that ends is allocated once, at its size.
func (b *budget) readChunks(s *share, from io.Reader, length, limit int64) ([]byte, error) {
	pieces := make([][]byte, 0, 4)
	defer func() {
		for _, piece := range pieces {
			chunks.Put((*[chunkSize]byte)(piece[:chunkSize]))
		}
	}()
	for size := int64(0); size != length; {
		if !b.take(s, chunkSize, max(chunkSize, length-size)) {
			return nil, errNoRoom
		}
		chunk := chunks.Get().(*[chunkSize]byte)
		n, err := fill(from, chunk[:])
		pieces, size = append(pieces, chunk[:n]), size+int64(n)
		switch {
		case size > limit:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			length = size
		case err != nil:
			return nil, err
		}
	}
	return bytes.Join(pieces, nil), nil
}

// fill is like io.ReadFull, but keeps a clean end (io.EOF) apart from a body that was cut short.
func fill(from io.Reader, chunk []byte) (n int, err error) {
	for n < len(chunk) && err == nil {
		var more int
		more, err = from.Read(chunk[n:])
		n += more
	}
	return n, err
}

// inflate bounds a gzip body by the same limit and budget as a plain one.
func (b *budget) inflate(s *share, compressed []byte, limit int64) ([]byte, error) {
	from, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return b.read(s, from, -1, limit)
}

// contentEncoding reports whether a request says that it is gzip, and whether the door can read it.
func contentEncoding(header http.Header) (gzipped, known bool) {
	values := header["Content-Encoding"]
	if len(values) == 0 {
		return false, true
	}
	switch strings.ToLower(strings.Join(values, ",")) {
	case "gzip", "x-gzip":
		return true, true
	case "", "identity", "utf-8", "utf8": // Some senders put the charset here.
		return false, true
	}
	return false, false
}

var gzipMagic = []byte{0x1f, 0x8b}
