package placeholder

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/expression"
)

// JSON is a document whose strings may have placeholders.
type JSON struct {
	// fixed has the text before each of the strings, and after the last.
	fixed   []string
	strings []expression.Template
}

// jsonString matches a string, with the colon that makes it a member's name.
var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(\s*:)?`)

// ParseJSON reads a document. The names of its members are taken as they stand.
func ParseJSON(text string) (*JSON, error) {
	if !gjson.Valid(text) {
		return nil, errors.New("not valid JSON")
	}
	j, taken := &JSON{}, 0
	for _, at := range jsonString.FindAllStringSubmatchIndex(text, -1) {
		if isName := at[2] >= 0; isName {
			continue
		}
		t, err := expression.ParseTemplate(gjson.Parse(text[at[0]:at[1]]).Str)
		if err != nil {
			return nil, err
		}
		j.fixed, j.strings, taken = append(j.fixed, text[taken:at[0]]), append(j.strings, t), at[1]
	}
	j.fixed = append(j.fixed, text[taken:])
	return j, nil
}

// Selectors lists what the placeholders read.
func (j *JSON) Selectors() (selectors event.Selectors) {
	for _, t := range j.strings {
		selectors = append(selectors, t.Selectors()...)
	}
	return selectors
}

// Fill keeps the type of a value that is a whole string of the template, and a number's digits.
func (j *JSON) Fill(view *event.View) ([]byte, error) {
	document := []byte(j.fixed[0])
	for i, t := range j.strings {
		if len(t) == 1 && t[0].Value != nil {
			value, err := t[0].Value.Eval(view)
			if err != nil {
				return nil, err
			}
			document = append(document, value.JSON()...)
		} else {
			text, err := fill(t, view, maxJSON, func(value expression.Value) (string, error) { return value.Text(), nil })
			if err != nil {
				return nil, err
			}
			document = gjson.AppendJSONString(document, text)
		}
		if document = append(document, j.fixed[i+1]...); len(document) > maxJSON {
			return nil, fmt.Errorf("it is longer than the limit of %d bytes", maxJSON)
		}
	}
	return document, nil
}
