package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/store"
)

// commitLimits lets one commit be prepared while another waits for the disk.
// Items is the size of a block of event numbers.
var commitLimits = store.GroupLimits{Commits: 2, Items: 1024, Bytes: 4 << 20}

const (
	maxWaitingBytes = 80 << 20
	// itemOverhead stands for an item's headers and bookkeeping in the byte limits.
	itemOverhead = 1 << 10
	// lockWait is how long a commit waits for another transaction that holds one of its keys.
	lockWait      = 250 * time.Millisecond
	commitTimeout = 10 * time.Second
	// maxQueueDelay is how far behind the commits may be before webhooks are refused at once.
	maxQueueDelay = time.Second
)

// job is a run of one caller's items. It commits whole, which keeps their order.
type job struct {
	items  []*item
	bytes  int
	done   chan error
	queued time.Time
	// callerGone is closed when nobody waits for the answer any more.
	callerGone <-chan struct{}
}

// newJob takes as many of the items as fit in one commit.
func newJob(ctx context.Context, items []*item) *job {
	j := &job{done: make(chan error, 1), queued: time.Now(), callerGone: ctx.Done()}
	for n, it := range items {
		size := len(it.Body) + itemOverhead
		if n > 0 && (n == commitLimits.Items || j.bytes+size > commitLimits.Bytes) {
			break
		}
		j.items, j.bytes = items[:n+1], j.bytes+size
	}
	return j
}

// Size implements store.Job.
func (j *job) Size() (items, bytes int) { return len(j.items), j.bytes }

// stale reports a job that was refused while it waited. Its sender will try again, and
// storing it now would make the jobs behind it late too.
func (j *job) stale() bool {
	select {
	case <-j.callerGone:
		return time.Since(j.queued) > maxQueueDelay
	default:
		return false
	}
}

// commit settles every job. Jobs that Postgres refuses together, as when one key is locked,
// go on in halves outside the group, so that they hold up neither it nor each other.
func (in *Inbox) commit(jobs []*job) {
	jobs = slices.DeleteFunc(jobs, func(j *job) bool {
		stale := j.stale()
		if stale {
			in.finish([]*job{j}, ErrOverloaded)
		}
		return stale
	})
	if len(jobs) == 0 {
		return
	}
	err := in.send(jobs)
	if err != nil && len(jobs) > 1 && !store.IsOutage(err) {
		go in.commit(jobs[:len(jobs)/2])
		go in.commit(jobs[len(jobs)/2:])
		return
	}
	if store.IsContention(err) {
		go func() { in.finish(jobs, in.resend(jobs)) }()
		return
	}
	in.finish(jobs, err)
}

// resend gives a job that stands alone a few more waits for its lock.
func (in *Inbox) resend(jobs []*job) (err error) {
	for range 4 {
		if err = in.send(jobs); !store.IsContention(err) {
			break
		}
	}
	return err
}

func (in *Inbox) finish(jobs []*job, err error) {
	for _, j := range jobs {
		in.waitingBytes.Add(-int64(j.bytes))
		j.done <- err
	}
}

func (in *Inbox) send(jobs []*job) error {
	var items []*item
	for _, j := range jobs {
		items = append(items, j.items...)
	}
	arguments := takeArguments()
	defer arguments.release()
	for _, it := range items {
		arguments.add(it)
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	answer, err := in.DB.Pipeline(store.Limits{Lock: lockWait}).Admit(ctx, arguments.AdmitParams)
	if err != nil {
		return err
	}
	var work []Work
	for i, it := range items {
		it.outcome, it.Seq, it.ReceivedAt = outcome(answer.Outcomes[i]), answer.Seqs[i], answer.ReceivedAt
		if it.outcome == isNew {
			for _, route := range it.routes {
				work = append(work, Work{Handler: route.Handler, Event: &it.Event})
			}
		}
	}
	if len(work) > 0 && in.Queued != nil {
		in.Queued(work, answer.ReceivedAt)
	}
	return nil
}
