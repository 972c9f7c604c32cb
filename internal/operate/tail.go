package operate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/store"
)

const (
	// lookBack is how many blocks before a tail's start may still be on their way to a commit.
	lookBack = 10_000
	tailPoll = 250 * time.Millisecond
	// tailRows holds several blocks, so one that it cuts short is never the only one.
	tailRows = 4 * store.BlockSize
)

// Follower finds events as they commit. Their numbers do not commit in order, so it keeps
// asking for each block that it has passed over, until no transaction could still fill it.
type Follower struct {
	operator *Operator
	filter   Filter
	head     int64
	// gaps maps each missing block to a transaction ID that is later than its owner's.
	gaps map[int64]int64
}

// Follow starts after the events that are stored now.
func (o *Operator) Follow(ctx context.Context, filter Filter) (*Follower, error) {
	if filter.asksForDead() {
		return nil, invalidf("tail shows events as they arrive, before they can fail: use onceward dead list")
	}
	f := &Follower{operator: o, filter: filter, gaps: map[int64]int64{}}
	missing, err := read(ctx, o, func(s snapshot) (missing []int64, err error) {
		if _, err = f.match(ctx, s, nil); err != nil {
			return nil, err
		}
		if f.head, err = s.LastBlock(ctx, store.BlockSize); err != nil {
			return nil, err
		}
		recent := blocksBetween(max(0, f.head-lookBack), f.head+1)
		filled, err := s.FilledBlocks(ctx, recent, store.BlockSize)
		slices.Sort(filled)
		return slices.DeleteFunc(recent, func(block int64) bool {
			_, found := slices.BinarySearch(filled, block)
			return found
		}), err
	})
	if err != nil {
		return nil, err
	}
	return f, f.noteGaps(ctx, missing)
}

// Next waits for events that match, and gives each of them once. After an error, call it again or give up.
func (f *Follower) Next(ctx context.Context) ([]Event, error) {
	for {
		head := f.head
		if events, err := f.poll(ctx); err != nil || len(events) > 0 {
			return events, err
		}
		if caughtUp := f.head-head <= tailRows/store.BlockSize; caughtUp && !loop.Sleep(ctx, tailPoll) {
			return nil, ctx.Err()
		}
	}
}

// advance is what one poll learned. The follower changes only once all of it is known.
type advance struct {
	events          []Event
	head            int64
	filled, missing []int64
	oldestRunning   int64
}

func (f *Follower) poll(ctx context.Context) ([]Event, error) {
	a, err := read(ctx, f.operator, func(s snapshot) (advance, error) { return f.look(ctx, s) })
	if err != nil {
		return nil, err
	}
	if err := f.noteGaps(ctx, a.missing); err != nil {
		return nil, err
	}
	f.head = a.head
	for _, block := range a.filled {
		delete(f.gaps, block)
	}
	maps.DeleteFunc(f.gaps, func(_, after int64) bool { return after < a.oldestRunning })
	return a.events, nil
}

func (f *Follower) look(ctx context.Context, s snapshot) (a advance, err error) {
	if a.oldestRunning, err = s.OldestTransaction(ctx); err != nil {
		return a, err
	}
	if a.filled, err = s.FilledBlocks(ctx, slices.Sorted(maps.Keys(f.gaps)), store.BlockSize); err != nil {
		return a, err
	}
	var seqs []int64
	for _, block := range a.filled {
		late, err := s.SeqsFrom(ctx, block*store.BlockSize, store.BlockSize)
		if err != nil {
			return a, err
		}
		seqs = append(seqs, slices.DeleteFunc(late, func(seq int64) bool { return seq/store.BlockSize != block })...)
	}
	fresh, err := s.SeqsFrom(ctx, (f.head+1)*store.BlockSize, tailRows)
	if err != nil {
		return a, err
	}
	if len(fresh) == tailRows {
		cutShort := fresh[tailRows-1] / store.BlockSize
		fresh = slices.DeleteFunc(fresh, func(seq int64) bool { return seq/store.BlockSize == cutShort })
	}
	a.head = f.head
	for _, seq := range fresh {
		a.missing, a.head = append(a.missing, blocksBetween(a.head, seq/store.BlockSize)...), seq/store.BlockSize
	}
	if seqs = append(seqs, fresh...); len(seqs) > 0 {
		a.events, err = f.match(ctx, s, seqs)
	}
	return a, err
}

func (f *Follower) match(ctx context.Context, s snapshot, seqs []int64) ([]Event, error) {
	x, err := s.search(ctx, f.filter)
	if err != nil {
		return nil, err
	}
	x.narrow(seqs)
	found, err := s.findEvents(ctx, x, walk{most: len(seqs), oldestFirst: true})
	if err != nil {
		return nil, err
	}
	return s.describeEvents(ctx, seqsOf(found))
}

// noteGaps takes its transaction ID after the gaps were seen. Their owners had theirs before they took their blocks.
func (f *Follower) noteGaps(ctx context.Context, blocks []int64) error {
	if len(blocks) == 0 {
		return nil
	}
	after, err := f.operator.DB.NewTransaction(ctx)
	if err != nil {
		return err
	}
	for _, block := range blocks {
		f.gaps[block] = after
	}
	return nil
}

// blocksBetween leaves out both ends.
func blocksBetween(low, high int64) (blocks []int64) {
	for block := low + 1; block < high; block++ {
		blocks = append(blocks, block)
	}
	return blocks
}
