package app

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/provider"
)

// demoDoor marks the events that the console made up.
const demoDoor event.Door = "demo"

func (a *App) newAdmin() (http.Handler, error) {
	options := admin.Options{
		Operator:  operate.New(operate.Options{DB: a.db, Catalog: a.catalog, Inbox: a.inbox}),
		Telemetry: a.telemetry, Config: a.Config, Log: a.Log, Version: a.Version,
	}
	if a.Dev && len(a.catalog.Sources) > 0 {
		options.Demo = a.admitDemo
	}
	return admin.New(options)
}

// AdminHandler serves the console, its API and the metrics.
func (a *App) AdminHandler() http.Handler { return a.admin }

// admitDemo gives the first source a sample in its sender's shape. It passes no door, since
// some senders sign with a private key that only they hold.
func (a *App) admitDemo(ctx context.Context) error {
	source := a.catalog.Sources[slices.Min(slices.Collect(maps.Keys(a.catalog.Sources)))]
	sample, err := provider.Sample(source.Config, "", nil)
	if err != nil {
		return err
	}
	_, err = a.inbox.Admit(ctx, source, demoDoor, event.Message{Body: sample.Body, Header: sample.Header})
	return err
}
