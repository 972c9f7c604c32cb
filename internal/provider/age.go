package provider

import (
	"strings"
	"time"

	"github.com/onceward/onceward/internal/event"
)

// HasTime reports whether the source says where an event's time is.
func (i *Identifier) HasTime() bool { return i.time != nil }

// TimeOf gives the time at which a stored event happened, or zero if it does not say.
func (i *Identifier) TimeOf(view *event.View) (time.Time, error) { return i.timeOf(view) }

// ParseTime reads the dates that senders write. It gives zero for any other text.
func ParseTime(text string) time.Time { return parseTime(text) }

// Stage orders events of one thing that have the same time: its creation, then any other, then
// its deletion. Senders end such a type in the verb, as in customer.created or orders/delete.
func Stage(eventType string) int {
	switch strings.ToLower(eventType[strings.LastIndexAny(eventType, "./:_-")+1:]) {
	case "create", "created":
		return 0
	case "delete", "deleted", "destroy", "destroyed":
		return 2
	}
	return 1
}
