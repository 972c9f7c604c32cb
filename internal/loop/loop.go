// Package loop paces background work.
package loop

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Repeat runs step until ctx ends, with a pause after each run. It logs only the first failure
// in a row, since an outage would otherwise fill the log.
func Repeat(ctx context.Context, log *zap.Logger, what string, pause time.Duration, step func(context.Context) error) {
	for failing := false; ctx.Err() == nil; Sleep(ctx, pause) {
		err := step(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn(what+" failed, and will be tried again", zap.Error(err))
		}
		failing = err != nil
	}
}
