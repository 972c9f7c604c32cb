package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/operate"
)

// evidence is what a run left behind.
type evidence struct {
	// admitted counts the stored events by ID, and held those kept as dead letters.
	admitted map[string]int
	held     map[effect]int
	// committed lists the database effects in the order in which they ran.
	committed []effect
	// outside counts the calls that were acted on.
	outside map[effect]int
	// dead counts the dead letters of handlers.
	dead map[effect]int
	// contents has the body of every effect, inside the database or outside.
	contents []content
}

// content is an effect with the digest of the body that it was given.
type content struct {
	effect

	digest string
}

func (s *stage) gather(ctx context.Context, letters []operate.DeadLetter) (*evidence, error) {
	v := &evidence{admitted: map[string]int{}, held: map[effect]int{}, dead: map[effect]int{}}
	listed := map[int64]bool{}
	for _, l := range letters {
		if listed[l.Seq] = true; l.Handler != "" {
			v.dead[effect{lastingName(l.Handler), l.EventID}]++
		}
	}
	var row content
	var seq int64
	rows, _ := s.db.pool.Query(ctx, "select seq, coalesce(held_as, ''), "+storedID+" from onceward.events e")
	_, eventsErr := pgx.ForEachRow(rows, []any{&seq, &row.handler, &row.event}, func() error {
		if row.handler == "" {
			v.admitted[row.event]++
		} else if listed[seq] {
			v.held[row.effect]++
		}
		return nil
	})
	rows, _ = s.db.pool.Query(ctx, "select handler, event_id, digest from effects order by place")
	_, effectsErr := pgx.ForEachRow(rows, []any{&row.handler, &row.event, &row.digest}, func() error {
		v.committed, v.contents = append(v.committed, row.effect), append(v.contents, row)
		return nil
	})
	var outsideErr error
	v.outside, outsideErr = s.outsideActs(ctx)
	v.contents = slices.Concat(v.contents, s.target.contents(), s.published.bodies)
	return v, errors.Join(eventsErr, effectsErr, outsideErr)
}

// audit compares the senders' record with the evidence.
type audit struct {
	*evidence
	*findings

	events []*event
	lost   lostCommits
	// releases holds, for each added handler, the first event that it must have seen.
	releases []int
	// ordered is false where webhooks may pass each other.
	ordered func(*event) bool
}

func (a audit) run() {
	done := make(map[effect]int, len(a.committed))
	for _, e := range a.committed {
		if done[e]++; done[e] == 2 {
			a.add(DatabaseOnce, "%s committed more than once", e)
		}
	}
	for e, count := range a.outside {
		if done[e] = count; count > 1 && e.handler != string(notify) && e.handler != gatewayHandler && !a.lost.mayRepeat(e) {
			a.add(OutsideOnce, "%s was acted on %d times", e, count)
		}
	}
	for _, e := range a.events {
		a.checkEvent(e, done)
	}
	byID := make(map[string]*event, len(a.events))
	for _, e := range a.events {
		byID[e.id()] = e
	}
	a.checkContents(byID)
	a.checkOrder(byID)
}

func (a audit) checkEvent(e *event, done map[effect]int) {
	id := e.id()
	if !e.acknowledged.Load() && e.kind != probe {
		a.add(Recovery, "%s was never acknowledged", id)
		return
	}
	lost := a.lost.event(id)
	if e.kind != nameless && a.admitted[id] == 0 {
		if e.acknowledged.Load() && !lost {
			a.add(NothingLost, "%s was acknowledged, and is not stored", id)
		}
		return
	}
	if a.admitted[id] > 1 || e.accepted.Load() > 1 && !lost {
		a.add(OneAdmission, "%s is stored %d times, and was called new %d times", id, a.admitted[id], e.accepted.Load())
	}
	handlers := e.handlers()
	for i, first := range a.releases {
		if e.kind == receipt && e.number >= first {
			handlers = append(handlers, addedHandler(i+1))
		}
	}
	for _, handler := range handlers {
		if done[effect{handler, id}] == 0 {
			a.add(NothingSilent, "%s is missing, and is no dead letter that a replay fixes", effect{handler, id})
		}
	}
	a.checkDeadLetter(e, done)
}

func (a audit) checkDeadLetter(e *event, done map[effect]int) {
	var letter effect
	var count int
	switch e.kind {
	case nameless, disputed:
		if a.lost.event(e.id()) {
			return
		}
		letter = effect{map[kind]string{nameless: "unidentified", disputed: "conflict"}[e.kind], e.id()}
		count = a.held[letter]
	case invalid, fatal:
		letter = effect{map[kind]string{invalid: "ledger", fatal: "fatal"}[e.kind], e.id()}
		if count = a.dead[letter]; done[letter] > 0 {
			a.add(DatabaseOnce, "%s committed, though its transaction failed", letter)
		}
	default:
		return
	}
	// Without an ID the subject tells events apart, so a copy through the other door is held too.
	if count != 1 && (e.kind != nameless || count != 2) {
		a.add(NothingSilent, "%s has %d dead letters, not one", letter, count)
	}
}

// checkContents wants each effect to have had its own event's body.
func (a audit) checkContents(byID map[string]*event) {
	for _, c := range a.contents {
		e := byID[c.event]
		if c.handler == gatewayHandler || e != nil && c.digest == digest(e.original()) {
			continue
		}
		// The rival body of a disputed event comes first if the original was lost, and may if it was spooled.
		if e == nil || e.kind != disputed || !a.lost.event(c.event) && !e.spooled.Load() || c.digest != digest(e.body(2)) {
			a.add(RightContent, "%s was given another body than its event's", c.effect)
		}
	}
}

// checkOrder follows each lane, and each receipt's ledger entry.
func (a audit) checkOrder(byID map[string]*event) {
	booked, latest := map[string]bool{}, map[string]int{}
	for _, done := range a.committed {
		e := byID[done.event]
		switch {
		case e == nil:
			a.add(DatabaseOnce, "%s committed, and no such event was sent", done)
		case a.admitted[done.event] == 0:
			a.add(RightContent, "%s committed, and no such event is stored", done)
		case done.handler == "ledger":
			booked[done.event] = true
		case done.handler == string(receipt) && !booked[done.event]:
			a.add(Order, "%s ran before the handler that it comes after", done)
		case slices.Contains([]string{"sequence", "fold"}, done.handler) && a.ordered(e) && !a.lost.event(done.event):
			lane := fmt.Sprint(done.handler, e.lane)
			if e.number < latest[lane] {
				a.add(Order, "%s ran after e%d, in lane %d", done, latest[lane], e.lane)
			}
			latest[lane] = max(latest[lane], e.number)
		}
	}
}
