package idempotency

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/outbound"
)

// streamPause is how long a streamed response may stand still.
const streamPause = 5 * time.Minute

var errTimeout = errors.New("no answer within the timeout")

// dropUntrusted deletes from a client's header the names that are not the client's to set. It
// runs before anything reads the header, so that gateway and upstream see the same request.
func (rt *route) dropUntrusted(header http.Header) {
	dropHopByHop(header)
	for name := range header {
		// Many servers read an underscore as a dash.
		read := name
		if strings.Contains(name, "_") {
			read = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		}
		// Some frameworks route by the first two in place of the path.
		if read == "X-Original-Url" || read == "X-Rewrite-Url" || read == "Expect" ||
			(read != name && slices.Contains(overrideHeaders, read)) || (rt.authURL != nil && read == rt.userHeader) {
			delete(header, name)
		}
	}
}

// forwardedHeader is the client's header with what a proxy adds.
func forwardedHeader(x *exchange) http.Header {
	header := make(http.Header, len(x.r.Header)+6)
	maps.Copy(header, x.r.Header)
	if client, _, err := net.SplitHostPort(x.r.RemoteAddr); err == nil {
		header["X-Forwarded-For"] = []string{strings.Join(append(slices.Clip(header["X-Forwarded-For"]), client), ", ")}
	}
	scheme := "http"
	if x.r.TLS != nil {
		scheme = "https"
	}
	// The empty User-Agent keeps net/http from adding its own.
	for _, field := range [...][2]string{
		{"X-Forwarded-Host", x.r.Host}, {"X-Forwarded-Proto", scheme}, {event.RequestIDHeader, x.requestID}, {"User-Agent", ""},
	} {
		if header[field[0]] == nil {
			header[field[0]] = []string{field[1]}
		}
	}
	return header
}

// upstreamRequest is the client's request, without a body, addressed to the upstream.
func (rt *route) upstreamRequest(x *exchange) http.Request {
	from := x.r.URL
	to := &url.URL{Scheme: rt.upstream.Scheme, Host: rt.upstream.Host, RawQuery: from.RawQuery, ForceQuery: from.ForceQuery}
	to.Path, to.RawPath = from.Path, from.RawPath
	// Opaque keeps the bytes that net/http would escape, but two leading slashes would make it a host.
	if path := rawPath(x.r); path != to.EscapedPath() && !strings.HasPrefix(path, "//") {
		to.Opaque = path
	}
	header := forwardedHeader(x)
	if x.user != "" {
		header[rt.userHeader] = []string{x.user}
	}
	return http.Request{Method: x.r.Method, URL: to, Header: header}
}

// call is one request to an upstream, under a timeout.
type call struct {
	ctx     context.Context //nolint:containedctx // The call is the context's whole life.
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
	body    io.ReadCloser
}

func newCall(parent context.Context, timeout time.Duration) *call {
	c := &call{timeout: timeout}
	c.ctx, c.cancel = context.WithCancelCause(parent)
	c.timer = time.AfterFunc(timeout, func() { c.cancel(errTimeout) })
	return c
}

// head is a response without its body, which stays with the call.
type head struct {
	status int
	header http.Header
	length int64
}

func (c *call) send(transport *outbound.Transport, request *http.Request) (*head, error) {
	if c.timeout <= 0 {
		return nil, fmt.Errorf("%w: the lease ran out first", outbound.ErrUnreached)
	}
	response, err := transport.Send(c.ctx, request) //nolint:bodyclose // end closes it.
	if err != nil {
		return nil, c.explain(err)
	}
	c.body = response.Body
	if response.StatusCode < http.StatusOK {
		return nil, fmt.Errorf("the upstream answered %d, which is no final status", response.StatusCode)
	}
	dropHopByHop(response.Header)
	return &head{status: response.StatusCode, header: response.Header, length: response.ContentLength}, nil
}

// explain says what net/http's error means, for the operator who must settle the key.
func (c *call) explain(err error) error {
	switch {
	case errors.Is(context.Cause(c.ctx), errTimeout) && !errors.Is(err, errTimeout):
		return fmt.Errorf("%w: %w", errTimeout, err)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the connection closed with no answer: %w", err)
	}
	return err
}

// stream gives the rest of the response, which may take as long as it keeps moving.
func (c *call) stream() io.Reader {
	c.timer.Reset(streamPause)
	return c
}

func (c *call) Read(piece []byte) (int, error) {
	c.timer.Reset(streamPause)
	return c.body.Read(piece)
}

func (c *call) end() {
	c.timer.Stop()
	if c.body != nil {
		_ = c.body.Close()
	}
	c.cancel(nil)
}
