package expression

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/onceward/onceward/internal/event"
)

// Template is text with {expression} placeholders, in order. No two literals are adjacent.
type Template []Part

// Part is a placeholder if Value is set, and otherwise literal text.
type Part struct {
	Literal string
	Value   *Expression
}

var (
	braceOrString = regexp.MustCompile(quoted + `|\\.|[{}]`)
	doubler       = strings.NewReplacer("{", "{{", "}", "}}")
)

// Literal returns a template's spelling of text in which nothing is a placeholder.
func Literal(text string) string { return doubler.Replace(text) }

// ParseTemplate reads text in which {{ and }} stand for single braces. Whoever fills in the
// template escapes its values for their place.
func ParseTemplate(text string) (Template, error) {
	var t Template
	for text != "" {
		length := strings.IndexAny(text, "{}")
		switch {
		case length < 0:
			return t.withLiteral(text), nil
		case length > 0:
			t = t.withLiteral(text[:length])
		case strings.HasPrefix(text, "{{"), strings.HasPrefix(text, "}}"):
			t, length = t.withLiteral(text[:1]), 2
		case text[0] == '}':
			t, length = t.withLiteral("}"), 1
		default:
			// The errors do not quote the text around a placeholder, which may hold a secret.
			if length = placeholderLength(text); length < 0 {
				return nil, fmt.Errorf("a { is never closed: %s", braceAdvice)
			}
			value, err := compile(strings.TrimSpace(text[1:length-1]), false)
			if err != nil {
				return nil, fmt.Errorf("a placeholder cannot be read: %w: %s", err, braceAdvice)
			}
			t = append(t, Part{Value: value})
		}
		text = text[length:]
	}
	return t, nil
}

const braceAdvice = "write a placeholder as {body.id}, and a brace itself as {{ or }}"

// placeholderLength finds the brace that closes the one at the start of text, or gives -1.
func placeholderLength(text string) int {
	depth := 0
	for _, at := range braceOrString.FindAllStringIndex(text, -1) {
		switch text[at[0]] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return at[1]
			}
		}
	}
	return -1
}

func (t Template) withLiteral(text string) Template {
	if last := len(t) - 1; last >= 0 && t[last].Value == nil {
		t[last].Literal += text
		return t
	}
	return append(t, Part{Literal: text})
}

// Selectors lists what the placeholders read.
func (t Template) Selectors() event.Selectors {
	var selectors event.Selectors
	for _, part := range t {
		selectors = append(selectors, part.Value.Selectors()...)
	}
	return selectors
}
