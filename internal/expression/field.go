package expression

import (
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/event"
)

// Field is a selector, or an expression over selectors.
type Field struct {
	text      string
	Selectors event.Selectors
	// Read gives no value, or an ErrMissing, for an event that lacks the field.
	Read func(*event.View) (gjson.Result, error)
}

// CompileField reads text as a selector if it is one, since not every gjson path is an expression.
func CompileField(text string) (Field, error) {
	if selector, err := event.ParseSelector(text); err == nil {
		return Field{text, event.Selectors{selector}, selector.Read}, nil
	}
	e, err := Compile(text)
	if err != nil {
		return Field{}, fmt.Errorf("%q is neither a selector nor an expression: %w", text, err)
	}
	if len(e.selectors) == 0 {
		return Field{}, fmt.Errorf("%s is the same for every event: use a selector, such as body.id", text)
	}
	return Field{text, e.selectors, func(view *event.View) (gjson.Result, error) {
		value, err := e.Eval(view)
		return value.result, err
	}}, nil
}
