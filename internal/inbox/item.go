package inbox

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/telemetry"
)

// Limits on the text stored beside a body.
const (
	maxTypeBytes    = 256
	maxSubjectBytes = 4096
	maxProblemBytes = 1024
)

// outcome is what a commit made of an item.
type outcome int

const (
	isNew outcome = iota
	isDuplicate
	conflicts
	tooOld
	keyAbsent
)

// item is one event on its way to the database.
type item struct {
	event.Event

	sourceID int32
	door     event.Door
	occurred time.Time
	routes   []catalog.Route
	span     *telemetry.Span

	// fingerprint is the start of content, or 0 where a differing body is a plain duplicate.
	fingerprint int64
	content     [sha256.Size]byte
	ignore      event.Selectors

	// An item is offered, with its body packed, unless its key is thought to be stored.
	offered bool
	packed  []byte

	hold    event.Reason
	problem string
	outcome outcome
}

func appendItems(items []*item, source *catalog.Source, door event.Door, message event.Message) []*item {
	for _, found := range source.Identifier.Identify(message) {
		event.DropCredentials(found.View.Header, source.Identifier.Credentials())
		items = append(items, newItem(source, door, found, message))
	}
	return items
}

func newItem(source *catalog.Source, door event.Door, found provider.Item, whole event.Message) *item {
	it := &item{sourceID: source.ID, door: door, occurred: found.Time, ignore: found.Ignore}
	it.Message, it.Read, it.Source, it.ID = found.View.Message, found.View, source.Name, found.ID
	it.Type = event.Printable(found.Type, maxTypeBytes)
	it.Subject = event.Printable(it.Subject, maxSubjectBytes)
	if it.occurred.IsZero() {
		it.occurred = whole.StoredAt
	}
	if found.Err != nil || !found.Guaranteed {
		it.content = found.View.Fingerprint(found.Ignore)
	}
	if found.Err != nil {
		it.holdAsUnidentified(source, found.Err)
		return it
	}
	it.Key = event.NewKey(source.Scope, it.ID)
	if !found.Guaranteed {
		it.fingerprint = int64(binary.BigEndian.Uint64(it.content[:]) | 1) //nolint:gosec // Any 64 bits but zero.
	}
	found.View.Source, found.View.ID, found.View.Type = it.Source, it.ID, it.Type
	it.routes = source.Routes(it.Type, found.View)
	return it
}

var (
	mayIdentify = regexp.MustCompile(`(Id|Uuid|Guid|Key|Delivery|Event)$`)
	perAttempt  = regexp.MustCompile(`Request-Id$|Trace|Span|Correlation|Amz-Cf-Id|Transmission`)
)

// holdAsUnidentified keys an event by its content, so that copies make one dead letter.
// Where the ID should have been in a header, a misspelt selector must not merge different
// events with equal bodies, so the headers that could hold an ID count as content.
func (it *item) holdAsUnidentified(source *catalog.Source, problem error) {
	parts := []string{source.Scope, string(event.Unidentified), string(it.content[:]), it.Type}
	// A provider's event is the same by either door, and only one of them has a subject.
	if source.Config.Provider == "" || strings.Contains(source.Identifier.Rule(), string(event.Subject)) {
		parts = append(parts, it.Subject)
	}
	if source.Identifier.IDFromHeader() {
		for _, name := range slices.Sorted(maps.Keys(it.Header)) {
			if mayIdentify.MatchString(name) && !perAttempt.MatchString(name) {
				parts = append(parts, name, strings.Join(it.Header[name], ","))
			}
		}
	}
	it.Key = event.NewKey(parts...)
	it.ID = "unidentified-" + it.Key.String()[:16]
	it.hold, it.problem = event.Unidentified, event.Printable(problem.Error(), maxProblemBytes)
}

// holdAsConflict gives the event a key of its own, which it keeps if it is replayed.
func (it *item) holdAsConflict(source *catalog.Source) {
	it.Key = event.NewKey(source.Scope, string(event.Conflict), it.ID, string(it.content[:]))
	it.fingerprint, it.routes = 0, nil
	it.hold, it.problem = event.Conflict, "this ID was admitted before with different content"
}

func (it *item) ordered() bool {
	return slices.ContainsFunc(it.routes, func(route catalog.Route) bool { return route.OrderKey != "" })
}

func (it *item) offer() { it.offered, it.packed = true, store.PackBody(it.Body) }

func (it *item) result() Result {
	switch {
	case it.outcome == isDuplicate:
		return Result{Status: Duplicate, ID: it.ID, Reason: it.hold}
	case it.outcome == tooOld:
		return Result{Status: Held, ID: it.ID, Reason: event.TooOld}
	case it.hold != "":
		return Result{Status: Held, ID: it.ID, Reason: it.hold}
	}
	return Result{Status: Accepted, ID: it.ID}
}

func (it *item) endSpan(outcome string, err error) {
	if it.span != nil {
		it.span.End(outcome, err)
	}
}
