package idempotency

import (
	"net/http"

	"github.com/onceward/onceward/internal/config"
)

// Options is what a Gateway needs. APIs may be empty.
type Options struct {
	Service *Service
	APIs    map[string]*config.API
}

// Gateway stands in front of one configuration's APIs. It owns no goroutine and no connection, so a
// reload may drop it while its requests finish.
type Gateway struct {
	service *Service
	routes  []*route
}

// NewGateway checks the APIs' settings.
func NewGateway(options Options) (*Gateway, error) {
	routes, err := newRoutes(options.APIs)
	if err != nil {
		return nil, err
	}
	return &Gateway{service: options.Service, routes: routes}, nil
}

// Wrap serves the APIs' paths, and leaves every other to next.
func (g *Gateway) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rt, isClear := match(g.routes, rawPath(r))
		if rt == nil {
			next.ServeHTTP(w, r)
			return
		}
		rt.dropUntrusted(r.Header)
		g.service.serve(&exchange{policy: &rt.policy, route: rt, w: w, r: r}, func(x *exchange) *refusal {
			if !isClear {
				return &pathUnclear
			}
			return rt.proxy(x)
		})
	})
}
