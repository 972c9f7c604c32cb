package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// reference matches an escape, a variable, or the start of a malformed one. The escape needs a name
// after it, which leaves SQL such as $${"a":1}$$ alone.
var reference = regexp.MustCompile(`\$\$\{[A-Za-z_]?|\$\{(?:([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

// foreignReference matches a secret that is a variable in another tool's syntax. Anybody could guess that text.
var foreignReference = regexp.MustCompile(`^(\w+ )?(\$[A-Za-z_]\w*|\$\(\w+\)|%\w+%|\$?\{\{[\w. ]+\}\}|\{\w+\})$`)

// unsetError is a variable that is unset or empty.
type unsetError struct{ name string }

func (e *unsetError) Error() string {
	return fmt.Sprintf("the variable %[1]s is not set, or is empty: export %[1]s=... (or give a default, as in ${%[1]s:-value})", e.name)
}

// expand replaces ${NAME} and ${NAME:-default} in one value. What a variable holds is never read again, as YAML or for variables.
func expand(text string) (string, error) {
	var first error
	fail := func(err error) {
		if first == nil {
			first = err
		}
	}
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		switch {
		case match == "$${":
			return match
		case strings.HasPrefix(match, "$$"):
			return match[1:]
		case match == "${":
			fail(errors.New("a malformed variable: write ${NAME} or ${NAME:-default}, or $${NAME} for the text itself"))
			return ""
		}
		name, fallback, hasFallback := strings.Cut(match[2:len(match)-1], ":-")
		// A secret made with `echo` or read from a file ends in a line break that nobody meant.
		if value := strings.TrimRight(os.Getenv(name), "\r\n"); value != "" {
			return value
		}
		if !hasFallback {
			fail(&unsetError{name})
		}
		return fallback
	})
	return text, first
}
