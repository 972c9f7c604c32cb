package event

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Part is the part of a message that a selector reads.
type Part string

// The parts.
const (
	Body    Part = "body"
	Header  Part = "header"
	Form    Part = "form"
	Subject Part = "subject"
)

// Selector names one value of a message.
type Selector struct {
	Part Part
	// Path is a gjson path, a canonical header name, a form field or a token's number.
	Path  string
	token int
	// field is set where Path is only the name of a top-level field.
	field bool
}

var fieldName = regexp.MustCompile(`^[\w-]+$`)

// ParseSelector reads body.<gjson path>, header.<name>, form.<field>, subject or subject.<n>.
// A bare "body" is the whole document, and the tokens of a subject count from 1.
func ParseSelector(text string) (Selector, error) {
	part, path, dotted := strings.Cut(strings.TrimSpace(text), ".")
	s := Selector{Part: Part(strings.ToLower(part)), Path: path, field: fieldName.MatchString(path)}
	switch {
	case dotted && path == "":
		return s, fmt.Errorf("selector %q ends in a dot: name the field after it", text)
	case s.Part == Body, s.Part == Form && dotted, s.Part == Subject && !dotted:
		return s, nil
	case s.Part == Header && dotted:
		s.Path = http.CanonicalHeaderKey(path)
		return s, nil
	case s.Part == Subject:
		if s.token, _ = strconv.Atoi(path); s.token < 1 {
			return s, fmt.Errorf("selector %q: the tokens of a subject count from 1, as in subject.2", text)
		}
		return s, nil
	}
	return s, fmt.Errorf("%q is not a selector: write body.<path>, header.<name>, form.<field>, subject or subject.<n>", text)
}

// String gives the selector in its normal spelling.
func (s Selector) String() string {
	if s.Path == "" {
		return string(s.Part)
	}
	return string(s.Part) + "." + s.Path
}

// Get returns the value with its JSON type. Everything outside the body is a string.
func (s Selector) Get(v *View) gjson.Result {
	var values []string
	switch s.Part {
	case Body:
		text, _ := v.JSON()
		if s.Path == "" {
			return gjson.Parse(text)
		}
		if value, ok := v.members.get(text, s.Path); ok && s.field {
			return gjson.Parse(value)
		}
		return gjson.Get(text, s.Path)
	case Header:
		values = v.Header[s.Path]
	case Form:
		values = v.Form()[s.Path]
	case Subject:
		if v.Subject != "" {
			values = []string{v.Subject}
		}
		if s.token > 0 {
			tokens := strings.FieldsFunc(v.Subject, func(r rune) bool { return r == '.' })
			values = tokens[min(s.token-1, len(tokens)):]
		}
	}
	if len(values) == 0 {
		return gjson.Result{}
	}
	return gjson.Result{Type: gjson.String, Str: values[0]}
}

// Text returns the value as text, and false when it is absent or null. A number keeps
// its digits, and an object or array its JSON. The text may share memory with the body.
func (s Selector) Text(v *View) (string, bool) {
	value := s.Get(v)
	if value.Type == gjson.String {
		return value.Str, true
	}
	return value.Raw, value.Type != gjson.Null
}

// Selectors is a composite.
type Selectors []Selector

// ParseSelectors parses each of texts.
func ParseSelectors(texts []string) (Selectors, error) {
	selectors := make(Selectors, len(texts))
	for i, text := range texts {
		var err error
		if selectors[i], err = ParseSelector(text); err != nil {
			return nil, err
		}
	}
	return selectors, nil
}

// String gives the selectors in their normal spelling.
func (c Selectors) String() string {
	texts := make([]string, len(c))
	for i, s := range c {
		texts[i] = s.String()
	}
	return strings.Join(texts, ", ")
}

// ID joins the selected values with JoinID. The error names the first one that is unusable.
func (c Selectors) ID(v *View) (string, error) {
	parts := make([]string, len(c))
	for i, s := range c {
		value := s.Get(v)
		switch {
		case value.Type == gjson.Null:
			if _, err := v.JSON(); err != nil && (s.Part == Body || s.Part == Form) {
				return "", fmt.Errorf("cannot read %s: %w", s, err)
			}
			return "", fmt.Errorf("%s is missing", s)
		case value.Type == gjson.JSON:
			return "", fmt.Errorf("%s is an object or a list, not a single value", s)
		case value.Type != gjson.String:
			parts[i] = value.Raw
		case strings.TrimSpace(value.Str) == "":
			return "", fmt.Errorf("%s is empty", s)
		case strings.Contains(value.Raw, `\u`) && strings.ContainsRune(value.Str, utf8.RuneError):
			// Every lone surrogate decodes to the same character, so keep the escapes.
			parts[i] = "\xff" + value.Raw
		default:
			parts[i] = value.Str
		}
	}
	return JoinID(parts...), nil
}
