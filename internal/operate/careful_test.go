package operate_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/testbed"
)

func order(id, customer string) string {
	return `{"id":"` + id + `","type":"order.paid","customer":"` + customer + `"}`
}

// states gives each handler's state for the latest event with an ID.
func (f *fixture) states(id string) map[string]operate.State {
	f.t.Helper()
	states := map[string]operate.State{}
	for _, work := range f.detail(id).Handlers {
		states[work.Handler] = work.State
	}
	return states
}

func TestResolveFinishesADoubtfulCallAndLetsItsFollowersRun(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("shop", order("a", "1"), order("b", "1"), order("c", "2"))
	f.admit("shop", `{}`)
	f.kill("ledger", "a", event.Unknown, "timeout")
	f.kill("ledger", "c", event.Failed, "no")

	same(t, "a failure, even by name", f.apply(operate.ResolveDead, operate.Bulk{Filter: byID("c")}, 0).Left, 1)
	f.apply(operate.ResolveDead, operate.Bulk{Filter: operate.Filter{Reason: event.Failed}}, 0)
	same(t, "resolved once", f.together(operate.ResolveDead, operate.Bulk{All: true, Actor: "bob"}), 1)
	same(t, "after", f.states("a"), map[string]operate.State{"ledger": "done", "receipt": "waiting"})
	same(t, "by order", f.states("b")["ledger"], operate.StateWaiting)
	same(t, "dead letters", f.status().Dead.Total, 2)
	same(t, "audit", f.audit(), []operate.AuditEntry{{Actor: "bob", Action: "dead resolve", Target: "all", Count: 1}})
	timeline := f.detail("a").Timeline
	last := timeline[len(timeline)-1]
	same(t, "timeline", []string{last.Kind, last.Handler, last.Actor}, []string{"resolved", "ledger", "bob"})
	f.apply(operate.ReplayEvents, operate.Bulk{Filter: operate.Filter{Handler: "ledger"}}, 0)
}

func TestDiscardSaysWhatGoesWithIt(t *testing.T) {
	f := newFixture(t, shop+"  survey: {source: shop, after: receipt, sql: select 1}")
	f.admit("shop", order("a", "1"), order("b", "2"), order("c", "3"))
	f.kill("ledger", "a", event.Unknown, "timeout")
	f.kill("ledger", "b", event.Failed, "no")
	ledger := operate.Bulk{Filter: operate.Filter{Handler: "ledger"}}
	for _, c := range []struct {
		action operate.Action
		count  int64
	}{{operate.DiscardDead, 2}, {operate.DiscardEvents, 1}} {
		want := operate.Followers{"receipt": c.count, "survey": c.count}
		preview, err := f.Preview(t.Context(), c.action, ledger)
		testbed.Must(t, err)
		same(t, "previewed", preview.Followers, want)
		same(t, "said", strings.Contains(strings.Join(preview.Warnings, " "), want.String()), true)
		same(t, "dropped", f.apply(c.action, ledger, c.count).Followers, want)
	}
	same(t, "work", f.count(deliveries), 0)
}

func TestAWholeSourceIsTakenOnlyOnPurpose(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("bank", numbered("e", "wire", 3)...)
	f.kill("audit", "e0", event.Unknown, "timeout")
	f.finish("audit", "%")
	refused := func(action operate.Action, bulk operate.Bulk) {
		t.Helper()
		outcome, err := f.Apply(t.Context(), action, bulk)
		if !errors.Is(err, operate.ErrInvalid) || !strings.Contains(err.Error(), "--all") || outcome.Done != 0 {
			t.Errorf("%s %s took %d: %v", action.Name, bulk.Filter, outcome.Done, err)
		}
	}
	for _, action := range []operate.Action{operate.EraseEvents, operate.DiscardDead, operate.ResolveDead} {
		refused(action, operate.Bulk{Filter: operate.Filter{Source: "bank"}})
		refused(action, operate.Bulk{Filter: operate.Filter{Source: "bank", Type: "*"}})
		refused(action, operate.Bulk{Filter: operate.Filter{Since: time.Unix(1, 0)}})
	}
	refused(operate.EraseEvents, operate.Bulk{Filter: operate.Filter{Handler: "audit"}})
	refused(operate.ReplayEvents, operate.Bulk{Filter: operate.Filter{Handler: "audit"}, Again: true})
	f.apply(operate.EraseEvents, operate.Bulk{Filter: operate.Filter{Source: "bank"}, All: true}, 2)
}

func TestAnIDThatTwoSourcesHaveNeedsItsSource(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("shop", order("42", "ann"))
	f.admit("bank", numbered("4", "wire", 3)...)
	f.kill("ledger", "42", event.Unknown, "timeout")
	f.kill("audit", "4_", event.Unknown, "timeout")
	for _, action := range append(operate.ActionsOn("dead"), operate.EraseEvents) {
		outcome, err := f.Apply(t.Context(), action, operate.Bulk{Filter: byID("41", "42"), Discard: true})
		if !errors.Is(err, operate.ErrInvalid) || !strings.Contains(err.Error(), "--source") || outcome.Done != 0 {
			t.Fatalf("%s took %d: %v", action.Name, outcome.Done, err)
		}
	}
	f.apply(operate.ReplayDead, operate.Bulk{Filter: byID("41")}, 1)
	f.apply(operate.ResolveDead, operate.Bulk{Filter: operate.Filter{Handler: "audit", IDs: []string{"42"}}}, 1)
	f.apply(operate.EraseEvents, operate.Bulk{Filter: operate.Filter{Source: "bank", IDs: []string{"42"}}}, 1)
	f.apply(operate.DiscardDead, operate.Bulk{Filter: byID("42"), All: true}, 1)
}

