package expression

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/event"
)

// Key groups events by one value or a composite of several.
type Key struct {
	// selectors are all that the key reads. Without parts, they are also the key itself.
	selectors event.Selectors
	parts     []*Expression
}

// CompileKey reads a list of selectors or expressions. It gives nil for an empty list.
func CompileKey(texts []string) (*Key, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	selectors, notSelectors := event.ParseSelectors(texts)
	if notSelectors == nil {
		return &Key{selectors: selectors}, nil
	}
	k := &Key{}
	for _, text := range texts {
		part, err := Compile(text)
		if err != nil {
			return nil, fmt.Errorf("%q is neither a selector nor an expression: %w", text, err)
		}
		if len(part.selectors) == 0 {
			return nil, fmt.Errorf("%s is the same for every event: use a selector, such as body.id", text)
		}
		k.parts, k.selectors = append(k.parts, part), append(k.selectors, part.selectors...)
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
	if k.parts == nil {
		return k.selectors.ID(view)
	}
	texts := make([]string, len(k.parts))
	var missing error
	for i, part := range k.parts {
		value, err := part.Eval(view)
		if err == nil {
			if texts[i], err = event.IDPart(value.result); err != nil {
				err = fmt.Errorf("%s is %w", part, err)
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
