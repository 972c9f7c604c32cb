package admin

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

const contextLines = 3

// difference is how a conflict's body differs from the original's.
type difference struct {
	Lines []piece
	// Partial is set where only the start of a body was compared.
	Partial bool
}

func differenceOf(original, copied []byte, contentType string) difference {
	before, after := readable(withSortedKeys(original), contentType), readable(withSortedKeys(copied), contentType)
	d := difference{Partial: before.Cut || after.Cut}
	// The edits are of this very text, so they cannot fail to apply.
	unified, _ := udiff.ToUnifiedDiff("", "", before.Text+"\n", udiff.Lines(before.Text+"\n", after.Text+"\n"), contextLines)
	classes := map[udiff.OpKind]string{udiff.Delete: "removed", udiff.Insert: "added"}
	for i, hunk := range unified.Hunks {
		if i > 0 || hunk.FromLine > 1 {
			d.Lines = append(d.Lines, piece{"gap", "⋯"})
		}
		for _, line := range hunk.Lines {
			d.Lines = append(d.Lines, piece{classes[line.Kind], strings.TrimSuffix(line.Content, "\n")})
		}
	}
	return d
}

// withSortedKeys keeps a change of key order, which is no conflict, from hiding the one that is.
func withSortedKeys(body []byte) []byte {
	if len(body) > maxShownText || !json.Valid(body) {
		return body
	}
	var value any
	var sorted bytes.Buffer
	decoder, encoder := json.NewDecoder(bytes.NewReader(body)), json.NewEncoder(&sorted)
	decoder.UseNumber()
	encoder.SetEscapeHTML(false)
	if decoder.Decode(&value) != nil || encoder.Encode(value) != nil {
		return body
	}
	return sorted.Bytes()
}
