package catalog

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

const (
	// middlewarePrefix begins the path of a middleware's key space. A gateway's begins with a slash.
	middlewarePrefix = "go:"
	// A program may use one name for several middleware, so what divides its keys is a list.
	dividedSeparator = "; "
)

// ErrKeysLeftBehind is in the refusal of middleware whose key space has changed.
var ErrKeysLeftBehind = errors.New("worker.Idempotent")

// Middleware is an API that a program declares in code.
type Middleware struct {
	API               *config.API
	HasUser, HasScope bool
}

func (m Middleware) divided() string {
	has := map[bool]string{true: "a", false: "no"}
	return fmt.Sprintf("%s User and %s Scope", has[m.HasUser], has[m.HasScope])
}

// RegisterMiddleware records all of a program's middleware, and gives the namespace of each name. It
// refuses a change of Name, User or Scope after which old requests would pass as new.
func RegisterMiddleware(
	ctx context.Context, db *store.DB, deployment, was string, declared []Middleware,
) (map[string]string, error) {
	spaces := middlewareSpaces(declared)
	namespaces := map[string]string{}
	return namespaces, db.Tx(ctx, store.Limits{Statement: 5 * time.Second}, func(q *store.Queries) error {
		if err := q.LockSetup(ctx); err != nil {
			return err
		}
		stored, err := loadSpaces(ctx, q, deployment, was)
		if err != nil {
			return err
		}
		for _, space := range spaces {
			if err := errors.Join(stored.refuseTwin(space), stored.refuseReplacement(space, spaces)); err != nil {
				return fmt.Errorf("%w: %w", ErrKeysLeftBehind, err)
			}
			if err := stored.register(ctx, q, space); err != nil {
				return err
			}
			namespaces[space.api.Name] = space.api.Namespace
		}
		return nil
	})
}

// middlewareSpaces gives a key space for each name. Its target is the program, so that services which
// share a database are never taken for each other's earlier versions.
func middlewareSpaces(declared []Middleware) (spaces []keySpace) {
	var program string
	if build, ok := debug.ReadBuildInfo(); ok {
		program = build.Path
	}
	divisions := map[string][]string{}
	for _, m := range declared {
		divisions[m.API.Name] = append(divisions[m.API.Name], m.divided())
	}
	for name, each := range divisions {
		slices.Sort(each)
		spaces = append(spaces, keySpace{
			api: &config.API{Name: name}, path: middlewarePrefix + name, target: event.NewKey(program).String(),
			divided: strings.Join(slices.Compact(each), dividedSeparator),
		})
	}
	return spaces
}

// refuseReplacement fails if a key space is new to this program, and one that has keys is gone from it.
func (s storedSpaces) refuseReplacement(space keySpace, declared []keySpace) error {
	_, known := s.at(space.path)
	for _, old := range s.own {
		remains := slices.ContainsFunc(declared, func(other keySpace) bool { return other.path == old.Path })
		switch {
		case !old.HasKeys || old.Target != space.target:
		case !known && !remains:
			return fmt.Errorf("the Name %q is gone and %q is new, %s", old.Name, space.api.Name, forgetAdvice(old))
		case old.Path == space.path && !includes(old.Divided, space.divided) && !includes(space.divided, old.Divided):
			return fmt.Errorf("the API %q had %s, and now has %s, %s",
				old.Name, old.Divided, space.divided, forgetAdvice(old))
		}
	}
	return nil
}

// includes reports whether one list of divisions has all of another.
func includes(all, some string) bool {
	return !slices.ContainsFunc(strings.Split(some, dividedSeparator), func(one string) bool {
		return !strings.Contains(all, one)
	})
}
