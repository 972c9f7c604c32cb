package idempotency

import (
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config"
)

// overrideHeaders make many frameworks treat a request as one of another method.
var overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// covers reports whether the policy applies to a request: it needs a key, or changes something and has one.
func (p *policy) covers(r *http.Request) bool {
	return hasMethod(r, p.methods) || (len(r.Header[keyHeader]) > 0 && hasMethod(r, config.KeyedMethods))
}

// hasMethod reports whether an API could take a request for one of the methods.
func hasMethod(r *http.Request, methods []string) bool {
	listed := func(method string) bool { return slices.Contains(methods, strings.ToUpper(strings.TrimSpace(method))) }
	if listed(r.Method) {
		return true
	}
	for method := range strings.SplitSeq(overrides(r.Header), ",") {
		if listed(method) {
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
