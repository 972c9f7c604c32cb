// Package outbound sends HTTP requests that must not be repeated by accident.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// ErrUnreached is in the error of a request of which no byte was sent.
// After any other error the target may have acted.
var ErrUnreached = errors.New("target not reached")

// Transport never resends a request that may have arrived, follows no redirect and
// leaves encodings alone. Its errors do not contain the URL, which may hold a secret.
type Transport struct {
	inner *http.Transport
}

// NewTransport returns a transport that keeps up to conns idle connections to a host.
func NewTransport(conns int) *Transport {
	// HTTP/2's client resends after some stream errors that do not prove the request unseen.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &Transport{inner: &http.Transport{
		Protocols:           &protocols,
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: conns,
		// A request that meets the server's closing of an idle connection has an unknown
		// outcome. Common servers wait two seconds or more.
		IdleConnTimeout:        time.Second,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 256 << 10,
		WriteBufferSize:        16 << 10,
	}}
}

// Send sends the request under ctx. It respells the request's Idempotency-Key in lower case, in
// place: net/http resends any request that has the canonical spelling.
func (t *Transport) Send(ctx context.Context, request *http.Request) (*http.Response, error) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := request.Header[name]; ok {
			delete(request.Header, name)
			request.Header[strings.ToLower(name)] = values
		}
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http asks for a second connection only when it wrote nothing to the first.
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request = request.WithContext(ctx)
	switch request.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		// net/http resends these unless they have a body that it cannot rewind. It sends an empty one as none.
		if request.GetBody = nil; request.Body == nil || request.Body == http.NoBody {
			request.Body = io.NopCloser(strings.NewReader(""))
		}
	}
	response, err := t.inner.RoundTrip(request)
	// net/http gives this text only for a connection that it closed before any write.
	if err != nil && (!connected.Load() || err.Error() == "http: server closed idle connection") {
		return nil, fmt.Errorf("%w: %w", ErrUnreached, err)
	}
	return response, err
}

// CloseIdleConnections closes the connections that carry no request.
func (t *Transport) CloseIdleConnections() { t.inner.CloseIdleConnections() }

// RetryAfter reads a Retry-After header, in seconds or as a date, and reports whether it has one.
func RetryAfter(header http.Header) (time.Duration, bool) {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0), true
	}
	return 0, false
}
