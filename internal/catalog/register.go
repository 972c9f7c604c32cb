package catalog

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/store"
)

// Resolve fills in the IDs that the database has, and changes nothing there.
func (c *Catalog) Resolve(ctx context.Context, db *store.DB) error {
	_, err := c.resolve(ctx, db.Queries)
	return err
}

// Check is Resolve, and then fails where Register would.
func (c *Catalog) Check(ctx context.Context, db *store.DB) error {
	stored, err := c.resolve(ctx, db.Queries)
	if err != nil {
		return err
	}
	apis, err := db.RegisteredAPIs(ctx)
	if err != nil {
		return err
	}
	return c.refuseToForget(stored, apis, Forget{})
}

// Register records new and renamed sources, handlers and APIs, and fills in every ID. It refuses
// a change after which old events or requests would pass as new, unless forget allows it.
func (c *Catalog) Register(ctx context.Context, db *store.DB, forget Forget) error {
	return db.Tx(ctx, store.Limits{Statement: 10 * time.Minute}, func(q *store.Queries) error {
		if err := q.LockSetup(ctx); err != nil {
			return err
		}
		// A migration may be waited for long, but a replica that freezes here must not hold up others.
		if err := q.BeginWork(ctx, db.Work(store.Limits{Statement: 5 * time.Second})); err != nil {
			return err
		}
		stored, err := c.resolve(ctx, q)
		if err != nil {
			return err
		}
		apis, err := q.RegisteredAPIs(ctx)
		if err != nil {
			return err
		}
		if err := forget.record(ctx, q, stored, apis); err != nil {
			return err
		}
		if err := c.refuseToForget(stored, apis, forget); err != nil {
			return err
		}
		if err := c.registerAPIs(ctx, q, apis); err != nil {
			return err
		}
		if err := c.registerSources(ctx, q, stored); err != nil {
			return err
		}
		return c.registerHandlers(ctx, q)
	})
}

func (c *Catalog) resolve(ctx context.Context, q *store.Queries) ([]store.RegisteredSourcesRow, error) {
	sources, err := q.RegisteredSources(ctx)
	if err != nil {
		return nil, err
	}
	handlers, err := q.RegisteredHandlers(ctx)
	if err != nil {
		return nil, err
	}
	var known []record
	for _, row := range sources {
		known = append(known, record{Registration{row.Name, row.ID, row.Scope}, row.FormerNames})
	}
	err = identify(c, "sources", c.Sources, known, func(s *Source) (*Registration, string) { return &s.Registration, s.Config.Was })
	if err != nil {
		return nil, err
	}
	known = nil
	for _, row := range handlers {
		known = append(known, record{Registration{row.Name, row.ID, row.Scope}, row.FormerNames})
	}
	return sources, identify(c, "handlers", c.Handlers, known, func(h *Handler) (*Registration, string) { return &h.Registration, h.Config.Was })
}

// identify gives each entry its record's ID and scope, or ID 0 and the scope that it would get.
func identify[E Source | Handler](c *Catalog, section string, entries map[string]*E, known []record, open func(*E) (*Registration, string)) error {
	was := map[string]string{}
	for name, entry := range entries {
		_, was[name] = open(entry)
	}
	paired, blamed, err := pair(was, known)
	if err != nil {
		return c.config.Locate(err, section, blamed)
	}
	for name, entry := range entries {
		registration, _ := open(entry)
		registration.ID, registration.Scope = paired[name].ID, paired[name].Scope
		if registration.ID == 0 {
			registration.Scope = freshScope(name, known)
		}
	}
	return nil
}

// sourceByID returns the first source, by name, with an ID, or nil.
func (c *Catalog) sourceByID(id int32) *Source {
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		if c.Sources[name].ID == id {
			return c.Sources[name]
		}
	}
	return nil
}

func (c *Catalog) registerSources(ctx context.Context, q *store.Queries, stored []store.RegisteredSourcesRow) (err error) {
	for _, row := range stored {
		if source := c.sourceByID(row.ID); source != nil {
			err = q.ReviseSource(ctx, store.ReviseSourceParams{ID: row.ID, Name: source.Name, Identity: source.Identifier.Rule()})
		} else if !row.Retired && len(c.Sources) > 0 { // A replica with only APIs says nothing of sources.
			err = q.RetireSource(ctx, row.ID)
		}
		if err != nil {
			return err
		}
	}
	for source := c.sourceByID(0); source != nil && err == nil; source = c.sourceByID(0) {
		source.ID, err = q.RegisterSource(ctx, store.RegisterSourceParams{Name: source.Name, Scope: source.Scope, Identity: source.Identifier.Rule()})
	}
	return err
}

func (c *Catalog) registerHandlers(ctx context.Context, q *store.Queries) (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.Handlers)) {
		if h := c.Handlers[name]; h.ID != 0 {
			err = q.RenameHandler(ctx, name, h.ID)
		} else {
			h.ID, err = q.RegisterHandler(ctx, name, h.Scope)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
