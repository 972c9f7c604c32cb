package config

import (
	"maps"
	"slices"

	"golang.org/x/net/http/httpguts"
)

// HTTP forwards an event.
type HTTP struct {
	URL     Secret            `yaml:"url"`
	Secret  Secret            `yaml:"secret"`
	Headers map[string]Secret `yaml:"headers"`
	RetryOn []int             `yaml:"retry_on"`
}

// Publish sends an event to JetStream.
type Publish struct {
	Subject string `yaml:"subject"`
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
