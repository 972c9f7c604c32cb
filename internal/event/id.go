package event

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

// MaxIDBytes is the longest ID that is kept as it is.
const MaxIDBytes = 512

const digestMark = "~sha256:"

var partEscaper = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

// JoinID makes an event ID that is safe to store, log and put in a header. Different parts
// always give different IDs: a composite is joined by colons, with its own colons escaped,
// and an ID that is too long or not printable becomes its beginning and its digest.
// Stored keys depend on the result, so it must never change.
func JoinID(parts ...string) string {
	var id string
	if len(parts) == 1 {
		id = parts[0]
	} else {
		escaped := make([]string, len(parts))
		for i, part := range parts {
			escaped[i] = partEscaper.Replace(part)
		}
		id = strings.Join(escaped, ":")
	}
	if len(id) <= MaxIDBytes && isPlain(id) && !strings.Contains(id, digestMark) {
		return strings.Clone(id)
	}
	digest := sha256.Sum256([]byte(id))
	return Printable(id, 64) + digestMark + hex.EncodeToString(digest[:])
}

// Printable returns text that Postgres, a terminal and a header all take as text: control
// characters and broken UTF-8 are escaped, and anything past limit bytes becomes "…".
func Printable(text string, limit int) string {
	if len(text) <= limit && isPlain(text) {
		return text
	}
	var out strings.Builder
	for text != "" {
		_, width := utf8.DecodeRuneInString(text)
		piece := text[:width]
		if !isPlain(piece) {
			piece = strings.Trim(strconv.QuoteToASCII(piece), `"`)
		}
		if out.Len()+len(piece) > limit {
			return out.String() + "…"
		}
		out.WriteString(piece)
		text = text[width:]
	}
	return out.String()
}

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		// The direction marks are listed, not looked up: Unicode's tables change and IDs must not.
		return unicode.IsControl(r) || (r >= 0x202a && r <= 0x202e) || (r >= 0x2066 && r <= 0x2069)
	})
}

// Key is a primary key of the dedup table.
type Key [16]byte

// NewKey hashes parts, each with its length. An event's key is NewKey(scope, id), where
// scope is its source's first name. Stored keys depend on the result, so it must never change.
func NewKey(parts ...string) Key {
	buf := make([]byte, 0, 128)
	for _, part := range parts {
		buf = binary.AppendUvarint(buf, uint64(len(part)))
		buf = append(buf, part...)
	}
	digest := sha256.Sum256(buf)
	return Key(digest[:len(Key{})])
}

// String gives the key in hex.
func (k Key) String() string { return hex.EncodeToString(k[:]) }

// UUIDValue lets pgx send the key without reflection.
func (k Key) UUIDValue() (pgtype.UUID, error) { return pgtype.UUID{Bytes: k, Valid: true}, nil }

// ScanUUID lets pgx read the key.
func (k *Key) ScanUUID(value pgtype.UUID) error {
	*k = value.Bytes
	return nil
}
