package operate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const (
	// recently is how long a rejection stays worth a look.
	recently = 15 * time.Minute
	// lateAfter is the age from which a backlog is worth a look.
	lateAfter = 5 * time.Minute
)

// Attention is one thing that needs a person.
type Attention struct {
	// Kind is no_replica, consumer, orphaned, breaker, dead, held, held_keys, rejected, paused or backlog.
	Kind    string `json:"kind"`
	Source  string `json:"source,omitempty"`
	Handler string `json:"handler,omitempty"`
	API     string `json:"api,omitempty"`
	Message string `json:"message"`
	// Next is a command to run, or a fix.
	Next string `json:"next,omitempty"`
}

var byUrgency = []string{"no_replica", "consumer", "orphaned", "breaker", "dead", "held", "held_keys", "rejected", "paused", "backlog"}

// Plural gives a count with its noun, as in "1,200 dead letters".
func Plural(count int64, noun string) string {
	return humanize.Comma(count) + " " + english.PluralWord(int(min(count, 2)), noun, "")
}

func (s *Status) attention() []Attention {
	all := []Attention{}
	serving := len(s.Replicas) > 0
	if !serving {
		all = append(all, Attention{Kind: "no_replica", Message: "No server is running, so nothing is admitted or handled", Next: "onceward serve"})
	}
	for _, source := range s.Sources {
		all = append(all, source.attention(s.At, serving)...)
	}
	for _, handler := range s.Handlers {
		all = append(all, handler.attention(s.At, serving)...)
	}
	for _, api := range slices.Sorted(maps.Keys(s.HeldKeys)) {
		all = append(all, Attention{
			Kind: "held_keys", API: api, Next: "onceward keys list --state held --api " + api,
			Message: fmt.Sprintf("%s has %s with an unknown outcome", api, Plural(s.HeldKeys[api], "Idempotency-Key")),
		})
	}
	slices.SortStableFunc(all, func(a, b Attention) int { return slices.Index(byUrgency, a.Kind) - slices.Index(byUrgency, b.Kind) })
	return all
}

func (s SourceStatus) attention(now time.Time, serving bool) (all []Attention) {
	add := func(kind, message, next string) {
		all = append(all, Attention{Kind: kind, Source: s.Name, Message: s.Name + " " + message, Next: next})
	}
	switch c := s.Consumer; {
	case c == nil || !serving:
	case c.Stale:
		add("consumer", "has no replica reading its stream", "see the servers' logs")
	case c.Problem != "":
		add("consumer", "cannot read its stream: "+c.Problem, "")
	}
	if s.Dead > 0 {
		add("held", "has "+Plural(s.Dead, "event")+" held at admission", "onceward dead list --source "+s.Name)
	}
	for _, r := range s.Rejections {
		if now.Sub(r.LastAt) < recently {
			add("rejected", fmt.Sprintf("last rejected a request %s: %s", humanize.RelTime(r.LastAt, now.Add(time.Second), "ago", ""), r.Cause),
				"if the sender is yours, compare its settings with the source's")
		}
	}
	return all
}

func (h HandlerStatus) attention(now time.Time, serving bool) (all []Attention) {
	add := func(kind, message, next string) {
		all = append(all, Attention{Kind: kind, Source: h.Source, Handler: h.Name, Message: h.Name + " " + message, Next: next})
	}
	waiting := Plural(h.Backlog, "event") + " waiting"
	switch {
	case h.Orphaned && h.Backlog > 0:
		add("orphaned", "has "+waiting+", and no replica runs it",
			"restore it, give its successor \"was: "+h.Name+"\", or run onceward events discard --handler "+h.Name)
	case h.Paused:
		add("paused", "is paused, with "+waiting, "onceward resume "+h.Name)
	case h.BreakerOpen:
		add("breaker", "has an open circuit breaker, with "+waiting, "fix its target, and the breaker closes by itself")
	case serving && h.Backlog > 0 && now.Sub(h.OldestAt) > lateAfter:
		add("backlog", "has "+waiting+", the oldest queued "+humanize.RelTime(h.OldestAt, now, "ago", ""), "onceward events list --handler "+h.Name)
	}
	if h.Dead > 0 {
		add("dead", "has "+Plural(h.Dead, "dead letter"), "onceward dead list --handler "+h.Name)
	}
	return all
}
