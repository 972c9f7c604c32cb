package inbox

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

// arguments lays items out as the columns of one statement. Its buffers are reused.
type arguments struct{ store.AdmitParams }

// Content is never nil, which would reach Postgres as NULL.
var spareArguments = sync.Pool{New: func() any { return &arguments{store.AdmitParams{Content: []byte{}}} }}

// Times outside this range, which Postgres might refuse, are treated as unknown.
var (
	earliestTime = time.Unix(1, 0)
	unknownTime  = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
)

func takeArguments() *arguments {
	a, _ := spareArguments.Get().(*arguments)
	return a
}

//nolint:gosec // A commit's size is bounded far below 2 GiB.
func (a *arguments) add(it *item) {
	occurred := it.occurred
	if occurred.Before(earliestTime) || occurred.After(unknownTime) {
		occurred = unknownTime
	}
	a.Hashes = append(a.Hashes, it.Key)
	a.Fingerprints = append(a.Fingerprints, it.fingerprint)
	a.SourceIds = append(a.SourceIds, it.sourceID)
	a.Doors = append(a.Doors, string(it.door))
	a.EventIds = append(a.EventIds, it.ID)
	a.Types = append(a.Types, it.Type)
	a.Subjects = append(a.Subjects, it.Subject)
	a.Times = append(a.Times, occurred)
	a.Holds = append(a.Holds, string(it.hold))
	a.Problems = append(a.Problems, it.problem)

	start := len(a.Content)
	a.Content = event.AppendHeader(a.Content, it.Header)
	a.Starts = append(a.Starts, int32(start))
	a.HeaderSizes = append(a.HeaderSizes, int32(len(a.Content)-start))
	a.BodySizes = append(a.BodySizes, int32(len(it.Body)))
	a.Content = append(a.Content, it.Body...)

	for _, route := range it.routes {
		a.RouteEvents = append(a.RouteEvents, int32(len(a.Hashes)))
		a.RouteHandlers = append(a.RouteHandlers, route.Handler.ID)
		a.RouteKeys = append(a.RouteKeys, route.OrderKey)
		a.RoutePredecessors = append(a.RoutePredecessors, route.Predecessor)
		a.RouteRechecks = append(a.RouteRechecks, route.Undecided)
	}
}

func (a *arguments) release() {
	if cap(a.Content) > 2*commitLimit.Bytes {
		return
	}
	a.AdmitParams = store.AdmitParams{
		Hashes: a.Hashes[:0], Fingerprints: a.Fingerprints[:0], SourceIds: a.SourceIds[:0], Doors: a.Doors[:0],
		EventIds: a.EventIds[:0], Types: a.Types[:0], Subjects: a.Subjects[:0], Times: a.Times[:0],
		Holds: a.Holds[:0], Problems: a.Problems[:0], Content: a.Content[:0], Starts: a.Starts[:0],
		HeaderSizes: a.HeaderSizes[:0], BodySizes: a.BodySizes[:0], RouteEvents: a.RouteEvents[:0],
		RouteHandlers: a.RouteHandlers[:0], RouteKeys: a.RouteKeys[:0],
		RoutePredecessors: a.RoutePredecessors[:0], RouteRechecks: a.RouteRechecks[:0],
	}
	spareArguments.Put(a)
}
