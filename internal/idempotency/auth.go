package idempotency

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxAuthBody is how much of auth_url's body is read, so that its connection can be used again.
const maxAuthBody = 64 << 10

// authenticate asks auth_url about a request, and notes the user that it names. If auth_url refuses,
// the client gets that very response, and the exchange has its outcome.
func (rt *route) authenticate(x *exchange) *refusal {
	if rt.authURL == nil || isPreflight(x.r) {
		return nil
	}
	header := forwardedHeader(x)
	for name := range header {
		// These are about the client's resource, not auth_url's.
		if strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-") || name == "Range" {
			delete(header, name)
		}
	}
	for _, name := range overrideHeaders {
		delete(header, name)
	}
	uri := rawPath(x.r)
	if x.r.URL.RawQuery != "" {
		uri += "?" + x.r.URL.RawQuery
	}
	// nginx's names and Traefik's: either kind of service must not see a value that the client chose.
	for _, prefix := range []string{"X-Original-", "X-Forwarded-"} {
		header[prefix+"Uri"], header[prefix+"Method"] = []string{uri}, []string{x.r.Method}
	}

	call := newCall(x.r.Context(), rt.timeout)
	defer call.end()
	question := &http.Request{Method: http.MethodGet, URL: rt.authURL, Header: header}
	response, err := call.send(x.service.transport, question)
	if err != nil {
		return authFailed.because(fmt.Errorf("auth_url: %w", err))
	}
	if response.status == http.StatusUnauthorized || response.status == http.StatusForbidden {
		x.allowPage(response.header, true)
		x.cause = fmt.Errorf("auth_url answered %d", response.status)
		x.passOn(notAuthorized, response, call)
		return nil
	}
	_, _ = io.CopyN(io.Discard, call.body, maxAuthBody)
	if status := response.status; status >= http.StatusMultipleChoices {
		return authFailed.because(fmt.Errorf("auth_url answered %d, not 2xx, 401 or 403", status))
	}
	// Without a user the key would fall into another space, where a retry could run again.
	if x.user = response.header.Get(rt.userHeader); x.user == "" && !rt.anonymous && rt.covers(x.r) {
		return authFailed.because(fmt.Errorf("auth_url answered %d without %s: send the user's ID in it, or set user_header",
			response.status, rt.userHeader))
	}
	return nil
}
