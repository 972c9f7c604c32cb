package handler

import (
	"net/http"
	"strings"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/provider"
)

// Preview is what a handler would send or bind for one event, with secrets masked.
type Preview struct {
	// Kind is sql, http, publish or go.
	Kind       string           `json:"kind"`
	Method     string           `json:"method,omitempty"`
	URL        string           `json:"url,omitempty"`
	Subject    string           `json:"subject,omitempty"`
	Header     http.Header      `json:"headers,omitempty"`
	Body       string           `json:"body,omitempty"`
	Statements []BoundStatement `json:"statements,omitempty"`
}

// BoundStatement is a statement with the values of $1, $2 and so on.
type BoundStatement struct {
	SQL        string           `json:"sql"`
	Parameters []BoundParameter `json:"parameters"`
}

// BoundParameter has a nil value for NULL.
type BoundParameter struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
}

// Previewer takes a handler's own step from an event to its request, and goes no further. Its error
// is the one that would make the event a dead letter.
type Previewer func(Attempt) (Preview, error)

// NewPreviewer needs no connection, and no Go function.
func NewPreviewer(settings *config.Handler, source *config.Source) (Previewer, error) {
	switch {
	case len(settings.SQL) > 0:
		h, err := NewSQL(settings)
		return h.preview, err
	case settings.HTTP != nil:
		r, err := newRequests(settings.HTTP, source)
		return r.preview, err
	case settings.Publish != nil:
		p, err := NewPublish(settings, source, nil, nil)
		return p.preview, err
	}
	return func(attempt Attempt) (Preview, error) {
		shown := provider.Showable(attempt.Message)
		return Preview{Kind: "go", Subject: shown.Subject, Header: shown.Header, Body: string(shown.Body)}, nil
	}, nil
}

func (h *SQL) preview(attempt Attempt) (Preview, error) {
	preview, view, credentials := Preview{Kind: "sql"}, attempt.View(), storedCredentials(attempt.Message)
	for _, s := range h.statements {
		values, err := arguments(s.parameters, attempt.Event, view)
		if err != nil {
			return preview, err
		}
		bound := BoundStatement{SQL: strings.TrimSpace(s.SQL), Parameters: make([]BoundParameter, len(values))}
		for i, value := range values {
			bound.Parameters[i].Name = s.Names[i]
			if text, present := value.(string); present {
				bound.Parameters[i].Value = new(mask(text, len(text), credentials))
			}
		}
		preview.Statements = append(preview.Statements, bound)
	}
	return preview, nil
}

func (r *requests) preview(attempt Attempt) (Preview, error) {
	made, err := r.shape(attempt)
	if err != nil {
		return Preview{}, err
	}
	preview := r.secrets.show(made.Message, made.credentials)
	preview.Kind, preview.Method, preview.URL = "http", r.method, r.secrets.hide(made.url.String(), made.credentials)
	return preview, nil
}

func (p *Publish) preview(attempt Attempt) (Preview, error) {
	m, err := p.shape(attempt)
	if err != nil {
		return Preview{}, err
	}
	m.Header = http.Header(natsHeader(m.Header))
	preview := p.secrets.show(m, storedCredentials(attempt.Message))
	preview.Kind = "publish"
	return preview, nil
}

func (s *secrets) show(m event.Message, more []string) Preview {
	preview := Preview{Subject: s.hide(m.Subject, more), Header: http.Header{}, Body: s.hide(string(m.Body), more)}
	for name, values := range m.Header {
		for _, value := range values {
			preview.Header[name] = append(preview.Header[name], s.hide(value, more))
		}
	}
	return preview
}
