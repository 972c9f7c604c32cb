package expression

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/event"
)

// Key groups events by one value or a composite of several.
type Key struct {
	selectors event.Selectors
	parts     []keyPart
}

type keyPart struct {
	text string
	read func(*event.View) (gjson.Result, error)
}

// CompileKey reads a list of selectors or expressions. It gives nil for an empty list.
func CompileKey(texts []string) (*Key, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	k := &Key{}
	for _, text := range texts {
		if selector, err := event.ParseSelector(text); err == nil {
			k.parts, k.selectors = append(k.parts, keyPart{text, selector.Read}), append(k.selectors, selector)
			continue
		}
		e, err := Compile(text)
		if err != nil {
			return nil, fmt.Errorf("%q is neither a selector nor an expression: %w", text, err)
		}
		if len(e.selectors) == 0 {
			return nil, fmt.Errorf("%s is the same for every event: use a selector, such as body.id", text)
		}
		k.selectors = append(k.selectors, e.selectors...)
		k.parts = append(k.parts, keyPart{text, func(view *event.View) (gjson.Result, error) {
			value, err := e.Eval(view)
			return value.result, err
		}})
	}
	return k, nil
}

// Selectors lists what the key reads. It may be called on nil.
func (k *Key) Selectors() event.Selectors {
	if k == nil {
		return nil
	}
	return k.selectors
}

// Of gives an event's key: printable text of at most [event.MaxIDBytes], in which 7 and "7" are
// the same. The error is an ErrMissing if a part is absent, null or blank and all others are fine.
func (k *Key) Of(view *event.View) (string, error) {
	texts := make([]string, len(k.parts))
	var missing error
	for i, part := range k.parts {
		value, err := part.read(view)
		if err == nil {
			if texts[i], err = event.IDPart(value); err != nil {
				err = fmt.Errorf("%s is %w", part.text, err)
			}
		}
		if err != nil && !errors.Is(err, ErrMissing) {
			return "", err
		}
		missing = cmp.Or(missing, err)
	}
	if missing != nil {
		return "", missing
	}
	return event.JoinID(texts...), nil
}
