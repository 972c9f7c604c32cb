package idempotency

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

const (
	// commitTimeout bounds one commit, and separately a job's wait for its turn.
	commitTimeout = 10 * time.Second
	// A shared commit gives up on a locked row quickly. A key on its own may wait longer.
	sharedLockWait = 250 * time.Millisecond
	loneLockWait   = 2 * time.Second
	// loneCommits is how many connections may wait for locked rows.
	loneCommits = 2
)

// ticket is a job's place in a group commit.
type ticket struct {
	hash   event.Key
	queued time.Time
	done   chan error
}

func (t *ticket) place() *ticket { return t }

type job interface {
	store.Job
	place() *ticket
}

// batcher commits jobs together, sorted by key so that two commits cannot deadlock. It takes no
// context from a job, so no client can cancel its neighbours.
type batcher[J job] struct {
	db    *store.DB
	group *store.Group[J]
	write func(context.Context, store.Pipeline, []J) error
	lone  chan struct{}
}

func newBatcher[J job](db *store.DB, write func(context.Context, store.Pipeline, []J) error) *batcher[J] {
	b := &batcher[J]{db: db, write: write, lone: make(chan struct{}, loneCommits)}
	b.group = store.NewGroup(store.GroupLimits{Commits: 1, Items: 256, Bytes: 4 << 20}, func(jobs []J) {
		slices.SortStableFunc(jobs, func(a, b J) int { return bytes.Compare(a.place().hash[:], b.place().hash[:]) })
		b.commit(jobs)
	})
	return b
}

// do returns once the job is committed or has failed.
func (b *batcher[J]) do(hash event.Key, j J) error {
	t := j.place()
	*t = ticket{hash: hash, queued: time.Now(), done: make(chan error, 1)}
	b.group.Add(j)
	return <-t.done
}

// commit halves a batch that Postgres refused, out of the queue's way, until the key that is to
// blame stands alone.
func (b *batcher[J]) commit(jobs []J) {
	jobs = dropStale(jobs)
	err := b.try(jobs, sharedLockWait)
	switch {
	case err == nil || store.IsOutage(err):
		finish(jobs, err)
	case jobs[0].place().hash != jobs[len(jobs)-1].place().hash:
		half := len(jobs) / 2
		go b.commit(jobs[:half:half])
		go b.commit(jobs[half:])
	default:
		select {
		case b.lone <- struct{}{}:
			go func() {
				defer func() { <-b.lone }()
				finish(jobs, b.try(jobs, loneLockWait))
			}()
		default:
			finish(jobs, err)
		}
	}
}

func (b *batcher[J]) try(jobs []J, lockWait time.Duration) error {
	if len(jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	return b.write(ctx, b.db.Pipeline(store.Limits{Lock: lockWait}), jobs)
}

// dropStale fails the jobs that have waited too long, so that a stalled database drains the
// queue at once and not one timeout at a time.
func dropStale[J job](jobs []J) []J {
	oldest := time.Now().Add(-commitTimeout)
	return slices.DeleteFunc(jobs, func(j J) bool {
		stale := j.place().queued.Before(oldest)
		if stale {
			j.place().done <- context.DeadlineExceeded
		}
		return stale
	})
}

func finish[J job](jobs []J, err error) {
	for _, j := range jobs {
		j.place().done <- err
	}
}
