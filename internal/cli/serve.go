package cli

import (
	"context"
	"net"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/app"
	"github.com/onceward/onceward/internal/config"
)

var _ = register(groupRun, "serve", "Take events and run their handlers.", &serveCmd{})

type serveCmd struct {
	Listen      string `help:"Stands in for the file's listen." placeholder:"ADDRESS"`
	AdminListen string `help:"Stands in for the file's admin.listen." placeholder:"ADDRESS"`
}

func (*serveCmd) Help() string {
	return "It migrates and checks first. Any number of replicas may share a database. " +
		"SIGTERM closes the doors and drains; a second signal exits at once.\n\n" +
		examples("onceward serve", "onceward serve --config /etc/onceward/onceward.yaml",
			"onceward serve --listen :9080 --admin-listen 127.0.0.1:9081")
}

func (c *serveCmd) Run(ctx context.Context, env *environment) error {
	cfg, err := env.loadWith(config.Given{Listen: c.Listen, AdminListen: c.AdminListen}, config.Everything)
	if err != nil {
		return err
	}
	log := env.logger(cfg.Log)
	server, err := app.New(ctx, env.appOptions(cfg, log))
	if err != nil {
		return unlessStopped(ctx, err)
	}
	return server.Serve(ctx, func(_, _ net.Addr) { env.flushLog() })
}

func (env *environment) appOptions(cfg *config.Config, log *zap.Logger) app.Options {
	return app.Options{Config: cfg, Log: log, Bindings: env.bindings, Version: version()}
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
