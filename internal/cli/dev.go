package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/app"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/devstack"
)

var _ = register(groupTry, "dev", "Run on a private Postgres and NATS, with nothing to set up.", &devCmd{})

type devCmd struct {
	Listen      string `default:"127.0.0.1:8080" help:"The address for webhooks and APIs. Default: ${default}." placeholder:"ADDRESS"`
	AdminListen string `default:"127.0.0.1:8081" help:"The address of the console. Default: ${default}." placeholder:"ADDRESS"`
	SQL         string `help:"SQL to run first, such as your tables' CREATE TABLE IF NOT EXISTS." placeholder:"FILE"`
	Reset       bool   `help:"Delete the data of earlier runs first."`
}

func (*devCmd) Help() string {
	return "It runs onceward.yaml if there is one, and otherwise a source named demo. It reloads when the file changes. " +
		"Its data stays in " + devDir + "/, and other commands in this folder find it by themselves.\n\n" +
		examples("onceward dev", "onceward dev --sql schema.sql", "onceward dev --listen 127.0.0.1:9080 --admin-listen 127.0.0.1:9081")
}

// devRun is a dev whose Postgres and NATS are up.
type devRun struct {
	env      *environment
	postgres *devstack.Postgres
	session  devSession
	sqlFile  string
	// prepared is the database that has had its SQL.
	prepared string
}

const devPoll = 500 * time.Millisecond

func (c *devCmd) Run(ctx context.Context, env *environment) error {
	if err := claimDevDir(env, c.Reset); err != nil {
		return err
	}
	if err := writeDemo(); err != nil {
		return err
	}
	d := &devRun{env: env, sqlFile: c.SQL}
	// Until the servers are up, any URL will do to show the file's mistakes.
	d.session.Given = config.Given{Database: "pending", NATS: "pending", Listen: c.Listen, AdminListen: c.AdminListen}
	if _, err := d.load(); err != nil {
		return err
	}
	if err := d.startStack(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	if err := d.prepareDatabase(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	return d.serveUntilStopped(ctx)
}

// file is --config, else onceward.yaml, else the demo.
func (d *devRun) file() string {
	if _, err := os.Stat(defaultConfig); err == nil {
		return cmp.Or(d.env.flags.Config, defaultConfig)
	}
	return cmp.Or(d.env.flags.Config, demoFile)
}

func (d *devRun) load() (*config.Config, error) {
	d.session.File = d.file()
	cfg, err := d.session.Load(d.session.File, config.Everything)
	if err != nil {
		return nil, err
	}
	if !cfg.Has("log", "format") {
		cfg.Log.Format = "console"
	}
	_, err = catalog.Compile(cfg)
	return cfg, err
}

func (d *devRun) startStack(ctx context.Context) (err error) {
	fmt.Fprintf(d.env.stderr, "Starting Postgres and NATS in %s/\n", devDir)
	if d.postgres, err = devstack.StartPostgres(ctx, devstack.PostgresOptions{Dir: devPostgresDir}); err != nil {
		return err
	}
	d.env.onClose(d.postgres.Stop)
	broker, err := devstack.StartNATS(devstack.NATSOptions{Dir: devNATSDir})
	if err != nil {
		return err
	}
	d.env.onClose(broker.Stop)
	d.session.NATS = broker.URL()
	return nil
}

// prepareDatabase gives the demo a database apart, or its leaving would look like a renamed source.
func (d *devRun) prepareDatabase(ctx context.Context) (err error) {
	name, script := "dev", ""
	if d.file() == demoFile {
		name, script = "demo", demoTable
	}
	if d.session.Database, err = d.postgres.CreateDatabase(ctx, name); err != nil || d.prepared == name {
		return err
	}
	if d.sqlFile != "" {
		text, err := os.ReadFile(d.sqlFile)
		if err != nil {
			return err
		}
		script += strings.TrimPrefix(string(text), "\ufeff")
	}
	conn, err := pgx.Connect(ctx, d.session.Database)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, script); err != nil {
		return fmt.Errorf("%s: %w\nIt runs at every start, so write IF NOT EXISTS, or pass --reset", cmp.Or(d.sqlFile, demoFile), err)
	}
	d.prepared = name
	return nil
}

// serveUntilStopped keeps Postgres up through a failed start, since the fix is often a table to create there.
func (d *devRun) serveUntilStopped(ctx context.Context) error {
	var shown string
	for ctx.Err() == nil {
		unchanged, cancel := d.untilEdited(ctx)
		server, cfg, err := d.build(unchanged)
		if err == nil {
			err = server.Serve(unchanged, func(listen, admin net.Addr) { d.ready(cfg, listen, admin) })
			cancel()
			if taken, ok := errors.AsType[*net.OpError](err); ok && errors.Is(err, syscall.EADDRINUSE) {
				return fmt.Errorf("%s is in use: stop what listens there, or choose other ports with --listen and --admin-listen", taken.Addr)
			} else if err != nil {
				return err
			}
			shown = ""
			continue
		}
		if unchanged.Err() == nil && err.Error() != shown {
			shown = err.Error()
			d.publish()
			d.env.complain(err)
			fmt.Fprintf(d.env.stderr, "\nWaiting for the fix. Edits and new tables are picked up; a variable needs Ctrl-C and a new start.\n"+
				"To create a table, use --sql FILE or: psql '%s'\n\n", d.session.Database)
		}
		select {
		case <-unchanged.Done():
		case <-time.After(2 * devPoll):
		}
		cancel()
	}
	return nil
}

func (d *devRun) build(ctx context.Context) (*app.App, *config.Config, error) {
	if err := d.prepareDatabase(ctx); err != nil {
		return nil, nil, err
	}
	cfg, err := d.load()
	if err != nil {
		return nil, nil, err
	}
	if err := createStreams(ctx, cfg); err != nil {
		return nil, nil, err
	}
	options := d.env.appOptions(cfg, d.env.logger(cfg.Log))
	options.Dev = true
	server, err := app.New(ctx, options)
	return server, cfg, err
}

// untilEdited ends when the file changes, or when onceward.yaml comes or goes.
func (d *devRun) untilEdited(ctx context.Context) (context.Context, context.CancelFunc) {
	content := func() string {
		text, _ := os.ReadFile(d.file())
		return string(text)
	}
	ctx, cancel := context.WithCancel(ctx)
	before := content()
	go func() {
		for ctx.Err() == nil && content() == before {
			time.Sleep(devPoll)
		}
		cancel()
	}()
	return ctx, cancel
}

func (d *devRun) publish() {
	if err := d.session.save(); err != nil {
		d.env.complain(err)
	}
}

func (d *devRun) ready(cfg *config.Config, listen, admin net.Addr) {
	d.session.Listen, d.session.AdminListen = listen.String(), admin.String()
	d.publish()
	d.env.flushLog()
	printWelcome(d.env.stdout, cfg, d.session)
}
