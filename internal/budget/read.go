package budget

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
)

// chunkSize is how much is charged ahead of its arrival, and so the most that a bare
// Content-Length can make a server set aside.
const chunkSize = 16 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// ReadRequest returns a request's body, which stays charged until Release. While the budget is
// short, an upload that stalls is cut off with ErrExhausted.
func (s *Share) ReadRequest(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	return s.read(r.Body, r.ContentLength, limit, w)
}

// Read is like ReadRequest for any other reader, and never cuts it off. length is the announced
// size, or -1.
func (s *Share) Read(from io.Reader, length, limit int64) ([]byte, error) {
	return s.read(from, length, limit, nil)
}

func (s *Share) read(from io.Reader, length, limit int64, client http.ResponseWriter) (body []byte, err error) {
	switch {
	case length > limit:
		return nil, ErrTooLarge
	case length < 0 || length > chunkSize:
		body, err = s.readChunks(from, length, limit, client)
	case s.take(length, length, client):
		body = make([]byte, length)
		_, err = io.ReadFull(from, body)
	default:
		return nil, ErrExhausted
	}
	if !s.arrived() {
		return nil, ErrExhausted
	}
	return body, err
}

// readChunks reads into pooled chunks, so that an upload which is given up leaves no garbage,
// and one that ends is allocated once, at its size.
func (s *Share) readChunks(from io.Reader, length, limit int64, client http.ResponseWriter) ([]byte, error) {
	pieces := make([][]byte, 0, 4)
	defer func() {
		for _, piece := range pieces {
			chunks.Put((*[chunkSize]byte)(piece[:chunkSize]))
		}
	}()
	for size := int64(0); size != length; {
		if !s.take(chunkSize, max(chunkSize, length-size), client) {
			return nil, ErrExhausted
		}
		chunk := chunks.Get().(*[chunkSize]byte)
		n, err := fill(from, chunk[:])
		pieces, size = append(pieces, chunk[:n]), size+int64(n)
		switch {
		case size > limit:
			return nil, ErrTooLarge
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
