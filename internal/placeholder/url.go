package placeholder

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/expression"
)

// The punctuation that stays as it is in a value, and in the file's own path.
const (
	unreserved = "-._~"
	inPath     = unreserved + "!$&'()*+,;=:@[]%"
)

// URL has a fixed scheme, host and number of path segments.
type URL struct {
	whole expression.Template
	// origin has the scheme, user and host.
	origin   url.URL
	segments []expression.Template
	query    expression.Template
}

var errNotURL = errors.New("not an HTTP URL: write it whole, as in https://example.com/path")

// ParseURL reads a URL. Its errors never quote it, since it may hold a secret.
func ParseURL(text string) (*URL, error) {
	whole, err := expression.ParseTemplate(text)
	if err != nil {
		return nil, err
	}
	rest, fragment := cut(whole, "#")
	rest, query := cut(rest, "?")
	pieces := split(rest, "/")
	const originPieces = 3 // The scheme, nothing, and the host.
	origin := pieces[:min(len(pieces), originPieces)]
	if !isFixed(slices.Concat(origin...)) || !isFixed(fragment) {
		return nil, errors.New("a placeholder can stand only in the path or the query: write the scheme and host in full")
	}
	// A stand-in that is no hex digit shows a % that a value would complete.
	sample, err := url.Parse(literals(whole, "x"))
	if err != nil || sample.Hostname() == "" || sample.Scheme != "http" && sample.Scheme != "https" {
		return nil, errNotURL
	}
	u := &URL{
		whole: whole, segments: pieces[len(origin):], query: query,
		origin: url.URL{Scheme: sample.Scheme, User: sample.User, Host: sample.Host},
	}
	// With one byte that needs escaping left in a path, net/url would escape it anew and turn %2F into /.
	for _, segment := range u.segments {
		for i := range segment {
			segment[i].Literal = percentEncode(segment[i].Literal, inPath)
		}
	}
	return u, nil
}

// Selectors lists what the placeholders read.
func (u *URL) Selectors() event.Selectors { return u.whole.Selectors() }

// Literals gives the URL without its placeholders.
func (u *URL) Literals() *url.URL {
	var path strings.Builder
	for _, segment := range u.segments {
		path.WriteString("/" + literals(segment, ""))
	}
	return u.with(path.String(), literals(u.query, ""))
}

// Fixed gives as much of the URL as is the same for every event: the path up to the first segment with
// a placeholder, and the query unless it has one.
func (u *URL) Fixed() *url.URL {
	var path strings.Builder
	for _, segment := range u.segments {
		if path.WriteString("/"); !isFixed(segment) {
			break
		}
		path.WriteString(literals(segment, ""))
	}
	if !isFixed(u.query) {
		return u.with(path.String(), "")
	}
	return u.with(path.String(), literals(u.query, ""))
}

// Fill percent-encodes each value, and refuses one that would take a segment out of the path.
func (u *URL) Fill(view *event.View) (*url.URL, error) {
	escape := scalars(func(text string) string { return percentEncode(text, unreserved) })
	var path strings.Builder
	for _, segment := range u.segments {
		text, err := fill(segment, view, maxURL-path.Len(), escape)
		if err != nil {
			return nil, err
		}
		if !isFixed(segment) && !isSegment(text) {
			return nil, errors.New(`a path segment from the event is empty, or has "." or ".."`)
		}
		path.WriteString("/" + text)
	}
	query, err := fill(u.query, view, maxURL-path.Len(), escape)
	if err != nil {
		return nil, err
	}
	return u.with(path.String(), query), nil
}

// isSegment also looks behind %2F and %5C, which some proxies decode before they resolve a path.
func isSegment(escaped string) bool {
	text, _ := url.PathUnescape(escaped) // ParseURL has checked the literals.
	steps := strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '\\' })
	return len(steps) > 0 && !slices.ContainsFunc(steps, func(step string) bool {
		name, _, _ := strings.Cut(step, ";") // Java's servers drop what follows.
		return name == "." || name == ".."
	})
}

func (u *URL) with(escapedPath, query string) *url.URL {
	filled := u.origin
	filled.Path, _ = url.PathUnescape(escapedPath) // ParseURL has checked the literals.
	filled.RawPath, filled.RawQuery = escapedPath, query
	return &filled
}
