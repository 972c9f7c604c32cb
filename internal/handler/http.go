package handler

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/outbound"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/telemetry"
)

const (
	maxAnswerBytes   = 64 << 10
	quotedAnswerSize = 300
)

// HTTP posts an event to a URL.
type HTTP struct {
	url        string
	header     http.Header
	retryOn    []int
	idempotent bool
	signer     *provider.ForwardSigner
	transport  *outbound.Transport
	telemetry  *telemetry.Telemetry
	// masker keeps our secrets out of the record when a target echoes them.
	masker *strings.Replacer
}

// NewHTTP checks a handler's http settings.
func NewHTTP(settings *config.Handler, tel *telemetry.Telemetry) (*HTTP, error) {
	target, err := url.Parse(string(settings.HTTP.URL))
	if err != nil {
		return nil, &config.FieldError{Field: "http", Err: errors.New("url must be like https://host/path")}
	}
	h := &HTTP{
		header: http.Header{"User-Agent": {"Onceward"}}, retryOn: settings.HTTP.RetryOn, idempotent: settings.Idempotent,
		transport: outbound.NewTransport(settings.Concurrency), telemetry: tel,
	}
	secrets := []string{string(settings.HTTP.Secret), target.RawQuery}
	if password, _ := target.User.Password(); target.User != nil {
		(&http.Request{Header: h.header}).SetBasicAuth(target.User.Username(), password)
		secrets = append(secrets, password, strings.TrimPrefix(h.header.Get("Authorization"), "Basic "))
		target.User = nil
	}
	h.url = target.String()
	for name, secret := range settings.HTTP.Headers {
		value := strings.TrimSpace(string(secret))
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, &config.FieldError{Field: "http", Err: fmt.Errorf("header %q has a character that HTTP does not allow, such as a line break", name)}
		}
		h.header.Set(name, value)
		secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
	}
	h.masker = newMasker(secrets)
	if settings.HTTP.Secret != "" {
		if h.signer, err = provider.NewForwardSigner(string(settings.HTTP.Secret)); err != nil {
			return nil, &config.FieldError{Field: "http", Err: err}
		}
	}
	return h, nil
}

func newMasker(secrets []string) *strings.Replacer {
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= 6 {
			pairs = append(pairs, secret, "[secret]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Repeatable implements Caller.
func (h *HTTP) Repeatable() bool { return h.idempotent }

// Call implements Caller.
func (h *HTTP) Call(ctx context.Context, attempt Attempt) Verdict {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(attempt.Body))
	if err != nil {
		return Verdict{Outcome: Failed, Detail: "the url cannot be used"}
	}
	h.label(ctx, request.Header, attempt)
	request.Host = h.header.Get("Host")
	response, err := h.transport.Send(ctx, request)
	switch {
	case errors.Is(err, outbound.ErrUnreached):
		return Verdict{Outcome: Retry, Health: Unavailable, Detail: err.Error()}
	case errors.Is(err, context.DeadlineExceeded):
		return h.doubt(Verdict{Health: Faulty, Detail: "no answer within the timeout"}, "")
	case err != nil:
		return h.doubt(Verdict{Health: Faulty, Detail: "no answer after sending: " + h.masker.Replace(withoutAddresses(err))}, "")
	}
	defer func() { _ = response.Body.Close() }()
	// The status decides. The body is read to free the connection, and to quote it.
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return h.judge(response, answer)
}

func (h *HTTP) label(ctx context.Context, header http.Header, attempt Attempt) {
	for name, values := range attempt.Header {
		// A binary CloudEvent keeps its attributes in headers.
		if (name == "Content-Type" || strings.HasPrefix(name, "Ce-")) && len(values) > 0 && httpguts.ValidHeaderFieldName(name) {
			header[name] = []string{event.Printable(values[0], 4096)}
		}
	}
	if header["Content-Type"] == nil {
		header.Set("Content-Type", contentTypeOf(attempt.View()))
	}
	maps.Copy(header, h.header)
	header[sourceHeader] = []string{attempt.Source}
	header[idHeader] = []string{attempt.ID}
	header[typeHeader] = []string{attempt.Type}
	header[attemptHeader] = []string{strconv.Itoa(attempt.Number)}
	header["Idempotency-Key"] = []string{attempt.IdempotencyKey}
	if h.signer != nil {
		h.signer.Sign(header, attempt.IdempotencyKey, time.Now(), attempt.Body)
	}
	h.telemetry.Inject(ctx, header)
}

// contentTypeOf labels a message that came without a type, as most JetStream messages do.
func contentTypeOf(view *event.View) string {
	if _, err := view.JSON(); err == nil && view.Form() == nil {
		return "application/json"
	}
	return "application/octet-stream"
}

func (h *HTTP) judge(response *http.Response, answer []byte) Verdict {
	status := response.StatusCode
	verdict := Verdict{Health: healthOf(status), Detail: "HTTP " + strconv.Itoa(status)}
	if status/100 == 2 {
		verdict.Outcome = Done
		return verdict
	}
	quoted := ""
	if text := strings.Join(strings.Fields(h.masker.Replace(string(answer))), " "); text != "" {
		quoted = `: "` + event.Printable(text, quotedAnswerSize) + `"`
	}
	wait, asked := outbound.RetryAfter(response.Header)
	verdict.Wait = wait
	switch {
	case status == http.StatusRequestTimeout, status == http.StatusTooEarly, status == http.StatusTooManyRequests,
		status == http.StatusServiceUnavailable && asked, slices.Contains(h.retryOn, status):
		verdict.Outcome = Retry
	case status/100 == 3:
		verdict.Outcome = Failed
		verdict.Detail += " (redirects are not followed: set url to the final address)"
	case status/100 == 4:
		verdict.Outcome = Failed
	default:
		verdict = h.doubt(verdict, fmt.Sprintf(", or retry_on: [%d] if this status means that it did nothing", status))
	}
	verdict.Detail += quoted
	return verdict
}

// doubt settles a call that may have had its effect.
func (h *HTTP) doubt(verdict Verdict, otherFix string) Verdict {
	if h.idempotent {
		verdict.Outcome, verdict.MayHaveActed = Retry, true
		return verdict
	}
	if otherFix == "" {
		otherFix = "; retry_on covers only statuses"
	}
	verdict.Outcome = InDoubt
	verdict.Detail += " (the target may have acted; to retry, set idempotent: true if it honours Idempotency-Key" + otherFix + ")"
	return verdict
}

func healthOf(status int) Health {
	switch {
	case status == http.StatusTooManyRequests, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return Unavailable
	case status >= http.StatusInternalServerError:
		return Faulty
	}
	return Answering
}

// withoutAddresses drops the port numbers that would put each error in a group of its own.
func withoutAddresses(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err.Error()
	}
	return err.Error()
}