func TestAnErasureDoesNotRecordTheTextThatItSoughtInErrors(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("shop", order("a", "ann"))
	f.kill("ledger", "a", event.Failed, "no account for ann@example.com")
	f.apply(operate.EraseEvents, operate.Bulk{Filter: operate.Filter{Error: "ann@example.com"}, Discard: true}, 1)
	trail, err := f.Audit(t.Context(), operate.Paging{})
	testbed.Must(t, err)
	same(t, "the target", trail.Items[0].Target, "error=hidden discard")
}

func TestAnUnknownIDIsAFailureAndTheOthersAreTaken(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("bank", numbered("e", "wire", 2)...)
	f.admit("shop", `{"id":"elsewhere"}`)
	f.finish("audit", "%")
	bulk := operate.Bulk{Filter: operate.Filter{Source: "bank", IDs: []string{"nobody", "e0", "elsewhere"}}}
	preview, err := f.Preview(t.Context(), operate.EraseEvents, bulk)
	testbed.Must(t, err)
	same(t, "not found", preview.NotFound, []string{"nobody", "elsewhere"})
	outcome, err := f.Apply(t.Context(), operate.EraseEvents, bulk)
	if !errors.Is(err, operate.ErrNotFound) || outcome.Done != 1 {
		t.Errorf("took %d: %v", outcome.Done, err)
	}
	_, err = f.Apply(t.Context(), operate.ReplayDead, operate.Bulk{Filter: operate.Filter{Refs: []string{"7-1"}}})
	same(t, "an unknown ref", errors.Is(err, operate.ErrNotFound), true)
	f.apply(operate.EraseEvents, operate.Bulk{Filter: byID("e0")}, 0)
}

func TestEraseTakesConflictingCopiesHoweverTheEventIsChosen(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("bank", `{"id":"a","type":"wire"}`)
	original := f.events(byID("a"))[0]
	f.admit("bank", `{"id":"a","type":"card","note":"private"}`)
	f.admit("shop", `{"id":"a"}`, `{"id":"a","other":1}`)
	f.finish("audit", "a")
	detail, err := f.Event(t.Context(), original.Seq)
	testbed.Must(t, err)
	same(t, "copies shown", len(detail.Copies), 1)

	byRef := operate.Bulk{Filter: operate.Filter{Refs: []string{original.Ref}}}
	same(t, "the open conflict is left", f.apply(operate.EraseEvents, byRef, 1).Left, 1)
	byRef.Discard = true
	f.apply(operate.EraseEvents, byRef, 1)
	same(t, "sources with a body", f.count("select count(*) from onceward.events where not erased and source_id = $1",
		f.Catalog.Sources["bank"].ID), 0)
	same(t, "the other source", f.count("select count(*) from onceward.events where not erased"), 2)
}

func TestAFollowerThatIsBackfilledFirstWaitsForItsNearestMatchingAncestor(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("bank", `{"id":"small","type":"wire"}`, `{"id":"large","type":"wire","large":true}`)
	f.configure(shop + `
  books: {source: bank, sql: select 1}
  review: {source: bank, after: books, when: body.large == true, sql: select 1}
  payout: {source: bank, after: review, sql: select 1}
`)
	backfill := func(handler string, want int64) {
		t.Helper()
		f.apply(operate.ReplayEvents, operate.Bulk{Filter: operate.Filter{Handler: handler}}, want)
	}
	payouts := func() [2]operate.State {
		return [2]operate.State{f.states("small")["payout"], f.states("large")["payout"]}
	}
	backfill("payout", 2)
	same(t, "before any ancestor", payouts(), [2]operate.State{"blocked", "blocked"})
	backfill("books", 2)
	same(t, "while the books wait", payouts(), [2]operate.State{"blocked", "blocked"})
	f.finish("books", "%")
	same(t, "after the books", payouts(), [2]operate.State{"waiting", "blocked"})
	backfill("review", 1)
	f.finish("review", "large")
	same(t, "after the review", payouts(), [2]operate.State{"waiting", "waiting"})
}

func TestAReplayedFollowerRunsAfterAResolvedAncestorAndNotAfterADiscardedOne(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("shop", order("resolved", "1"), order("discarded", "2"))
	f.kill("ledger", "%", event.Unknown, "timeout")
	f.apply(operate.ResolveDead, operate.Bulk{Filter: byID("resolved")}, 1)
	f.apply(operate.DiscardDead, operate.Bulk{Filter: byID("discarded")}, 1)
	f.finish("receipt", "resolved")
	f.apply(operate.ReplayEvents, operate.Bulk{Filter: operate.Filter{Handler: "receipt"}, Again: true, All: true}, 2)
	same(t, "resolved", f.states("resolved")["receipt"], operate.StateWaiting)
	same(t, "discarded", f.states("discarded")["receipt"], operate.StateBlocked)
}

func TestACredentialThatTheFirstFormatStoredIsNotShown(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("bank", `{"id":"a"}`)
	f.exec("update onceward.events set headers = $1", []byte("X-Functions-Key: private\r\n"))
	same(t, "headers", f.detail("a").Headers["X-Functions-Key"], []string{"hidden"})
}
