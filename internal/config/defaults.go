package config

import (
	"strings"
)

func (c *Config) setDefaults() {
	c.Listen = ":8080"
	c.Admin.Listen = "127.0.0.1:8081"
	c.Log = Log{Level: "info", Format: "json"}
	c.Retention = Retention{Keys: Duration(100 * day), Payloads: Duration(7 * day)}
}

// derive fills in the values that follow from others.
func (c *Config) derive() {
	c.Listen, c.Admin.Listen = withColon(c.Listen), withColon(c.Admin.Listen)
	c.Log = Log{Level: strings.ToLower(c.Log.Level), Format: strings.ToLower(c.Log.Format)}
	for name, s := range c.Sources {
		s.derive(c, name)
	}
	c.Retention.Payloads = min(c.Retention.Payloads, c.Retention.Keys)
	for name, h := range c.Handlers {
		h.derive(c, name)
	}
	for name, a := range c.APIs {
		a.derive(name)
	}
}

// withColon reads a bare port, as in `listen: ${PORT}`, as that port on every address.
func withColon(address string) string {
	if address != "" && strings.Trim(address, "0123456789") == "" {
		return ":" + address
	}
	return address
}
