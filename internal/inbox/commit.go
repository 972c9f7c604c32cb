package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/groupcommit"
	"github.com/onceward/onceward/internal/store"
)

// commitLimit has as many items as a block has event numbers.
var commitLimit = groupcommit.Size{Items: 1024, Bytes: 4 << 20}

// itemOverhead stands for an item's headers and bookkeeping in the byte limits.
const itemOverhead = 1 << 10

// commit stores as many of one caller's items as fit in a commit, and counts them. They
// commit together, which keeps their order.
func (in *Inbox) commit(ctx context.Context, items []*item) (int, error) {
	// A stream waits at no cost, but a webhook's sender would only time out.
	if items[0].door == event.Webhook && in.group.Behind() {
		return 0, groupcommit.ErrOverloaded
	}
	var size groupcommit.Size
	for _, it := range items {
		bytes := size.Bytes + len(it.Body) + itemOverhead
		if size.Items > 0 && (size.Items == commitLimit.Items || bytes > commitLimit.Bytes) {
			break
		}
		size = groupcommit.Size{Items: size.Items + 1, Bytes: bytes}
	}
	return size.Items, in.group.Do(ctx, items[:size.Items], size)
}

// write admits the items of every caller in one statement.
func (in *Inbox) write(ctx context.Context, p store.Pipeline, runs [][]*item) error {
	items := slices.Concat(runs...)
	arguments := layOut(items)
	defer arguments.release()
	answer, err := p.Admit(ctx, arguments.params())
	if err != nil {
		return err
	}
	for _, it := range items {
		it.outcome, it.ReceivedAt = keyAbsent, answer.ReceivedAt
	}
	for _, place := range answer.Stored {
		items[place-1].outcome, items[place-1].Seq = isNew, answer.Base+int64(place)
	}
	for _, place := range answer.TooOld {
		items[place-1].outcome = tooOld
	}
	for _, place := range answer.Duplicates {
		items[place-1].outcome = isDuplicate
	}
	for i, place := range answer.Conflicts {
		items[place-1].outcome, items[place-1].Seq = conflicts, answer.Originals[i]
	}
	for _, it := range items {
		if it.packed = nil; it.outcome != keyAbsent {
			in.known.add(it.Key)
		}
	}
	in.announce(items, answer.ReceivedAt)
	return nil
}

func (in *Inbox) announce(items []*item, due time.Time) {
	work := make([]Work, 0, len(items))
	for _, it := range items {
		if it.outcome == isNew {
			for _, route := range it.routes {
				work = append(work, Work{Route: route, Event: &it.Event})
			}
		}
	}
	if len(work) > 0 && in.Queued != nil {
		in.Queued(work, due)
	}
}
