package cli

import (
	"context"
	"fmt"
)

var _ = register(groupRun, "migrate", "Create or upgrade Onceward's tables, without serving.", &migrateCmd{})

type migrateCmd struct {
	ForgetKeys []string `help:"Accept that this source's old events may pass as new, after its id changed or it was removed." placeholder:"SOURCE"`
}

func (*migrateCmd) Help() string {
	return "It also records new and renamed sources and handlers. serve does both at its start.\n\n" +
		examples("onceward migrate", "onceward migrate --forget-keys partner")
}

func (c *migrateCmd) Run(ctx context.Context, env *environment) error {
	w, err := env.connect(ctx)
	if err != nil {
		return err
	}
	applied, err := w.db.Migrate(ctx)
	if err != nil {
		return err
	}
	if err := w.catalog.Register(ctx, w.db, c.ForgetKeys); err != nil {
		return err
	}
	for _, source := range c.ForgetKeys {
		fmt.Fprintf(env.stdout, "Events that %s has seen may now pass as new.\n", source)
	}
	_, err = fmt.Fprintf(env.stdout, "The schema \"onceward\" is up to date. Migrations applied now: %d.\n", applied)
	return err
}
