package event

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// member is where one field of a top-level object lies: its name without quotes, and its value.
type member struct{ name, nameEnd, value, valueEnd int32 }

// members notes the first fields of a top-level object, found while the JSON is validated. A
// provider's type often comes last, and finding it would otherwise take a second pass.
type members struct {
	count int
	found [12]member
}

type scanner struct {
	jsontext.Decoder

	input bytes.Buffer
}

var (
	scanners = sync.Pool{New: func() any { return new(scanner) }}
	// Senders' JSON is taken as it comes.
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// scan reports whether text is one JSON value.
func (m *members) scan(text string) bool {
	s, _ := scanners.Get().(*scanner)
	// The decoder reads a bytes.Buffer in place, and does not write to it.
	s.input = *bytes.NewBuffer(unsafe.Slice(unsafe.StringData(text), len(text))) //nolint:gosec // As above.
	s.Reset(&s.input, lenient...)
	err := m.read(&s.Decoder)
	if err == nil {
		_, err = s.ReadToken()
	} else if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	s.input = bytes.Buffer{}
	s.Reset(&s.input)
	scanners.Put(s)
	if !errors.Is(err, io.EOF) {
		m.count = 0
		return false
	}
	return true
}

//nolint:gosec // Bodies are bounded far below 2 GiB.
func (m *members) read(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		_, err := d.ReadValue()
		return err
	}
	_, err := d.ReadToken()
	// A name with an escape may equal a later one, and the first of two equal names counts.
	for noting := true; err == nil && d.PeekKind() == '"'; {
		var name, value jsontext.Value
		if name, err = d.ReadValue(); err != nil {
			return err
		}
		nameEnd := int32(d.InputOffset())
		noting = noting && m.count < len(m.found) && bytes.IndexByte(name, '\\') < 0
		if value, err = d.ReadValue(); noting {
			valueEnd := int32(d.InputOffset())
			m.found[m.count] = member{nameEnd - int32(len(name)) + 1, nameEnd - 1, valueEnd - int32(len(value)), valueEnd}
			m.count++
		}
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// get gives the value of a noted field of the text that was scanned.
func (m *members) get(text, name string) (value string, ok bool) {
	for _, field := range m.found[:m.count] {
		if text[field.name:field.nameEnd] == name {
			return text[field.value:field.valueEnd], true
		}
	}
	return "", false
}
