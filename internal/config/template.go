package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/expression"
	"github.com/onceward/onceward/internal/placeholder"
)

// Template is text with {expression} placeholders. Braces that came from a variable are doubled in
// it, so they stand for themselves. It may hold a secret, and so prints masked.
type Template string

func (t Template) String() string { return Secret(t).String() }

// GoString masks %#v.
func (t Template) GoString() string { return Secret(t).GoString() }

// MarshalText masks JSON and logs.
func (t Template) MarshalText() ([]byte, error) { return Secret(t).MarshalText() }

// JSON is a document whose strings are templates. The file writes it as YAML.
type JSON Template

func (j JSON) String() string { return Secret(j).String() }

// GoString masks %#v.
func (j JSON) GoString() string { return Secret(j).GoString() }

// MarshalText masks JSON and logs.
func (j JSON) MarshalText() ([]byte, error) { return Secret(j).MarshalText() }

func hasPlaceholder(text string) bool {
	t, _ := expression.ParseTemplate(text)
	return len(t.Selectors()) > 0
}

// escapedVariable matches $${NAME} and the like, which stand for the text ${NAME}.
var escapedVariable = regexp.MustCompile(`^\$\$\{(\w+(\}|:-)|file:)`)

// template expands the variables of a text, and notes their values for the handler that has it.
func (d *decoder) template(text string, at key) (string, error) {
	var expanded strings.Builder
	taken := 0
	for _, span := range reference.FindAllStringIndex(text, -1) {
		written, variable := text[taken:span[0]], text[span[0]:span[1]]
		if strings.HasPrefix(variable, "$$") && !escapedVariable.MatchString(text[span[0]:]) {
			// This is a dollar sign before a placeholder, and what follows is read as one.
			variable, span[1] = "$$", span[0]+len("$$")
		}
		value, err := expand(variable, filepath.Dir(d.cfg.file))
		switch {
		case variable == "$$":
			value = "$"
		case err != nil && variable == "${":
			return "", fmt.Errorf(`%w; for a dollar sign before a placeholder write $${body.amount}`, err)
		case err != nil:
			return "", err
		}
		if err := placeholder.Check(written); err != nil {
			return "", fmt.Errorf("%w; a variable cannot stand inside a placeholder", err)
		}
		if !strings.HasPrefix(variable, "$$") {
			d.cfg.variables[at[1]] = append(d.cfg.variables[at[1]], Secret(value))
		}
		expanded.WriteString(written + expression.Literal(value))
		taken = span[1]
	}
	return expanded.String() + text[taken:], placeholder.Check(text[taken:])
}

// json appends a YAML value as JSON.
func (d *decoder) json(document []byte, n *node, at key) []byte {
	if d.overflows(n, at) {
		return document
	}
	switch {
	case n.json != "":
		return append(document, n.json...)
	case n.shape == null:
		d.addf(at, `has no value: write null, or put a placeholder in quotes, as in "{body.id}"`)
		return document
	case n.shape == scalar:
		text, err := d.template(n.text, at)
		if _, unset := errors.AsType[*unsetError](err); err != nil && (!unset || d.need != DatabaseOnly) {
			d.addf(at, "%w", err)
		}
		return gjson.AppendJSONString(document, text)
	}
	brackets := map[shape]string{list: "[]", mapping: "{}"}[n.shape]
	document = append(document, brackets[0])
	for i, e := range n.entries {
		inner := at.sub(printable(e.name))
		if d.cfg.lines[dotted(inner)] = e.line; i > 0 {
			document = append(document, ',')
		}
		if strings.Contains(e.name, "{") {
			d.addf(inner, "a member's name cannot hold a placeholder or a variable")
		}
		if n.shape == mapping {
			document = append(gjson.AppendJSONString(document, e.name), ':')
		}
		document = d.json(document, e.value, inner)
	}
	return append(document, brackets[1])
}
