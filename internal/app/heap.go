package app

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapHeadroom is the garbage allowed between collections, or half the live heap if that is
// more. Go's default, as much again as is live, collects a small heap without pause and
// doubles a large one.
const heapHeadroom = 40 << 20

// paceCollector adjusts the collector after each collection until ctx ends, unless GOGC is set.
func paceCollector(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Go also keeps the heap at no less than 4 MiB times the percentage.
	percent := 100 * heapHeadroom / max(live[0].Value.Uint64(), 4<<20)
	debug.SetGCPercent(int(max(percent, 50))) //nolint:gosec // At most 1,000.
	runtime.AddCleanup(new([32]byte), paceCollector, ctx)
}
