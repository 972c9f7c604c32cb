package store

import "sync"

// GroupLimits bounds a group commit.
type GroupLimits struct {
	// Commits is how many may be in flight at once.
	Commits int
	// Items and Bytes bound one commit, unless its first job alone is larger.
	Items int
	Bytes int
}

// Job is work that can share a commit.
type Job interface {
	Size() (items, bytes int)
}

// Group gives whatever arrives during one commit to the next. It has no timer, so a lone
// job waits for nothing, and it runs no goroutine while it is idle.
type Group[J Job] struct {
	limits GroupLimits
	commit func([]J)

	mu      sync.Mutex
	waiting []J
	running int
}

// NewGroup returns a group that passes jobs to commit in the order of their arrival.
func NewGroup[J Job](limits GroupLimits, commit func([]J)) *Group[J] {
	return &Group[J]{limits: limits, commit: commit}
}

// Add queues a job and returns at once. The caller bounds how many are waiting.
func (g *Group[J]) Add(job J) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, job)
	if g.running < g.limits.Commits {
		g.running++
		go func() {
			for jobs := g.next(); jobs != nil; jobs = g.next() {
				g.commit(jobs)
			}
		}()
	}
}

// Oldest returns the job that has waited longest for a commit, if any waits.
func (g *Group[J]) Oldest() (job J, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		return job, false
	}
	return g.waiting[0], true
}

func (g *Group[J]) next() []J {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		g.running--
		return nil
	}
	count, items, bytes := 0, 0, 0
	for _, job := range g.waiting {
		moreItems, moreBytes := job.Size()
		items, bytes = items+moreItems, bytes+moreBytes
		if count > 0 && (items > g.limits.Items || bytes > g.limits.Bytes) {
			break
		}
		count++
	}
	jobs := g.waiting[:count:count]
	// A copy, or the queue's array would keep finished jobs and their bodies alive.
	g.waiting = append([]J(nil), g.waiting[count:]...)
	return jobs
}
