package catalog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/match"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/expression"
)

// Handler says which events an effect is for, and in what order.
type Handler struct {
	Registration

	Config *config.Handler
	Source *Source
	// After is the handler that this one waits for, or nil.
	After *Handler

	when    *expression.Condition
	orderBy *expression.Key
}

func compileHandler(settings *config.Handler) (*Handler, error) {
	h := &Handler{Config: settings}
	var err error
	if h.orderBy, err = expression.CompileKey(settings.OrderBy); err != nil {
		return nil, &config.FieldError{Field: "order_by", Err: err}
	}
	if settings.When != "" {
		if h.when, err = expression.CompileCondition(settings.When); err != nil {
			return nil, &config.FieldError{Field: "when", Err: err}
		}
	}
	return h, nil
}

// Route is the work that one event makes for one handler.
type Route struct {
	Handler *Handler
	// OrderKey is empty for unordered work.
	OrderKey string
	// Predecessor is the ID of the handler to wait for, or 0.
	Predecessor int32
	// Undecided is set when "when" or "order_by" failed. The work is queued all the same, and
	// they are tried again in its turn, so that its dead letter holds its place.
	Undecided bool
}

// Routes finds the handlers that match an event.
func (s *Source) Routes(eventType string, view *event.View) []Route {
	var routes []Route
	for _, h := range s.Handlers {
		route, matched := h.Route(eventType, view)
		if !matched {
			continue
		}
		if !slices.ContainsFunc(routes, func(earlier Route) bool { return earlier.Handler == h.After }) {
			route.Predecessor = 0
		}
		routes = append(routes, route)
	}
	return routes
}

// Route matches one handler, whether or not its predecessor matches.
func (h *Handler) Route(eventType string, view *event.View) (Route, bool) {
	types := h.Config.Types
	if len(types) > 0 && !slices.ContainsFunc(types, func(glob string) bool { return match.Match(eventType, glob) }) {
		return Route{}, false
	}
	wanted, err := h.when.Holds(view)
	if err == nil && !wanted {
		return Route{}, false
	}
	key, keyErr := h.orderKey(view)
	route := Route{Handler: h, OrderKey: key, Undecided: err != nil || keyErr != nil}
	if h.After != nil {
		route.Predecessor = h.After.ID
	}
	return route, true
}

// Wants evaluates the handler's "when". It also fails for a wanted event whose order cannot be read.
func (h *Handler) Wants(view *event.View) (bool, error) {
	wanted, err := h.when.Holds(view)
	if wanted {
		_, err = h.orderKey(view)
	}
	return wanted, err
}

// orderKey is empty for an event without the value, which is unordered.
func (h *Handler) orderKey(view *event.View) (string, error) {
	if h.orderBy == nil {
		return "", nil
	}
	key, err := h.orderBy.Of(view)
	if err != nil && !errors.Is(err, expression.ErrMissing) {
		return "", fmt.Errorf("order_by: %w", err)
	}
	return key, nil
}
