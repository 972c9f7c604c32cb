package idempotency

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Decode undoes the gzip or deflate coding that a header names, and reports whether there was
// one. A broken stream shows as the reader's error.
func Decode(header http.Header, body io.Reader) (io.Reader, bool) {
	var plain io.Reader
	var err error
	switch codingOf(header) {
	case "gzip":
		plain, err = gzip.NewReader(body)
	case "deflate":
		plain, err = zlib.NewReader(body)
	default:
		return body, false
	}
	if err != nil {
		return failedReader{err}, true
	}
	return plain, true
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func codingOf(header http.Header) string {
	return normalCoding(strings.Join(header["Content-Encoding"], ","))
}

func normalCoding(name string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "x-")
}

// accepts reports whether a request asked for a coding. One that names none gets none.
func accepts(request http.Header, coding string) bool {
	anything := false
	for offer := range strings.SplitSeq(strings.Join(request["Accept-Encoding"], ","), ",") {
		name, params, _ := strings.Cut(offer, ";")
		wanted := true
		if _, weight, ok := strings.Cut(params, "="); ok {
			q, _ := strconv.ParseFloat(strings.TrimSpace(weight), 64)
			wanted = q > 0
		}
		switch normalCoding(name) {
		case coding:
			return wanted
		case "*":
			anything = wanted
		}
	}
	return anything
}

// askForStorable narrows a request's Accept-Encoding to what Decode can undo for a later copy.
func askForStorable(request http.Header) {
	switch {
	case request["Accept-Encoding"] == nil:
	case accepts(request, "gzip"):
		request["Accept-Encoding"] = []string{"gzip"}
	default:
		request["Accept-Encoding"] = []string{"identity"}
	}
}
