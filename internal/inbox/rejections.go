package inbox

import (
	"context"
	"sync"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/store"
)

// rejections are counted in memory, so that unsigned requests cost the database nothing each.
type rejections struct {
	mu     sync.Mutex
	counts map[rejection]int64
}

type rejection struct {
	sourceID int32
	cause    string
}

func (r *rejections) add(kind rejection, count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = map[rejection]int64{}
	}
	r.counts[kind] += count
}

func (r *rejections) take() map[rejection]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.counts
	r.counts = nil
	return counts
}

// Reject counts a request that a door refused. The cause comes from a fixed set.
func (in *Inbox) Reject(source *catalog.Source, cause string) {
	in.rejections.add(rejection{source.ID, cause}, 1)
	in.Telemetry.Rejected(source.Name, cause)
}

// SaveRejections stores the counts so far, or keeps them for the next call.
func (in *Inbox) SaveRejections(ctx context.Context) error {
	counts := in.rejections.take()
	if len(counts) == 0 {
		return nil
	}
	var rows store.TallyRejectionsParams
	for kind, count := range counts {
		rows.SourceIds = append(rows.SourceIds, kind.sourceID)
		rows.Causes = append(rows.Causes, kind.cause)
		rows.Counts = append(rows.Counts, count)
	}
	err := in.DB.TallyRejections(ctx, rows)
	if err != nil {
		for kind, count := range counts {
			in.rejections.add(kind, count)
		}
	}
	return err
}
