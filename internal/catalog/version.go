package catalog

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/provider"
)

// Version says how new an event is, for latest_by. Each part is a kind, a colon and a value, and
// earlier parts weigh more. Marks store it, so its spelling must never change.
type Version []string

const (
	numberPart = "number"
	timePart   = "time"
	textPart   = "text"
)

var decimal = regexp.MustCompile(`^-?\d{1,100}(\.\d{1,100})?([eE][-+]?\d{1,2})?$`)

func partOf(text string) string {
	if text = strings.TrimSpace(text); decimal.MatchString(text) {
		return numberPart + ":" + text
	}
	if at := provider.ParseTime(text); !at.IsZero() {
		return partOfTime(at)
	}
	return textPart + ":" + event.Printable(text, event.MaxIDBytes)
}

// partOfTime has a fixed width, so that its text sorts as the time does.
func partOfTime(at time.Time) string {
	return timePart + ":" + at.UTC().Format("2006-01-02T15:04:05.000000000Z")
}

// unset matches the parts that senders and defaults give for "none yet": blank, 0, and the zero dates of Go and MySQL.
var unset = regexp.MustCompile(`^(number:0|text:((0001-01-01|0000-00-00).*)?)$`)

// Compare is negative if v is the older. It fails where the order would be a guess.
func (v Version) Compare(other Version) (int, error) {
	for i := range min(len(v), len(other)) {
		kind, value, _ := strings.Cut(v[i], ":")
		otherKind, otherValue, _ := strings.Cut(other[i], ":")
		order := cmp.Compare(value, otherValue)
		switch {
		case kind == numberPart && otherKind == numberPart:
			mine, _ := new(big.Rat).SetString(value)
			theirs, _ := new(big.Rat).SetString(otherValue)
			order = mine.Cmp(theirs)
		case kind == otherKind && len(value) == len(otherValue):
		case unset.MatchString(v[i]) && unset.MatchString(other[i]):
			order = 0
		case unset.MatchString(v[i]):
			order = -1
		case unset.MatchString(other[i]):
			order = 1
		default:
			return 0, fmt.Errorf("latest_by: cannot tell whether the version %q is newer than %q: "+
				"give version a number, a date, or text of one length", value, otherValue)
		}
		if order != 0 {
			return order, nil
		}
	}
	return 0, nil
}
