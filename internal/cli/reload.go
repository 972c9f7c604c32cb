package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/onceward/onceward/internal/app"
	"github.com/onceward/onceward/internal/config"
)

// hearHangups gives the SIGHUPs that ask for a reload; those that come during one count as one more.
// The SIGHUP of a terminal that was closed ends the context instead.
func hearHangups(ctx context.Context) (context.Context, <-chan struct{}) {
	ctx, stop := context.WithCancel(ctx)
	onTerminal := func() bool { return term.IsTerminal(syscall.Stderr) }
	signals, reloads, wasOnTerminal := make(chan os.Signal, 1), make(chan struct{}, 1), onTerminal()
	signal.Notify(signals, syscall.SIGHUP)
	go func() {
		for range signals {
			if wasOnTerminal && !onTerminal() {
				stop()
				continue
			}
			select {
			case reloads <- struct{}{}:
			default:
			}
		}
	}()
	return ctx, reloads
}

// reload has a server run the configuration that load now gives.
func (env *environment) reload(ctx context.Context, server *app.App, load func() (*config.Config, error)) error {
	var cfg *config.Config
	err := server.Reload(ctx, func() (_ *config.Config, err error) {
		cfg, err = load()
		return cfg, err
	})
	if err == nil {
		setLogLevel(cfg.Log.Level)
		server.Log.Info("reloaded", zap.String("file", cfg.File()))
		env.flushLog()
	}
	return err
}
