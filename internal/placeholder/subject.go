package placeholder

import (
	"errors"
	"strings"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/expression"
)

// inToken is the punctuation that has no meaning in a subject.
const inToken = "-_~@:/=+"

// Subject is a NATS subject with a fixed first token and a fixed number of tokens.
type Subject struct {
	expression.Template

	tokens []expression.Template
}

// ParseSubject reads a subject. Whether its own text makes one is for the caller to check, with Sample.
func ParseSubject(text string) (*Subject, error) {
	t, err := expression.ParseTemplate(text)
	if err != nil {
		return nil, err
	}
	s := &Subject{Template: t, tokens: split(t, ".")}
	if !isFixed(s.tokens[0]) {
		return nil, errors.New("an event may not choose the first token: begin with a word, as in orders.{body.region}")
	}
	return s, nil
}

// Sample is one of the subjects that Fill could give.
func (s *Subject) Sample() string { return literals(s.Template, "x") }

// Filter matches every subject that Fill could give.
func (s *Subject) Filter() string {
	tokens := make([]string, len(s.tokens))
	for i, token := range s.tokens {
		if tokens[i] = "*"; isFixed(token) {
			tokens[i] = literals(token, "")
		}
	}
	return strings.Join(tokens, ".")
}

// Fill percent-encodes the dots, wildcards and spaces of each value.
func (s *Subject) Fill(view *event.View) (string, error) {
	return fill(s.Template, view, maxSubject, func(value expression.Value) (string, error) {
		if value.Text() == "" {
			return "", errors.New("is empty, which a subject's token cannot be")
		}
		return scalars(func(text string) string { return percentEncode(text, inToken) })(value)
	})
}
