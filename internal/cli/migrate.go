package cli

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/migrate"
)

var _ = register(groupRun, "migrate", "Create or upgrade Onceward's tables, without serving.", &migrateCmd{})

type migrateCmd struct {
	actorFlag
	verdict

	ForgetKeys []string `help:"Accept that what a source, or apis.NAME, has seen may pass as new after a change of its settings." placeholder:"NAME"`
}

func (*migrateCmd) Help() string {
	return "It also records new and renamed sources, handlers and APIs. serve does both at its start.\n\n" +
		examples("onceward migrate", "onceward migrate --forget-keys partner", "onceward migrate --forget-keys apis.payments")
}

func (c *migrateCmd) Run(ctx context.Context, env *environment) error {
	w, err := env.connect(ctx)
	if err != nil {
		return err
	}
	applied, err := migrate.Up(ctx, w.db, zap.NewNop())
	if err != nil {
		return err
	}
	if err := w.catalog.Register(ctx, w.db, catalog.Forget{Names: c.ForgetKeys, Actor: c.actor()}); err != nil {
		return err
	}
	for _, name := range c.ForgetKeys {
		fmt.Fprintf(env.stderr, "What %s has seen may now pass as new.\n", name)
	}
	return c.print(env, map[string]int{"applied": applied}, `The schema "onceward" is up to date. Migrations applied now: %d.`, applied)
}
