package config

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/expression"
	"github.com/onceward/onceward/internal/placeholder"
)

// HTTP forwards an event.
type HTTP struct {
	// Method is empty for POST.
	Method  string              `yaml:"method"`
	URL     Template            `yaml:"url"`
	Headers map[string]Template `yaml:"headers"`
	JSON    JSON                `yaml:"json"`
	// As is AsProvider or empty.
	As        string `yaml:"as"`
	Secret    Secret `yaml:"secret"`
	SignedURL Secret `yaml:"signed_url"`
	Receipts  bool   `yaml:"receipts"`
	RetryOn   []int  `yaml:"retry_on"`
	FinalOn   []int  `yaml:"final_on"`
	// Variables has what the templates took from ${...}, any of which may be a secret.
	Variables Secrets `yaml:"-"`
}

// AsProvider makes a forward look like a delivery by the source's provider.
const AsProvider = "provider"

// Publish sends an event to JetStream.
type Publish struct {
	Subject Template `yaml:"subject"`
	JSON    JSON     `yaml:"json"`
	// Variables is as in HTTP.
	Variables Secrets `yaml:"-"`
}

func (h *Handler) deriveTarget(variables Secrets) {
	if h.HTTP != nil {
		h.HTTP.Method, h.HTTP.As = strings.ToUpper(h.HTTP.Method), strings.ToLower(h.HTTP.As)
		h.HTTP.Variables = variables
	}
	if h.Publish != nil {
		h.Publish.Variables = variables
	}
}

// Placeholders lists the selectors in a handler's templates, leaving out a template that cannot be read.
func (h *Handler) Placeholders() (selectors event.Selectors) {
	var templates []Template
	var document JSON
	if h.HTTP != nil {
		templates, document = append(slices.Sorted(maps.Values(h.HTTP.Headers)), h.HTTP.URL), h.HTTP.JSON
	} else if h.Publish != nil {
		templates, document = []Template{h.Publish.Subject}, h.Publish.JSON
	}
	for _, text := range templates {
		parsed, _ := expression.ParseTemplate(string(text))
		selectors = append(selectors, parsed.Selectors()...)
	}
	if parsed, err := placeholder.ParseJSON(string(document)); err == nil {
		selectors = append(selectors, parsed.Selectors()...)
	}
	return selectors
}

func (v *validator) http(at key, h *HTTP) {
	v.oneOf(at.sub("method"), cmp.Or(h.Method, http.MethodPost),
		http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet)
	v.required(at.sub("url"), string(h.URL), "url: https://example.com/events")
	if _, err := placeholder.ParseURL(string(h.URL)); err != nil && h.URL != "" {
		v.addf(at.sub("url"), "%w", err)
	}
	v.httpHeaders(at.sub("headers"), h)
	if h.As != "" {
		v.oneOf(at.sub("as"), h.As, AsProvider)
	}
	switch {
	case h.Method == http.MethodGet && h.JSON != "":
		v.addf(at.sub("json"), "a GET has no body: put the values into the url's query")
	case h.As != "" && (h.JSON != "" || h.Method == http.MethodGet || h.Method == http.MethodDelete):
		v.addf(at.sub("as"), "it sends the provider's own body: remove it, or else json and method")
	case h.As == "" && h.SignedURL != "":
		v.addf(at.sub("signed_url"), "only `as: provider` signs a URL: remove it")
	}
	v.httpURL(at.sub("signed_url"), string(h.SignedURL))
	for _, status := range h.RetryOn {
		within(v, at.sub("retry_on"), status, 300, 599)
	}
	for _, status := range h.FinalOn {
		if within(v, at.sub("final_on"), status, 300, 599); slices.Contains(h.RetryOn, status) {
			v.addf(at.sub("final_on"), "%d is also in retry_on: keep it in one", status)
		}
	}
}

func (v *validator) httpHeaders(at key, h *HTTP) {
	for _, name := range slices.Sorted(maps.Keys(h.Headers)) {
		at := at.sub(printable(name))
		v.headerName(at, name)
		value, err := placeholder.ParseHeader(name, string(h.Headers[name]))
		if err != nil {
			v.addf(at, "%w", err)
		} else if _, fixed := value.Fixed(); !fixed && h.Receipts && strings.EqualFold(name, "Idempotency-Key") {
			v.addf(at, "receipts go by Onceward's own key: remove this header")
		}
	}
}

func (v *validator) publish(at key, p *Publish) {
	v.needsNATS(at)
	if subject, err := placeholder.ParseSubject(string(p.Subject)); err != nil {
		v.addf(at.sub("subject"), "%w", err)
	} else if !v.cfg.Unset(at.sub("subject")...) {
		v.subject(at.sub("subject"), subject.Sample(), false)
	}
}
