package catalog

import (
	"strings"
	"time"

	"github.com/onceward/onceward/internal/event"
)

// Screening is what once_by, latest_by, version, debounce and delay make of one event, in words for people.
type Screening struct {
	OnceBy   string `json:"once_by,omitempty"`
	LatestBy string `json:"latest_by,omitempty"`
	Version  string `json:"version,omitempty"`
	Debounce string `json:"debounce,omitempty"`
	Delay    string `json:"delay,omitempty"`
}

// ScreeningOf fails where ValuesOf does, which would make the event a dead letter.
func (h *Handler) ScreeningOf(e *event.Event) (s Screening, err error) {
	values, err := h.ValuesOf(e)
	if err != nil {
		return s, err
	}
	// ValuesOf has read both keys without an error.
	if h.onceBy != nil {
		s.OnceBy, _ = h.onceBy.Of(e.View())
	}
	if len(h.Config.LatestBy) > 0 {
		s.LatestBy, _ = h.orderBy.Of(e.View())
		var parts []string
		for _, part := range values.Version[:max(1, len(h.version))] {
			_, value, _ := strings.Cut(part, ":")
			parts = append(parts, value)
		}
		s.Version = strings.Join(parts, ", ")
	}
	if h.Config.Debounce > 0 {
		s.Debounce = time.Duration(h.Config.Debounce).String()
	}
	if h.Config.Delay > 0 {
		s.Delay = time.Duration(h.Config.Delay).String()
	}
	return s, nil
}

// LeftOutBy names the setting by which the handler does not take an event: types or when.
func (h *Handler) LeftOutBy(e *event.Event) string {
	if !h.NamesType(e.Type) {
		return "types"
	}
	return "when"
}
