package expression

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/event"
)

// Value is what an expression gave: any JSON value, null included.
type Value struct{ result gjson.Result }

var null = Value{gjson.Parse("null")}

// Null reports whether the value is JSON's null.
func (v Value) Null() bool { return v.result.Type == gjson.Null }

// Scalar reports whether the value is a string, a number, true or false.
func (v Value) Scalar() bool { return !v.Null() && v.result.Type != gjson.JSON }

// Text gives a string's content and any other value's JSON. It is not escaped for any place, may
// hold any bytes, and may share memory with the body.
func (v Value) Text() string {
	text, _ := event.TextOf(v.result)
	return text
}

// JSON gives the value as valid JSON in UTF-8. A number keeps its digits.
func (v Value) JSON() string {
	if v.result.Type == gjson.String {
		return string(gjson.AppendJSONString(nil, v.result.Str))
	}
	return strings.ToValidUTF8(v.result.Raw, "\ufffd")
}

// MarshalJSON lets a value stand in a list or object that an expression builds.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v.JSON()), nil }
