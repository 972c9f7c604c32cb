package idempotency

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/testbed"
)

// deploy registers a file on the rig's database, and serves its APIs.
func (r *rig) deploy(text string, forget ...string) (*rig, error) {
	cfg, err := config.Given{Database: "postgres://unused"}.Parse("test.yaml", []byte(text), config.Everything)
	testbed.Must(r.t, err)
	compiled, err := catalog.Compile(cfg)
	testbed.Must(r.t, err)
	gateway, err := NewGateway(Options{Service: r.service, APIs: cfg.APIs})
	testbed.Must(r.t, err)
	err = compiled.Register(r.t.Context(), r.service.db, catalog.Forget{Names: forget})
	return &rig{t: r.t, url: serve(r.t, gateway.Wrap(http.NotFoundHandler()))}, err
}

func TestDeploymentsKeepTheirOwnKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	api := func(receipt string) string {
		upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, receipt)
		}))
		return "\napis: {pay: {path: /payments, upstream: '" + upstream + "'}}"
	}
	expect := func(text, kind, receipt string) {
		t.Helper()
		deployed, err := r.deploy(text)
		testbed.Must(t, err)
		if got := deployed.expect(request{key: "order-1"}, 200, kind); got.body != receipt {
			t.Errorf("%q gave the receipt %q, want %q", text, got.body, receipt)
		}
	}
	shop, rides, hotel := api("shop"), api("rides"), api("hotel")
	expect(shop, "first", "shop")
	expect("name: rides"+rides, "first", "rides")
	expect(shop, "replay", "shop")
	alice := event.NewKey("headers", "Authorization", "Bearer alice")
	r.expectStored(recordHash("/payments/", "", "", "order-1"), alice)

	// The same API name at another path, with other rules, is no change to anyone's keys.
	_, err := r.deploy("name: tours" + strings.Replace(hotel, "/payments", "/tours, scope: header.X-Tenant", 1))
	testbed.Must(t, err)

	if _, err := r.deploy("name: shop" + shop); err == nil || !strings.Contains(err.Error(), `"was: default"`) {
		t.Errorf("a rename without was gave %v", err)
	}
	expect("name: shop\nwas: default"+shop, "replay", "shop")
	expect("name: store\nwas: shop"+shop, "replay", "shop")
	expect("name: store"+shop, "replay", "shop")
	expect(hotel, "first", "hotel") // It has the name under which the shop's keys began.
	expect("name: rides"+rides, "replay", "rides")
}

func TestChangedMiddlewareIsRefusedWhileItHasKeys(t *testing.T) {
	user := func(*http.Request) string { return "alice" }
	for change, edit := range map[string]func(*Middleware){
		"Name":  func(m *Middleware) { m.API.Name = "store" },
		"User":  func(m *Middleware) { m.User = user },
		"Scope": func(m *Middleware) { m.Scope = user },
	} {
		t.Run(change, func(t *testing.T) {
			r := startMiddleware(t, nil, created)
			r.expect(request{key: "k"}, 201, "first")
			// start is a later version of the program, which may also keep the middleware as it was.
			start := func(keepsOld bool) (*Service, *rig) {
				service := NewService(ServiceOptions{DB: r.service.db, Log: zap.NewNop()})
				m := Middleware{API: config.DefaultAPI("shop")}
				edit(&m)
				later := &rig{t: t, url: serve(t, service.Guard(m)(http.HandlerFunc(created)))}
				if keepsOld {
					service.Guard(Middleware{API: config.DefaultAPI("shop")})
				}
				return service, later
			}

			service, changed := start(false)
			changed.expect(request{key: "k"}, 503, "store-unavailable")
			ctx, cancel := context.WithTimeout(t.Context(), testbed.WaitLimit)
			defer cancel()
			err := service.Run(ctx)
			if !errors.Is(err, catalog.ErrKeysLeftBehind) || !strings.Contains(err.Error(), "--forget-keys apis.shop") {
				t.Errorf("Run gave %v", err)
			}
			_, added := start(true)
			added.expect(request{key: "other"}, 201, "first")

			r.exec("delete from onceward.key_spaces where name = 'store'")
			r.exec("update onceward.key_spaces set divided = 'no User and no Scope'")
			_, err = r.deploy("{}", "apis.shop")
			testbed.Must(t, err)
			_, changed = start(false)
			changed.expect(request{key: "k"}, 201, "first")
		})
	}
}
