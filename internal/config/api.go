package config

import (
	"cmp"
	"path"
	"strings"
	"time"
)

// API is an upstream behind the Idempotency-Key gateway.
type API struct {
	Name     string   `yaml:"-"`
	Path     string   `yaml:"path"`
	Upstream Secret   `yaml:"upstream"`
	AuthURL  Secret   `yaml:"auth_url"`
	TTL      Duration `yaml:"ttl"`
	Timeout  Duration `yaml:"timeout"`
	Scope    Strings  `yaml:"scope"`
	Caller   Strings  `yaml:"caller"`
	// UserHeader is the header of auth_url's answer that names the user.
	UserHeader string `yaml:"user_header"`
	Anonymous  bool   `yaml:"anonymous"`
	// Required is true unless the file turns it off.
	Required       *bool `yaml:"required"`
	MismatchStatus int   `yaml:"mismatch_status"`
	Idempotent     bool  `yaml:"idempotent"`
	MaxBody        Size  `yaml:"max_body"`
	MaxResponse    Size  `yaml:"max_response"`
}

// DefaultAPI gives an API's default settings, for one that a program declares in code.
func DefaultAPI(name string) *API {
	api := &API{Name: name}
	api.setDefaults()
	return api
}

func (a *API) setDefaults() {
	a.TTL = Duration(72 * time.Hour)
	a.Timeout = Duration(30 * time.Second)
	a.Caller = Strings{"Authorization", "Cookie", "X-Api-Key"}
	a.UserHeader = "X-User-Id"
	a.Required = new(true)
	a.MismatchStatus = 409
	a.MaxBody = 10 << 20
	a.MaxResponse = 10 << 20
}

func (a *API) derive(name string) {
	a.Name = name
	if a.Path != "" {
		a.Path = cmp.Or(strings.TrimRight(a.Path, "/"), "/")
	}
}

func (v *validator) api(at key, a *API) {
	v.apiPath(at.sub("path"), a)
	v.required(at.sub("upstream"), string(a.Upstream), "upstream: http://127.0.0.1:3000")
	v.httpURL(at.sub("upstream"), string(a.Upstream))
	v.httpURL(at.sub("auth_url"), string(a.AuthURL))
	within(v, at.sub("ttl"), a.TTL, minDuration, maxRetention)
	within(v, at.sub("timeout"), a.Timeout, minDuration, maxTimeout)
	within(v, at.sub("max_body"), a.MaxBody, 1, maxBody)
	within(v, at.sub("max_response"), a.MaxResponse, 1, maxBody)
	if a.MismatchStatus != 409 && a.MismatchStatus != 422 {
		v.addf(at.sub("mismatch_status"), "needs 409 or 422")
	}
	v.headerName(at.sub("user_header"), a.UserHeader)
	for _, name := range a.Caller {
		v.headerName(at.sub("caller"), name)
	}
}

func (v *validator) apiPath(at key, a *API) {
	switch {
	case a.Path == "":
		v.required(at, a.Path, "path: /payments")
	case a.Path[0] != '/', path.Clean(a.Path) != a.Path, strings.ContainsAny(a.Path, "?#*{}% "), printable(a.Path) != a.Path:
		v.addf(at, "%q is not a plain path: write one such as /payments, which covers all below it", a.Path)
	case a.Path == "/healthz", a.Path == "/readyz", strings.HasPrefix(a.Path+"/", "/webhooks/"):
		v.addf(at, "%s is Onceward's own: choose another path", a.Path)
	}
	for name, other := range v.cfg.APIs {
		if name < a.Name && other.Path == a.Path && a.Path != "" {
			v.addf(at, "the API %q has the same path", name)
		}
	}
}
