package cli

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/app"
	"github.com/onceward/onceward/internal/config"
)

var _ = register(groupRun, "check", "Check the configuration and its SQL, and change nothing.", &checkCmd{})

type checkCmd struct{}

func (*checkCmd) Help() string {
	return "It fails wherever serve would refuse to start, so run it before a deploy. " +
		"Handlers' SQL is prepared on the database, and never run.\n\n" +
		examples("onceward check", "onceward check --config next.yaml")
}

func (*checkCmd) Run(ctx context.Context, env *environment) error {
	cfg, err := env.load(config.Everything)
	if err != nil {
		return err
	}
	if err := app.Check(ctx, env.appOptions(cfg, env.logger(config.Log{Level: "warn", Format: "console"}))); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.stdout, "%s is ready to serve. Sources: %d, handlers: %d, APIs: %d.\n",
		cfg.File(), len(cfg.Sources), len(cfg.Handlers), len(cfg.APIs))
	return err
}
