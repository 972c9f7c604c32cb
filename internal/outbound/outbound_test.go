package outbound_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/outbound"
)

func send(t *testing.T, transport *outbound.Transport, method, url, body string, header http.Header) (int, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if header != nil {
		request.Header = header.Clone()
	}
	response, err := transport.Send(t.Context(), request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func TestARequestThatArrivedIsNeverResent(t *testing.T) {
	headers := []http.Header{nil, {"Idempotency-Key": {"k"}}, {"X-Idempotency-Key": {"k"}}}
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "GET", "HEAD", "OPTIONS"} {
		for i := range 2 * len(headers) {
			body, header := strings.Repeat("x", i%2), headers[i/2]
			t.Run(fmt.Sprint(method, header, len(body)), func(t *testing.T) {
				var arrived atomic.Int32
				server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					if r.URL.Path != "/break" {
						return
					}
					arrived.Add(1)
					got, _ := io.ReadAll(r.Body)
					if string(got) != body || len(r.TransferEncoding) > 0 ||
						(r.Header.Get("Idempotency-Key")+r.Header.Get("X-Idempotency-Key") == "k") != (header != nil) {
						t.Errorf("arrived with body %q, encoding %v and headers %v", got, r.TransferEncoding, r.Header)
					}
					panic(http.ErrAbortHandler)
				}))
				defer server.Close()
				transport := outbound.NewTransport(1)
				// net/http resends only what broke on a connection that it had used before.
				if _, err := send(t, transport, "POST", server.URL, "", nil); err != nil {
					t.Fatal(err)
				}
				_, err := send(t, transport, method, server.URL+"/break", body, header)
				if err == nil || errors.Is(err, outbound.ErrUnreached) || arrived.Load() != 1 {
					t.Errorf("it arrived %d times, and the error is %v", arrived.Load(), err)
				}
			})
		}
	}
}

func TestARequestThatNeverLeftIsUnreached(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	for _, url := range []string{closed.URL, untrusted.URL} {
		_, err := send(t, outbound.NewTransport(1), "POST", url+"/hunter2", "x", nil)
		if !errors.Is(err, outbound.ErrUnreached) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/next", http.StatusTemporaryRedirect))
	defer server.Close()
	status, err := send(t, outbound.NewTransport(1), "PUT", server.URL, "x", nil)
	if status != http.StatusTemporaryRedirect {
		t.Errorf("status %d, error %v", status, err)
	}
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]string{
		" 120 ": "2m0s true", "0": "0s true", "": "0s false", "-1": "0s false", "soon": "0s false",
		"Mon, 02 Jan 2006 15:04:05 GMT":                             "0s true",
		time.Now().Add(3 * time.Hour).UTC().Format(http.TimeFormat): "3h0m0s true",
	} {
		wait, asked := outbound.RetryAfter(http.Header{"Retry-After": {value}})
		if got := fmt.Sprint(wait.Round(time.Minute), asked); got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}
