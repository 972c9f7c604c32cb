package config

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

func (v *validator) source(at key, s *Source) {
	if s.Provider == "" && s.JetStream == nil {
		v.addf(at, "has no door: add `provider:` to take webhooks, `jetstream:` to read a stream, or both")
	}
	checkRename(v, at, s.Was, v.cfg.Sources, func(other *Source) string { return other.Was })
	v.httpURL(at.sub("public_url"), s.PublicURL)
	within(v, at.sub("max_body"), s.MaxBody, 1, maxBody)
	if s.Tolerance != nil {
		within(v, at.sub("tolerance"), *s.Tolerance, 0, maxRetention)
	}
	v.retention(at.sub("retention"), s.Retention)
	if s.JetStream != nil {
		v.jetStream(at.sub("jetstream"), s.JetStream)
	}
}

func (v *validator) jetStream(at key, j *JetStream) {
	v.needsNATS(at)
	v.required(at.sub("stream"), j.Stream, "stream: EVENTS")
	v.natsName(at.sub("stream"), j.Stream)
	v.natsName(at.sub("durable"), j.Durable)
	if j.Subject != "" {
		v.subject(at.sub("subject"), j.Subject, true)
	}
	if _, err := time.Parse(time.RFC3339, j.Start); err != nil && j.Start != "all" && j.Start != "new" {
		v.addf(at.sub("start"), "%q is not known: write all, new, or a time such as 2026-01-31T12:00:00Z", j.Start)
	}
	for name, other := range v.cfg.Sources {
		if o := other.JetStream; name < at[1] && o != nil && j.Durable != "" && o.Durable == j.Durable && o.Stream == j.Stream {
			v.addf(at.sub("durable"), "the source %q reads through the same consumer, so each would miss events: choose another name", name)
		}
	}
}

// checkRename keeps an old name from having two owners.
func checkRename[T any](v *validator, at key, was string, members map[string]T, wasOf func(T) string) {
	if was == "" {
		return
	}
	v.name(at.sub("was"), was)
	if _, ok := members[was]; ok {
		v.addf(at.sub("was"), "%q is still in %s: `was` names one that is gone", was, at[0])
	}
	for name, other := range members {
		if name < at[1] && wasOf(other) == was {
			v.addf(at.sub("was"), "%q also says that it was %q: only one can be", name, was)
		}
	}
}

func (v *validator) handler(at key, h *Handler) {
	v.required(at.sub("source"), h.Source, "source: NAME")
	if h.Source != "" && v.cfg.Sources[h.Source] == nil {
		v.addf(at.sub("source"), "no source is named %q: %s", h.Source, Suggest(h.Source, slices.Collect(maps.Keys(v.cfg.Sources))))
	}
	checkRename(v, at, h.Was, v.cfg.Handlers, func(other *Handler) string { return other.Was })
	if h.Types != nil && (len(h.Types) == 0 || slices.Contains(h.Types, "")) {
		v.addf(at.sub("types"), "is empty, or has an empty item: name types, or leave the key out to take all")
	}
	if slices.ContainsFunc(h.Types, func(glob string) bool { return strings.Contains(glob, ",") }) {
		v.addf(at.sub("types"), "a list needs brackets, as in [a.b, c.d]; to match a comma in a type, write ?")
	}
	v.effect(at, h)
	v.after(at.sub("after"), h)
	within(v, at.sub("timeout"), h.Timeout, minDuration, maxTimeout)
	within(v, at.sub("concurrency"), h.Concurrency, 1, maxConcurrency)
	within(v, at.sub("rate"), h.Rate, 0, maxRate)
	within(v, at.sub("retry", "attempts"), h.Retry.Attempts, 1, maxAttempts)
	within(v, at.sub("retry", "first"), h.Retry.First, minDuration, maxBackoff)
	if v.cfg.Has(at.sub("retry", "max")...) {
		within(v, at.sub("retry", "max"), h.Retry.Max, h.Retry.First, maxBackoff)
	}
}

