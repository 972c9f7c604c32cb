package event

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// MaxBody is the most that any source's max_body may be.
const MaxBody = 64 << 20

// zstdWindow is the most memory that RFC 9659 lets a zstd content coding ask for.
const zstdWindow = 8 << 20

// ErrUnknownEncoding means a Content-Encoding that cannot be decoded.
var ErrUnknownEncoding = errors.New("the only values of Content-Encoding that are read are gzip, deflate and zstd")

// Compression names the Content-Encoding of a message, and is empty if it has none.
func Compression(header http.Header) (string, error) {
	switch name := strings.ToLower(strings.TrimSpace(strings.Join(header["Content-Encoding"], ","))); name {
	case "", "identity", "utf-8", "utf8": // Some senders put the charset here.
		return "", nil
	case "x-gzip":
		return "gzip", nil
	case "gzip", "deflate", "zstd":
		return name, nil
	}
	return "", ErrUnknownEncoding
}

// Decompress returns a message with the body that read takes from the decoder, and without its
// Content-Encoding. On an error it returns the message as it came, which it never changes.
func Decompress(m Message, read func(io.Reader) ([]byte, error)) (Message, error) {
	if m.Header["Content-Encoding"] == nil {
		return m, nil
	}
	name, err := Compression(m.Header)
	if err != nil {
		return m, err
	}
	plain := m
	decoder, err := newDecoder(name, m.Body)
	if decoder != nil {
		plain.Body, err = read(decoder)
		_ = decoder.Close() // It only repeats the error of a read.
	}
	if err != nil {
		return m, fmt.Errorf("cannot decode the body's %s: %w", name, err)
	}
	plain.Header = m.Header.Clone()
	delete(plain.Header, "Content-Encoding")
	delete(plain.Header, "Content-Length")
	return plain, nil
}

// newDecoder returns nil for a body that is not compressed: a proxy may decode one and leave its label on.
func newDecoder(name string, body []byte) (io.ReadCloser, error) {
	from := bytes.NewReader(body)
	switch {
	case name == "gzip" && bytes.HasPrefix(body, []byte("\x1f\x8b")):
		decoder, err := gzip.NewReader(from)
		if err != nil {
			return nil, err
		}
		return decoder, nil
	case name == "zstd" && bytes.HasPrefix(body, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case name != "deflate" || len(body) == 0 || checkJSON(string(body), new(members)) == nil:
		return nil, nil
	}
	if decoder, err := zlib.NewReader(from); err == nil {
		return decoder, nil
	}
	// Some senders leave out the zlib wrapper that "deflate" calls for.
	return flate.NewReader(bytes.NewReader(body)), nil
}

// Decompressed is Decompress for a body of at most limit bytes.
func Decompressed(m Message, limit int64) (Message, error) {
	return Decompress(m, func(decoder io.Reader) ([]byte, error) {
		body, err := io.ReadAll(io.LimitReader(decoder, limit+1))
		if int64(len(body)) > limit {
			return nil, fmt.Errorf("it is larger than max_body, %d bytes", limit)
		}
		return body, err
	})
}
