package idempotency

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"mime"
	"net/http"
	"strings"

	"github.com/onceward/onceward/internal/event"
)

// overrideHeaders make many frameworks treat a request as one of another method.
var overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// needsKey reports whether an API could take a request for a POST or a PATCH.
func needsKey(r *http.Request) bool {
	changes := func(method string) bool {
		method = strings.TrimSpace(method)
		return strings.EqualFold(method, http.MethodPost) || strings.EqualFold(method, http.MethodPatch)
	}
	if changes(r.Method) {
		return true
	}
	for method := range strings.SplitSeq(overrides(r.Header), ",") {
		if changes(method) {
			return true
		}
	}
	return false
}

func overrides(header http.Header) string {
	var methods []string
	for _, name := range overrideHeaders {
		methods = append(methods, header[name]...)
	}
	return strings.Join(methods, ",")
}

// viewOf reads a body without its compression, whose bytes can differ between two copies. A body
// that cannot be decoded within the limit is taken as it came.
func viewOf(header http.Header, body []byte, limit int64, grow func(bytes int64) bool) (*event.View, error) {
	if plain, ok := Decode(header, bytes.NewReader(body)); ok {
		decoded, err := readUpTo(plain, -1, limit, grow)
		if errors.Is(err, errOverBudget) {
			return nil, err
		}
		if err == nil && int64(len(decoded)) <= limit {
			body = decoded
		}
	}
	return event.NewView(event.Message{Header: header, Body: body}), nil
}

// fingerprint digests a request's method, URL and body.
// Stored records depend on the result, so it must never change.
func fingerprint(r *http.Request, view *event.View) event.Key {
	body := bodyDigest(view)
	return event.NewKey(strings.ToUpper(r.Method), strings.ToUpper(overrides(r.Header)), rawPath(r), r.URL.RawQuery, string(body[:]))
}

func bodyDigest(view *event.View) [sha256.Size]byte {
	const multipart = "multipart/"
	contentType := view.Header.Get("Content-Type")
	if len(contentType) < len(multipart) || !strings.EqualFold(contentType[:len(multipart)], multipart) {
		return view.Fingerprint(nil)
	}
	// A client picks a new boundary each time it builds the same form.
	_, params, _ := mime.ParseMediaType(contentType)
	parts := sha256.New()
	for part := range bytes.SplitSeq(view.Body, []byte("--"+params["boundary"])) {
		digest := sha256.Sum256(part)
		parts.Write(digest[:])
	}
	return [sha256.Size]byte(parts.Sum(nil))
}

// callerOf digests the credentials of a request, and reports whether it has any.
// Stored records depend on the result, so it must never change.
func callerOf(header http.Header, names []string) (event.Key, bool) {
	parts := append(make([]string, 0, 8), "headers")
	for _, name := range names {
		for _, value := range header[name] {
			if value != "" {
				parts = append(parts, name, value)
			}
		}
	}
	return event.NewKey(parts...), len(parts) > 1
}

// CallerTag is the part of a caller's hash that logs and lists show: enough to tell two apart.
func CallerTag(caller event.Key) string { return caller.String()[:8] }

// rawPath gives the path as the client wrote it, which URL.EscapedPath does not always do.
func rawPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}