func (v *validator) effect(at key, h *Handler) {
	kinds := map[string]bool{"sql": len(h.SQL) > 0, "http": h.HTTP != nil, "go": h.Go != nil, "publish": h.Publish != nil}
	maps.DeleteFunc(kinds, func(_ string, set bool) bool { return !set })
	switch {
	case len(kinds) == 0:
		v.addf(at, "does nothing: add one of sql, http, publish and go")
	case len(kinds) > 1:
		v.addf(at, "has %s: give each a handler of its own, with `after` if one must follow the other",
			strings.Join(slices.Sorted(maps.Keys(kinds)), " and "))
	case len(h.Params) > 0 && !kinds["sql"]:
		v.addf(at.sub("params"), "only an sql handler takes params")
	case h.HTTP != nil:
		v.http(at.sub("http"), h.HTTP)
	case h.Publish != nil:
		v.needsNATS(at.sub("publish"))
		v.subject(at.sub("publish", "subject"), h.Publish.Subject, false)
	}
}

func (v *validator) http(at key, h *HTTP) {
	v.required(at.sub("url"), string(h.URL), "url: https://example.com/events")
	v.httpURL(at.sub("url"), string(h.URL))
	for _, name := range slices.Sorted(maps.Keys(h.Headers)) {
		v.headerName(at.sub("headers", printable(name)), name)
		if !httpguts.ValidHeaderFieldValue(string(h.Headers[name])) {
			v.addf(at.sub("headers", printable(name)), "a header cannot hold line breaks or control characters")
		}
	}
	for _, status := range h.RetryOn {
		within(v, at.sub("retry_on"), status, 300, 599)
	}
}

func (v *validator) after(at key, h *Handler) {
	if h.After == "" {
		return
	}
	first := v.cfg.Handlers[h.After]
	if first == nil {
		v.addf(at, "no handler is named %q: %s", h.After, Suggest(h.After, slices.Collect(maps.Keys(v.cfg.Handlers))))
		return
	}
	if first.Source != h.Source {
		v.addf(at, "%q handles the source %q, not %q: `after` joins handlers of one source", h.After, first.Source, h.Source)
	}
	chain := []string{h.Name}
	for next := first; next != nil && len(chain) <= len(v.cfg.Handlers); next = v.cfg.Handlers[next.After] {
		if chain = append(chain, next.Name); next == h {
			v.addf(at, "%s would wait for ever: remove one `after`", strings.Join(chain, " after "))
			return
		}
	}
}

func (v *validator) api(at key, a *API) {
	v.apiPath(at.sub("path"), a)
	v.required(at.sub("upstream"), string(a.Upstream), "upstream: http://127.0.0.1:3000")
	v.httpURL(at.sub("upstream"), string(a.Upstream))
	v.httpURL(at.sub("auth_url"), string(a.AuthURL))
	within(v, at.sub("ttl"), a.TTL, minDuration, maxRetention)
	within(v, at.sub("timeout"), a.Timeout, minDuration, maxTimeout)
	within(v, at.sub("max_body"), a.MaxBody, 1, maxBody)
	within(v, at.sub("max_response"), a.MaxResponse, 1, maxBody)
	if a.MismatchStatus != 409 && a.MismatchStatus != 422 {
		v.addf(at.sub("mismatch_status"), "needs 409 or 422")
	}
	v.headerName(at.sub("user_header"), a.UserHeader)
	for _, name := range a.Caller {
		v.headerName(at.sub("caller"), name)
	}
}

func (v *validator) apiPath(at key, a *API) {
	switch {
	case a.Path == "":
		v.required(at, a.Path, "path: /payments")
	case a.Path[0] != '/', path.Clean(a.Path) != a.Path, strings.ContainsAny(a.Path, "?#*{}% "), printable(a.Path) != a.Path:
		v.addf(at, "%q is not a plain path: write one such as /payments, which covers all below it", a.Path)
	case a.Path == "/healthz", a.Path == "/readyz", strings.HasPrefix(a.Path+"/", "/webhooks/"):
		v.addf(at, "%s is Onceward's own: choose another path", a.Path)
	}
	for name, other := range v.cfg.APIs {
		if name < a.Name && other.Path == a.Path && a.Path != "" {
			v.addf(at, "the API %q has the same path", name)
		}
	}
}
