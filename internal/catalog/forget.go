package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/store"
)

// APIPrefix tells an API's name from a source's, which has no dot.
const APIPrefix = "apis."

// Forget is an operator's word that some keys may stop counting.
type Forget struct {
	// Names are sources, and APIs after APIPrefix.
	Names []string
	Actor string
}

func (f Forget) record(ctx context.Context, q *store.Queries, sources []store.RegisteredSourcesRow, apis []store.RegisteredAPIsRow) error {
	var known []string
	for _, row := range sources {
		known = append(known, row.Name)
	}
	for _, row := range apis {
		known = append(known, APIPrefix+row.Name)
	}
	for _, name := range f.Names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--forget-keys: the database has no source or API %q: %s", name, config.Suggest(name, known))
		}
		if err := q.AuditForgottenKeys(ctx, f.Actor, name); err != nil {
			return err
		}
	}
	return nil
}

func (c *Catalog) refuseToForget(stored []store.RegisteredSourcesRow, apis []store.RegisteredAPIsRow, forget Forget) error {
	newcomer := c.sourceByID(0)
	for _, row := range stored {
		source := c.sourceByID(row.ID)
		switch {
		case !row.HasKeys || slices.Contains(forget.Names, row.Name):
		case source == nil && !row.Retired && newcomer != nil:
			return c.config.Locate(fmt.Errorf("source %q is gone and %q is new, so events that %[1]q has seen would pass as new. "+
				"If it is a rename, add \"was: %[1]s\" to %[2]q. If they are unrelated, run: onceward migrate --forget-keys %[1]s",
				row.Name, newcomer.Name), "sources", newcomer.Name)
		case source != nil && source.Identifier.Rule() != row.Identity:
			return c.config.Locate(&config.FieldError{Field: "id", Err: fmt.Errorf(
				"source %q took its IDs from %q and now would from %q, so events that it has seen would pass as new. "+
					"Restore the setting, or accept that with: onceward migrate --forget-keys %[1]s",
				row.Name, row.Identity, source.Identifier.Rule())}, "sources", source.Name)
		}
	}
	for _, row := range apis {
		if row.HasKeys && !slices.Contains(forget.Names, APIPrefix+row.Name) {
			if err := c.refuseToMove(row, apis); err != nil {
				return err
			}
		}
	}
	return nil
}
