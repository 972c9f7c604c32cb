package provider

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

const maxTypeBytes = 255

// Item is one event of a message.
type Item struct {
	// View holds what is stored and forwarded: the whole message, or its piece of a batch.
	View *event.View
	ID   string
	Type string
	// Time is when the event happened, or zero if that is unknown.
	Time time.Time
	// Guaranteed means that another body under the same ID is a plain duplicate, not a conflict.
	Guaranteed bool
	// Ignore lists the fields that may differ between two copies.
	Ignore event.Selectors
	// Err says why the item has no ID.
	Err error
}

// Identifier finds the events in a source's messages. It is safe for concurrent use.
type Identifier struct {
	split       splitter
	ids         []idRule
	kind, time  reader
	ignore      event.Selectors
	credentials []string
	// splitRule is what the source's own split adds to Rule.
	splitRule string
}

// NewIdentifier lays a source's own settings over its preset's. It needs no secret.
// Its errors are [config.FieldError]s.
func NewIdentifier(source *config.Source) (*Identifier, error) {
	p, err := presetOf(source)
	if err != nil {
		return nil, err
	}
	i := &Identifier{split: p.split, ids: p.ids, kind: p.kind, time: p.time, ignore: mustSelect(p.ignore...)}
	if i.credentials, err = p.credentialsFor(source); err != nil {
		return nil, err
	}
	if err := i.override(source); err != nil {
		return nil, err
	}
	if len(i.ids) == 0 {
		return nil, blame("id", "provider %s does not know which field names an event: set id, as in id: body.event_id", source.Provider)
	}
	if source.Split != "" {
		list, err := listToSplit(source, i.ids[0])
		if err != nil {
			return nil, err
		}
		i.split, i.splitRule = splitAt(list, jsonText), " of each item in "+list.Written()
	}
	return i, nil
}

func (p *preset) credentialsFor(source *config.Source) (names []string, err error) {
	schemes, err := p.schemesFor(source)
	if err != nil {
		return nil, err
	}
	for _, s := range schemes {
		bound, err := s.bind(source)
		if err != nil {
			return nil, err
		}
		if at := bound.signatureAt; at.Part == event.Header && !slices.Contains(names, at.Path) {
			names = append(names, at.Path)
		}
	}
	return names, nil
}

func (i *Identifier) override(source *config.Source) error {
	settings := []struct {
		name  string
		texts []string
		apply func(event.Selectors)
	}{
		{"id", source.ID, func(s event.Selectors) { i.ids = []idRule{selected(s)} }},
		{"type", source.Type, func(s event.Selectors) { i.kind = joinedByDots(s) }},
		{"time", []string{source.Time}, func(s event.Selectors) { i.time = joinedByDots(s) }},
		{"ignore", source.Ignore, func(s event.Selectors) { i.ignore = append(i.ignore, s...) }},
	}
	for _, setting := range settings {
		if strings.Join(setting.texts, "") == "" {
			continue
		}
		selectors, err := event.ParseSelectors(setting.texts)
		if err != nil {
			return blame(setting.name, "%w", err)
		}
		for _, s := range selectors {
			if s.Part == event.Header && (event.IsCredential(s.Path) || slices.Contains(i.credentials, s.Path)) {
				return blame(setting.name, "%s is taken for a credential, and is dropped before an event is read: choose another field, or body for a digest of the content", s)
			}
		}
		setting.apply(selectors)
	}
	return nil
}

// Identify returns a message's events: one, or those of a batch, which may be none.
// A piece of a batch that was stored gives itself again.
func (i *Identifier) Identify(message event.Message) []Item {
	view := event.NewView(message)
	if i.split == nil {
		return []Item{i.identify(view)}
	}
	pieces, err := i.split(view)
	if err != nil {
		return []Item{{View: view, Ignore: i.ignore, Err: err}}
	}
	items := make([]Item, len(pieces))
	for n, piece := range pieces {
		items[n] = i.identify(piece)
	}
	return items
}

var errCompressed = errors.New("the body is compressed with gzip: publish it uncompressed, or send it as a webhook with Content-Encoding: gzip")

func (i *Identifier) identify(view *event.View) Item {
	item := Item{View: view, Ignore: i.ignore}
	if i.kind != nil {
		item.Type = strings.Clone(event.Printable(i.kind(view), maxTypeBytes))
	}
	if i.time != nil {
		if text := i.time(view); text != "" {
			item.Time = parseTime(text)
		}
	}
	for _, rule := range i.ids {
		id, err := rule.find(view, i.ignore)
		if err == nil {
			item.ID, item.Guaranteed, item.Err = id, rule.guaranteed, nil
			return item
		}
		if item.Err == nil || errors.Is(item.Err, errNotApplicable) {
			item.Err = err
		}
	}
	if bytes.HasPrefix(view.Body, []byte("\x1f\x8b")) {
		item.Err = errors.Join(item.Err, errCompressed)
	}
	return item
}

// Rule says how IDs are chosen. Keys made under one rule mean nothing under another.
func (i *Identifier) Rule() string {
	texts := make([]string, len(i.ids))
	for n, rule := range i.ids {
		texts[n] = rule.text
		if rule.digests && len(i.ignore) > 0 {
			ignored := strings.Split(i.ignore.Written(), ", ")
			slices.Sort(ignored)
			texts[n] += " without " + strings.Join(slices.Compact(ignored), ", ")
		}
	}
	return strings.Join(texts, "; else ") + i.splitRule
}

// Credentials lists the canonical names of the token and signature headers, which are never stored.
func (i *Identifier) Credentials() []string { return i.credentials }

// IDFromHeader reports whether an ID may come from a header.
func (i *Identifier) IDFromHeader() bool {
	return slices.ContainsFunc(i.ids, func(rule idRule) bool {
		return slices.ContainsFunc(rule.reads, func(s event.Selector) bool { return s.Part == event.Header })
	})
}
