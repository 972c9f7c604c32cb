package expression

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/event"
)

// Key groups events by one value or a composite of several.
type Key struct {
	selectors event.Selectors
	parts     []Field
}

// CompileKey reads a list of selectors or expressions. It gives nil for an empty list.
func CompileKey(texts []string) (*Key, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	k := &Key{}
	for _, text := range texts {
		part, err := CompileField(text)
		if err != nil {
			return nil, err
		}
		k.parts, k.selectors = append(k.parts, part), append(k.selectors, part.Selectors...)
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
		value, err := part.Read(view)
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
