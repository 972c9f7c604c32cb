package operate_test

import (
	"slices"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/inbox"
	"github.com/onceward/onceward/internal/operate"
)

// model is what the promises say should happen, with no database. Its handlers are an ordered
// SQL "ledger", and an outside call "receipt" that runs after it.
type model struct {
	keys   map[string]*modelKey
	events []*modelEvent
	// lanes has each customer's unfinished ledger work, in order.
	lanes  map[string][]*modelEvent
	paused bool
	// faults says how the handlers treat an ID now.
	faults map[string]fault
	// prunedBefore is the step at which keys were last pruned.
	prunedBefore int

	ledger map[string][]string
	calls  map[string]int
	counts operate.Counts
}

type fault string

const (
	ledgerFails     fault = "ledger fails"
	receiptRefused  fault = "receipt is refused"
	receiptTimesOut fault = "receipt acts, and gives no answer"
)

// sent is one thing that a sender may send, any number of times.
type sent struct {
	id, customer string
	// content tells apart the bodies with one ID, and those without any.
	content string
	// born is the step at which the sender first had this ID.
	born int
}

func (s sent) name() string { return s.id + "/" + s.content }

type modelKey struct {
	// event is nil once it is pruned, and content is empty once it is erased.
	event   *modelEvent
	content string
}

type modelEvent struct {
	sent

	key    *modelKey
	heldAs event.Reason
	erased bool
	// work has the state of each handler, and under "" that of a hold.
	work    map[string]operate.State
	reasons map[string]event.Reason
}

func (e *modelEvent) open() bool {
	for _, state := range e.work {
		if state != operate.StateDone && state != operate.StateDiscarded && state != operate.StateReplayed {
			return true
		}
	}
	return false
}

func (m *model) admit(s sent) inbox.Status {
	name, hold := s.id, event.Reason("")
	if s.id == "" {
		name, hold = s.name(), event.Unidentified
	} else if known := m.keys[name]; known != nil && known.content != "" && known.content != s.content {
		name, hold = s.name(), event.Conflict
	}
	if m.keys[name] != nil {
		m.counts.Duplicate++
		return inbox.Duplicate
	}
	if hold == "" && s.born < m.prunedBefore {
		hold = event.TooOld
	}
	e := &modelEvent{sent: s, heldAs: hold, work: map[string]operate.State{}, reasons: map[string]event.Reason{}}
	e.key = &modelKey{event: e, content: s.content}
	m.keys[name], m.events = e.key, append(m.events, e)
	if hold != "" {
		e.work[""], e.reasons[""] = operate.StateHeld, hold
		m.counts.Held++
		return inbox.Held
	}
	m.enqueue(e)
	m.counts.Accepted++
	return inbox.Accepted
}

func (m *model) enqueue(e *modelEvent) {
	e.work["ledger"], e.work["receipt"] = operate.StateBlocked, operate.StateBlocked
	m.lanes[e.customer] = append(m.lanes[e.customer], e)
}

// settle runs all that can run.
func (m *model) settle() {
	for customer, lane := range m.lanes {
		for ; len(lane) > 0 && lane[0].work["ledger"] != operate.StateDead; lane = lane[1:] {
			e := lane[0]
			if e.work["ledger"] = operate.StateWaiting; m.paused {
				break
			}
			if m.faults[e.id] == ledgerFails {
				e.work["ledger"], e.reasons["ledger"] = operate.StateDead, event.Failed
				break
			}
			e.work["ledger"], e.work["receipt"] = operate.StateDone, operate.StateWaiting
			m.ledger[customer] = append(m.ledger[customer], e.name())
		}
		m.lanes[customer] = lane
	}
	for _, e := range m.events {
		if e.work["receipt"] != operate.StateWaiting {
			continue
		}
		switch m.faults[e.id] {
		case receiptRefused:
			e.work["receipt"], e.reasons["receipt"] = operate.StateDead, event.Failed
		case receiptTimesOut:
			e.work["receipt"], e.reasons["receipt"] = operate.StateDead, event.Unknown
			m.calls[e.name()]++
		default:
			e.work["receipt"] = operate.StateDone
			m.calls[e.name()]++
		}
	}
}

// eachDead visits the dead letters that a filter of IDs or a reason matches, and counts those that visit takes.
func (m *model) eachDead(f operate.Filter, visit func(e *modelEvent, handler string) bool) (count int64) {
	for _, e := range m.events {
		for handler, reason := range e.reasons {
			if (f.IDs == nil || slices.Contains(f.IDs, e.id)) && (f.Reason == "" || f.Reason == reason) && visit(e, handler) {
				delete(e.reasons, handler)
				count++
			}
		}
	}
	return count
}

func (m *model) replay(f operate.Filter) int64 {
	return m.eachDead(f, func(e *modelEvent, handler string) bool {
		switch reason := e.reasons[handler]; {
		case reason == event.Unidentified, f.IsZero() && reason != event.Failed:
			return false
		case handler == "":
			e.work[""] = operate.StateReplayed
			m.enqueue(e)
		default:
			e.work[handler] = operate.StateWaiting
		}
		return true
	})
}

func (m *model) discard(f operate.Filter) int64 {
	return m.eachDead(f, func(e *modelEvent, _ string) bool {
		m.abandon(e)
		return true
	})
}

func (m *model) resolve(f operate.Filter) int64 {
	return m.eachDead(f, func(e *modelEvent, handler string) bool {
		if e.reasons[handler] != event.Unknown {
			return false
		}
		e.work[handler] = operate.StateDone
		return true
	})
}

func (m *model) abandon(e *modelEvent) {
	for handler, state := range e.work {
		if state != operate.StateDone && state != operate.StateReplayed {
			e.work[handler] = operate.StateDiscarded
		}
	}
	clear(e.reasons)
	m.lanes[e.customer] = slices.DeleteFunc(m.lanes[e.customer], func(other *modelEvent) bool { return other == e })
}

func (m *model) erase(id string, discard bool) (count int64) {
	for _, e := range m.events {
		if e.id == id && !e.erased && (discard || !e.open()) {
			m.abandon(e)
			e.erased, e.key.content = true, ""
			count++
		}
	}
	return count
}

// prune takes everything that may go, with its key or without.
func (m *model) prune(keysToo bool, step int) {
	held := map[string]bool{}
	for _, e := range m.events {
		held[e.id] = held[e.id] || e.id != "" && e.work[""] == operate.StateHeld
	}
	m.events = slices.DeleteFunc(m.events, func(e *modelEvent) bool {
		if e.open() || held[e.id] && e.heldAs != event.Conflict {
			return false
		}
		e.key.event = nil
		return true
	})
	for name, key := range m.keys {
		if keysToo && key.event == nil {
			delete(m.keys, name)
			m.prunedBefore = step
		}
	}
}
