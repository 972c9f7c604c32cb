package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/store"
)

// keySpace is what, besides the key, decides whether two requests to an API are one.
type keySpace struct {
	api *config.API
	// path is the API's, or middlewarePrefix and its name.
	path string
	// divided says what keeps the keys under the path apart. It is stored, and compared at each start.
	divided string
	// target tells two deployments' APIs from one API under two names. It is empty if it is not known.
	target string
}

type storedSpace = store.KeySpacesRow

func isMiddleware(row storedSpace) bool { return strings.HasPrefix(row.Path, middlewarePrefix) }

// storedSpaces is every deployment's key spaces, as one of them sees them.
type storedSpaces struct {
	deployment string
	// own also has those of the deployment's former name, at the paths where it has none.
	own, others []storedSpace
}

func loadSpaces(ctx context.Context, q *store.Queries, deployment, was string) (storedSpaces, error) {
	s := storedSpaces{deployment: deployment}
	rows, err := readSpaces(ctx, q)
	for _, row := range rows {
		replaced := func(other storedSpace) bool { return other.Deployment == deployment && other.Path == row.Path }
		if row.Deployment == deployment || (row.Deployment == was && !slices.ContainsFunc(rows, replaced)) {
			s.own = append(s.own, row)
		} else {
			s.others = append(s.others, row)
		}
	}
	return s, err
}

// readSpaces also reads format 1, since a start checks before it migrates.
func readSpaces(ctx context.Context, q *store.Queries) (rows []storedSpace, err error) {
	// Of the tables that KeySpaces reads, this one is made last.
	if migrated, err := q.TableExists(ctx, "onceward.clock"); err != nil {
		return nil, err
	} else if migrated {
		return q.KeySpaces(ctx)
	}
	old, err := q.FirstFormatKeySpaces(ctx)
	for _, row := range old {
		rows = append(rows, storedSpace(row))
	}
	return rows, err
}

func (s storedSpaces) at(path string) (storedSpace, bool) {
	return find(s.own, func(row storedSpace) bool { return row.Path == path })
}

// refuseTwin fails if a new key space may be another deployment's API under a new name. Sharing its keys
// and leaving them behind could each be wrong, so the operator must say which it is.
func (s storedSpaces) refuseTwin(space keySpace) error {
	twin, found := find(s.others, func(row storedSpace) bool {
		return row.HasKeys && row.Path == space.path && row.Name == space.api.Name &&
			(row.Target == space.target || row.Target == "" || space.target == "")
	})
	if _, known := s.at(space.path); known || !found {
		return nil
	}
	return fmt.Errorf("the deployment %q has keys for an API %q that looks the same as this one. "+
		"If %q is a new name for that deployment, add \"was: %[1]s\" to keep the keys. "+
		"If it is another deployment, give this API another name", twin.Deployment, twin.Name, s.deployment)
}

// register stores a key space, and fills in its API's Namespace.
func (s storedSpaces) register(ctx context.Context, q *store.Queries, space keySpace) error {
	old, known := s.at(space.path)
	if known {
		if err := q.DropKeySpace(ctx, old.Deployment, old.Path); err != nil {
			return err
		}
	}
	api := space.api
	api.Namespace = cmp.Or(old.Namespace, s.freshNamespace(space.path))
	return q.RegisterKeySpace(ctx, store.RegisterKeySpaceParams{
		Deployment: s.deployment, Path: space.path, Namespace: api.Namespace, Name: api.Name,
		Labels:  slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(old.Labels), api.Label())))),
		Divided: space.divided, Target: cmp.Or(space.target, old.Target),
	})
}

// freshNamespace is the deployment's name, unless a deployment that once had this name still keeps keys under it.
func (s storedSpaces) freshNamespace(path string) string {
	namespace := s.deployment
	taken := func(row storedSpace) bool { return row.Path == path && row.Namespace == namespace }
	for n := 2; slices.ContainsFunc(s.others, taken); n++ {
		namespace = fmt.Sprintf("%s.%d", s.deployment, n)
	}
	return namespace
}

// names gives what --forget-keys accepts.
func (s storedSpaces) names() (names []string) {
	for _, row := range s.own {
		names = append(names, APIPrefix+row.Name)
	}
	return names
}

// forgetAdvice ends the refusal of a change that would leave keys behind.
func forgetAdvice(old storedSpace) string {
	return fmt.Sprintf("so the retry of a request that it has seen would run again. "+
		"If this is another deployment than %q, give it its own \"name\". "+
		"Otherwise restore the setting or, once no client is retrying, accept that with: "+
		"onceward migrate --forget-keys %s", old.Deployment, APIPrefix+old.Name)
}
