// Package placeholder fills in templates. Each place has its own type, which escapes values so
// that an event chooses only what stands in that place, and never the structure around it.
package placeholder

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/expression"
)

// Limits of what is filled in. Common servers refuse a longer URL or header.
const (
	maxURL     = 8 << 10
	maxHeader  = 8 << 10
	maxSubject = 1 << 10
	maxJSON    = event.MaxBody
)

// Check refuses text from a file whose braces would not do what its author expects. Text without a
// variable in it is checked whole, and any other piece by piece, so no variable is part of a placeholder.
func Check(written string) error {
	t, err := expression.ParseTemplate(written)
	if err != nil {
		return err
	}
	for _, part := range t {
		if part.Value != nil && len(part.Value.Selectors()) == 0 && !strings.ContainsAny(part.Value.String(), "{}$") {
			return errors.New("a placeholder reads nothing of the event: " + literalAdvice)
		}
	}
	// Doubled braces alone are more often another tool's placeholder, or meant as they stand.
	if len(t) == 1 && t[0].Value == nil && t[0].Literal != written && !json.Valid([]byte(t[0].Literal)) {
		return errors.New("{{ and }} would be sent as single braces: " + literalAdvice)
	}
	return nil
}

const literalAdvice = `write a placeholder as {body.id}, and text with braces as {"{text}"} or in a variable`

// isFixed reports whether a template is the same for every event.
func isFixed(t expression.Template) bool {
	return !slices.ContainsFunc(t, func(part expression.Part) bool { return part.Value != nil })
}

// fill joins a template's literals and its escaped values.
func fill(t expression.Template, view *event.View, limit int, escape escaper) (string, error) {
	if len(t) == 1 && t[0].Value == nil {
		return t[0].Literal, nil
	}
	var text strings.Builder
	for _, part := range t {
		if part.Value == nil {
			text.WriteString(part.Literal)
			continue
		}
		value, err := part.Value.Eval(view)
		if err != nil {
			return "", err
		}
		if value.Null() {
			return "", fmt.Errorf("%s is null: give it a default with ??", part.Value)
		}
		escaped, err := escape(value)
		if err != nil {
			return "", fmt.Errorf("%s %w", part.Value, err)
		}
		if text.WriteString(escaped); text.Len() > limit {
			return "", fmt.Errorf("%s makes it longer than the limit of %d bytes", part.Value, limit)
		}
	}
	return text.String(), nil
}

// escaper writes a value for one place. Its error completes a sentence about the value.
type escaper func(expression.Value) (string, error)

// scalars is an escaper for a place that has no way to write an object or a list.
func scalars(escape func(string) string) escaper {
	return func(value expression.Value) (string, error) {
		if !value.Scalar() {
			return "", errors.New("is an object or a list: select one value of it")
		}
		return escape(value.Text()), nil
	}
}

// percentEncode writes each byte that is not a letter, a digit or in keep as %XX.
func percentEncode(text, keep string) string {
	var encoded strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte(keep, c) >= 0 {
			encoded.WriteByte(c)
		} else {
			fmt.Fprintf(&encoded, "%%%02X", c)
		}
	}
	return encoded.String()
}

// split cuts a template at each separator in its literals.
func split(t expression.Template, separator string) []expression.Template {
	pieces := []expression.Template{nil}
	for _, part := range t {
		if part.Value != nil {
			pieces[len(pieces)-1] = append(pieces[len(pieces)-1], part)
			continue
		}
		for i, literal := range strings.Split(part.Literal, separator) {
			if i > 0 {
				pieces = append(pieces, nil)
			}
			if literal != "" {
				pieces[len(pieces)-1] = append(pieces[len(pieces)-1], expression.Part{Literal: literal})
			}
		}
	}
	return pieces
}

// cut is split for the first separator alone.
func cut(t expression.Template, separator string) (before, after expression.Template) {
	for i, part := range t {
		if head, tail, found := strings.Cut(part.Literal, separator); found {
			return append(slices.Clone(t[:i]), expression.Part{Literal: head}),
				append(expression.Template{{Literal: tail}}, t[i+1:]...)
		}
	}
	return t, nil
}

// literals joins a template's own text, with standIn for each placeholder.
func literals(t expression.Template, standIn string) string {
	var text strings.Builder
	for _, part := range t {
		if text.WriteString(part.Literal); part.Value != nil {
			text.WriteString(standIn)
		}
	}
	return text.String()
}

// Header is the value of one header.
type Header struct{ expression.Template }

// framingHeaders say where a request goes, or where it ends.
var framingHeaders = []string{"host", "connection", "content-length", "transfer-encoding", "upgrade"}

// ParseHeader reads the value of a named header.
func ParseHeader(name, text string) (Header, error) {
	t, err := expression.ParseTemplate(strings.TrimSpace(text))
	switch {
	case err != nil:
		return Header{}, err
	case !httpguts.ValidHeaderFieldValue(literals(t, "")):
		return Header{}, errors.New("a header cannot hold line breaks or control characters")
	case !isFixed(t) && slices.Contains(framingHeaders, strings.ToLower(name)):
		return Header{}, errors.New("an event may not choose this header: remove the placeholder")
	}
	return Header{t}, nil
}

// Fixed gives the value if it is the same for every event.
func (h Header) Fixed() (string, bool) { return literals(h.Template, ""), isFixed(h.Template) }

// Literals gives the text around the placeholders, with a space for each.
func (h Header) Literals() string { return literals(h.Template, " ") }

// Fill writes a value's control characters as \n, \x00 and so on.
func (h Header) Fill(view *event.View) (string, error) {
	return fill(h.Template, view, maxHeader, scalars(func(text string) string {
		return event.Printable(text, 2*maxHeader) // What it cuts short is still over the limit.
	}))
}
