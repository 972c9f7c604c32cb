package chaos

import (
	"bytes"
	_ "embed" // For the schema and the configuration.
	"errors"
	"fmt"
	"os"
	"strings"
	"text/template"
)

var (
	//go:embed schema.sql
	schema string
	//go:embed onceward.yaml.tmpl
	configText     string
	configTemplate = template.Must(template.New("onceward.yaml").Parse(configText))
)

// release is one version of the configuration. Each renames two handlers and adds another.
type release struct {
	Number int
	Spool  bool
	Shops  []source
}

// Name is what a renamed handler is called in this release.
func (r release) Name(handler string) string { return fmt.Sprintf("%s-%d", handler, r.Number) }

// Renamed opens a renamed handler's entry.
func (r release) Renamed(handler string) string {
	if r.Number == 0 {
		return r.Name(handler) + ":"
	}
	return r.Name(handler) + ":\n    was: " + release{Number: r.Number - 1}.Name(handler)
}

// Added lists the handlers that releases have added so far.
func (r release) Added() (names []string) {
	for n := range r.Number {
		names = append(names, addedHandler(n+1))
	}
	return names
}

func addedHandler(release int) string { return fmt.Sprintf("added%d", release) }

// lastingName drops the release from a renamed handler's name.
func lastingName(handler string) string {
	name, _, _ := strings.Cut(handler, "-")
	return name
}

// configure replaces a replica's file at one stroke, since its supervisor may start it at any time.
func (s *stage) configure(r *replica, number int) error {
	var text bytes.Buffer
	if err := configTemplate.Execute(&text, release{Number: number, Spool: s.Spool, Shops: s.shops}); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(r.config+".new", text.Bytes(), 0o600), os.Rename(r.config+".new", r.config))
}
