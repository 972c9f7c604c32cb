package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

// keySpace is what, besides the key, decides whether two requests to an API are one.
type keySpace struct {
	name, path string
	// divided says what keeps the keys under the path apart. It is stored, and compared at each start.
	divided string
}

func (c *Catalog) addKeySpaces() error {
	for _, name := range slices.Sorted(maps.Keys(c.config.APIs)) {
		api := c.config.APIs[name]
		scope, err := event.ParseSelectors(api.Scope)
		if err != nil {
			return c.config.Locate(&config.FieldError{Field: "scope", Err: err}, "apis", name)
		}
		divided := "no scope"
		if len(scope) > 0 {
			divided = "the scope " + scope.String()
		}
		if api.AuthURL != "" || c.config.Unset("apis", name, "auth_url") {
			divided += " and the user in auth_url's " + strings.ToLower(api.UserHeader)
		} else {
			divided += " and no auth_url"
		}
		c.spaces = append(c.spaces, keySpace{name: name, path: api.Path, divided: divided})
	}
	return nil
}

func covers(prefix, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(prefix, "/")+"/")
}

// heir finds the API that takes the place of a stored one: by its path, else by its name, else the
// nearest above it. It is nil if none does, as on a replica that serves other APIs.
func (c *Catalog) heir(old store.RegisteredAPIsRow) (found *keySpace) {
	for i, space := range c.spaces {
		if covers(space.path, old.Path) && (found == nil || len(space.path) > len(found.path)) {
			found = &c.spaces[i]
		}
	}
	namesake := slices.IndexFunc(c.spaces, func(space keySpace) bool { return space.name == old.Name })
	if namesake >= 0 && (found == nil || found.path != old.Path) {
		return &c.spaces[namesake]
	}
	return found
}

// refuseToMove fails if any request that a stored API answered would now get another key space.
func (c *Catalog) refuseToMove(old store.RegisteredAPIsRow, stored []store.RegisteredAPIsRow) error {
	refuse := func(space keySpace, change string) error {
		return c.config.Locate(fmt.Errorf("%s, so the retry of a request that it has seen would run again. Restore the setting or, "+
			"once no client is retrying, accept that with: onceward migrate --forget-keys %s", change, APIPrefix+old.Name), "apis", space.name)
	}
	switch heir := c.heir(old); {
	case heir == nil:
	case heir.path != old.Path:
		return refuse(*heir, fmt.Sprintf("the API %q kept its keys under %s, and they would now be under %s", old.Name, old.Path, heir.path))
	case heir.divided != old.Divided:
		return refuse(*heir, fmt.Sprintf("the API %q had %s, and now has %s", old.Name, old.Divided, heir.divided))
	}
	for _, space := range c.spaces {
		nearer := func(other store.RegisteredAPIsRow) bool {
			return len(other.Path) > len(old.Path) && covers(other.Path, space.path)
		}
		if space.path != old.Path && covers(old.Path, space.path) && !slices.ContainsFunc(stored, nearer) {
			return refuse(space, fmt.Sprintf("the API %q kept the keys of %s, which would now have its own", old.Name, space.path))
		}
	}
	return nil
}

func (c *Catalog) registerAPIs(ctx context.Context, q *store.Queries, stored []store.RegisteredAPIsRow) error {
	for _, old := range stored {
		if heir := c.heir(old); heir != nil && heir.path != old.Path {
			if err := q.DropAPI(ctx, old.Path); err != nil {
				return err
			}
		}
	}
	for _, space := range c.spaces {
		if err := q.RegisterAPI(ctx, store.RegisterAPIParams{Path: space.path, Name: space.name, Divided: space.divided}); err != nil {
			return err
		}
	}
	return nil
}
