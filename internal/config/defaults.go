package config

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

func (c *Config) setDefaults() {
	c.Listen = ":8080"
	c.Admin.Listen = "127.0.0.1:8081"
	c.Log = Log{Level: "info", Format: "json"}
	c.Retention = Retention{Keys: Duration(100 * day), Payloads: Duration(7 * day)}
}

// DefaultMaxBody leaves room for the 25 MB that GitHub sends.
const DefaultMaxBody Size = 26 << 20

func (s *Source) setDefaults() { s.MaxBody = DefaultMaxBody }

func (j *JetStream) setDefaults() { j.Start = "all" }

func (h *Handler) setDefaults() {
	h.Timeout = Duration(30 * time.Second)
	h.Retry = Retry{Attempts: 20, First: Duration(5 * time.Second), Max: Duration(6 * time.Hour)}
	h.Concurrency = 16
	h.Breaker = new(true)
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

// derive fills in the values that follow from others.
func (c *Config) derive() {
	c.Listen, c.Admin.Listen = withColon(c.Listen), withColon(c.Admin.Listen)
	c.Log = Log{Level: strings.ToLower(c.Log.Level), Format: strings.ToLower(c.Log.Format)}
	for name, s := range c.Sources {
		s.Name = name
		s.Provider = strings.ToLower(s.Provider)
		// An empty secret would let anybody sign. It comes from "${OLD_SECRET:-}" between rotations.
		s.Secrets = slices.DeleteFunc(s.Secrets, func(secret Secret) bool { return secret == "" })
		if !c.Has("sources", name, "retention", "keys") {
			s.Retention.Keys = c.Retention.Keys
		}
		if !c.Has("sources", name, "retention", "payloads") {
			s.Retention.Payloads = c.Retention.Payloads
		}
		s.Retention.Payloads = min(s.Retention.Payloads, s.Retention.Keys)
	}
	c.Retention.Payloads = min(c.Retention.Payloads, c.Retention.Keys)
	for name, h := range c.Handlers {
		h.Name = name
		if !c.Has("handlers", name, "retry", "max") {
			h.Retry.Max = max(h.Retry.Max, h.Retry.First)
		} else if !c.Has("handlers", name, "retry", "first") {
			h.Retry.First = min(h.Retry.First, h.Retry.Max)
		}
	}
	for name, a := range c.APIs {
		a.Name = name
		if a.Path != "" {
			a.Path = cmp.Or(strings.TrimRight(a.Path, "/"), "/")
		}
	}
}

// withColon reads a bare port, as in `listen: ${PORT}`, as that port on every address.
func withColon(address string) string {
	if address != "" && strings.Trim(address, "0123456789") == "" {
		return ":" + address
	}
	return address
}
