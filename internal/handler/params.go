package handler

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

// parameter gives a string, or nil for NULL. Postgres reads a string as whatever type the
// parameter has where it stands.
type parameter func(e *event.Event, view *event.View) any

var builtinParameters = map[string]parameter{
	"id":          func(e *event.Event, _ *event.View) any { return e.ID },
	"source":      func(e *event.Event, _ *event.View) any { return e.Source },
	"type":        func(e *event.Event, _ *event.View) any { return e.Type },
	"received_at": func(e *event.Event, _ *event.View) any { return e.ReceivedAt.UTC().Format(time.RFC3339Nano) },
	"payload":     func(_ *event.Event, view *event.View) any { return view.Payload() },
}

func selected(selector event.Selector) parameter {
	return func(_ *event.Event, view *event.View) any {
		if text, ok := selector.Text(view); ok {
			return text
		}
		return nil
	}
}

// parametersOf gives every @name that a handler's statements may use, in lower case.
func parametersOf(settings *config.Handler) (map[string]parameter, error) {
	known := maps.Clone(builtinParameters)
	for name, text := range settings.Params {
		selector, err := event.ParseSelector(text)
		if known[strings.ToLower(name)] != nil {
			err = fmt.Errorf("@%s already has a meaning: choose another name", name)
		}
		if err != nil {
			return nil, &config.FieldError{Field: "params", Err: err}
		}
		known[strings.ToLower(name)] = selected(selector)
	}
	return known, nil
}
