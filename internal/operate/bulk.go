package operate

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"
)

// Action is something done to all that a filter matches. Its value is its name in the audit trail.
type Action string

// The bulk actions.
const (
	ReplayDead  Action = "dead replay"
	DiscardDead Action = "dead discard"
	// ReplayEvents gives stored events to the filter's handler.
	ReplayEvents Action = "events replay"
	// DiscardEvents gives up the waiting work of the filter's handler.
	DiscardEvents Action = "events discard"
	EraseEvents   Action = "events erase"
)

const (
	batchRows = 500
	// batchBytes bounds the bodies in memory at once, but for a single larger one.
	batchBytes = 16 << 20
)

// Bulk says what an action takes, and how. It takes the oldest first.
type Bulk struct {
	Filter Filter
	// All must be set to act with an empty filter.
	All bool
	// AsOf leaves out whatever came later. Set it to a Preview's, to take only what was counted.
	// With Again it also leaves out what was replayed since, so an interrupted run can go on.
	AsOf time.Time
	// Limit is the most to take, and Rate the most a second. Zero means no bound.
	Limit int64
	Rate  float64
	// Again lets ReplayEvents take events that the handler has finished with.
	Again bool
	// Discard lets EraseEvents take events with unfinished work, by discarding that work.
	Discard bool
	Actor   string
	// Progress hears the outcome so far, after each commit.
	Progress func(Outcome)
}

// Preview is what an action would do.
type Preview struct {
	Count int64 `json:"count"`
	// Groups breaks the count down, for dead letters.
	Groups []DeadGroup `json:"groups,omitempty"`
	// Left counts the matches that the action would not take, and Why says why not.
	Left int64     `json:"left"`
	Why  string    `json:"why,omitempty"`
	AsOf time.Time `json:"as_of"`
}

// Outcome is what an action did. It is exact after an error or a cancellation too.
type Outcome struct {
	Done int64 `json:"done"`
	// Left counts what the action tried and had to leave as it was, and Why says why.
	// What another operator took first is in neither count.
	Left int64  `json:"left"`
	Why  string `json:"why,omitempty"`
}

// job is one action under way.
type job struct {
	*Operator
	Bulk

	action  Action
	names   *directory
	search  search
	record  *record
	outcome Outcome
}

func (o *Operator) newJob(ctx context.Context, action Action, bulk Bulk) (*job, error) {
	switch ofHandler := action == ReplayEvents || action == DiscardEvents; {
	case !ofHandler && action != ReplayDead && action != DiscardDead && action != EraseEvents:
		return nil, invalidf("there is no action %q", action)
	case ofHandler && bulk.Filter.Handler == "":
		return nil, invalidf("%s is for one handler: name it with --handler", action)
	case ofHandler && bulk.Filter.asksForDead():
		return nil, invalidf("a reason, an error or a group chooses dead letters: see onceward dead --help")
	case bulk.Filter.IsZero() && !bulk.All:
		return nil, invalidf("%s needs a filter, such as --id or --handler, or else --all", action)
	case bulk.Limit < 0 || !(bulk.Rate >= 0):
		return nil, invalidf("a limit or a rate cannot be negative")
	}
	target := bulk.Filter.String()
	if bulk.Again {
		target += " again"
	}
	if bulk.Discard {
		target += " discard"
	}
	j := &job{Operator: o, Bulk: bulk, action: action, record: newRecord(bulk.Actor, string(action), target)}
	return read(ctx, o, func(s snapshot) (_ *job, err error) {
		if j.names = s.directory; j.AsOf.IsZero() {
			j.AsOf = s.now
		}
		j.search, err = s.search(ctx, bulk.Filter)
		return j, err
	})
}

// Preview counts what Apply would take, and changes nothing.
func (o *Operator) Preview(ctx context.Context, action Action, bulk Bulk) (preview Preview, err error) {
	j, err := o.newJob(ctx, action, bulk)
	if err != nil {
		return preview, err
	}
	j.Rate, j.Progress = 0, nil
	switch action {
	case ReplayEvents:
		err = j.run(ctx, j.countBackfill)
	case DiscardEvents:
		err = j.run(ctx, j.countWaiting)
	case EraseEvents:
		err = j.run(ctx, j.countErase)
	default:
		return j.previewDead(ctx)
	}
	return Preview{Count: j.outcome.Done, Left: j.outcome.Left, Why: j.outcome.Why, AsOf: j.AsOf}, err
}

// Apply acts in small transactions and constant memory. It is safe to cancel, to repeat, and
// to run beside another operator.
func (o *Operator) Apply(ctx context.Context, action Action, bulk Bulk) (Outcome, error) {
	j, err := o.newJob(ctx, action, bulk)
	if err != nil {
		return Outcome{}, err
	}
	err = j.run(ctx, map[Action]func(context.Context, []position) error{
		ReplayDead: j.replayDead, DiscardDead: j.discardDead,
		ReplayEvents: j.backfill, DiscardEvents: j.discardWaiting, EraseEvents: j.erase,
	}[action])
	return j.outcome, err
}

// run hands batches to act. It stops at AsOf, so it never meets a dead letter that it replayed and that died again.
func (j *job) run(ctx context.Context, act func(context.Context, []position) error) error {
	size, pace := batchRows, rate.Inf
	if j.Rate > 0 {
		size, pace = int(min(batchRows, math.Ceil(j.Rate/10))), rate.Limit(j.Rate)
	}
	limiter := rate.NewLimiter(pace, size)
	w := walk{most: batchRows, oldestFirst: true}
	var found []position
	var owed int64
	for j.Limit == 0 || j.outcome.Done < j.Limit {
		if len(found) == 0 {
			var err error
			if found, err = j.next(ctx, w); err != nil || len(found) == 0 {
				return err
			}
			w.past = &found[len(found)-1]
		}
		// Only what was done is paid for, so passing over other rows takes no time.
		if err := limiter.WaitN(ctx, int(owed)); err != nil {
			return err
		}
		take, before := min(size, len(found)), j.outcome.Done
		if j.Limit > 0 {
			take = int(min(int64(take), j.Limit-before))
		}
		if before == 0 {
			limiter.AllowN(time.Now(), int(limiter.Tokens()))
		}
		err := act(ctx, found[:take])
		if found, owed = found[take:], j.outcome.Done-before; j.Progress != nil {
			j.Progress(j.outcome)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) next(ctx context.Context, w walk) ([]position, error) {
	x := j.search
	if x.Until.IsZero() || j.AsOf.Before(x.Until) {
		x.Until = j.AsOf
	}
	return read(ctx, j.Operator, func(s snapshot) ([]position, error) {
		switch j.action {
		case ReplayEvents, EraseEvents:
			return s.findEvents(ctx, x, w)
		case DiscardEvents:
			return s.findWaiting(ctx, x, w)
		}
		return s.findDeadPlaces(ctx, x.deadParams(w, j.reasons()...))
	})
}

// leave counts rows that stay as they were.
func (j *job) leave(count int, why string) {
	if count > 0 {
		j.outcome.Left, j.outcome.Why = j.outcome.Left+int64(count), why
	}
}
