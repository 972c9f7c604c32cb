package idempotency

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// answer is an API's response.
type answer struct {
	status int
	header http.Header
	body   []byte
	// rest follows body in a response that is too large to wait for.
	rest io.Reader
}

// storedBody is nil, which the table keeps as null, only for a body that is past the limit.
func (a *answer) storedBody(limit int64) []byte {
	switch {
	case a.rest != nil || int64(len(a.body)) > limit:
		return nil
	case a.body == nil:
		return []byte{}
	}
	return a.body
}

func (a *answer) copyHeader(w http.ResponseWriter) {
	header := w.Header()
	for name, values := range a.header {
		if name == "Set-Cookie" || name == "Vary" {
			values = slices.Concat(header[name], values) // Outer middleware may have added its own.
		}
		header[name] = values
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // Or net/http would guess one.
	}
}

// needsDecoding reports whether the answer has a coding that the client did not ask for.
func (a *answer) needsDecoding(r *http.Request) bool {
	coding := codingOf(a.header)
	return coding != "" && !accepts(r.Header, coding)
}

// send writes the answer in a coding that the client asked for. After an error the response is
// cut short, and the connection must not be used again.
func (a *answer) send(w http.ResponseWriter, r *http.Request) error {
	a.copyHeader(w)
	header := w.Header()
	decode := a.needsDecoding(r) && (len(a.body) > 0 || a.rest != nil)
	if !decode && a.rest == nil {
		header["Content-Length"] = []string{strconv.Itoa(len(a.body))}
		w.WriteHeader(a.status)
		_, _ = clientStream{w: w}.Write(a.body) // A client that has left can ask again.
		return nil
	}
	var body io.Reader = bytes.NewReader(a.body)
	if a.rest != nil {
		body = io.MultiReader(body, a.rest)
	}
	if decode {
		if body, decode = Decode(a.header, body); decode {
			for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Digest", "Repr-Digest", "Content-Md5"} {
				delete(header, name)
			}
		}
	}
	w.WriteHeader(a.status)
	_, err := io.Copy(clientStream{w: w, flush: a.rest != nil}, body)
	return err
}

// clientStream gives up on a client that has stopped reading, which would otherwise keep its
// share of the budget for ever.
type clientStream struct {
	w     http.ResponseWriter
	flush bool
}

func (c clientStream) Write(piece []byte) (int, error) {
	extendWriteDeadline(c.w)
	n, err := c.w.Write(piece)
	if c.flush {
		_ = http.NewResponseController(c.w).Flush() // The next write reports a client that has left.
	}
	return n, err
}

// extendWriteDeadline replaces the server's own deadline, which may have passed during a long call.
func extendWriteDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(streamPause)) // A wrapped writer may have none.
}

// dropHopByHop deletes the headers that concern one connection. Upgrade is among them: what
// passes through a tunnel could not be checked for keys.
func dropHopByHop(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{
		"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		delete(header, name)
	}
}
