// Package problem writes refusals as application/problem+json (RFC 9457).
package problem

import (
	"net/http"
	"strconv"

	"github.com/tidwall/gjson"
)

// ContentType is the media type of a problem.
const ContentType = "application/problem+json"

// TypePrefix stands before the kind in a problem's "type".
const TypePrefix = "urn:onceward:problem:"

// Write answers with a problem. Clients tell refusals apart by kind, a short fixed name such as
// "too-large"; detail is for a person. Other headers, such as Retry-After, must be set before.
func Write(w http.ResponseWriter, status int, kind, detail string) {
	body := make([]byte, 0, 128+len(detail))
	body = gjson.AppendJSONString(append(body, `{"type":`...), TypePrefix+kind)
	body = gjson.AppendJSONString(append(body, `,"title":`...), http.StatusText(status))
	body = strconv.AppendInt(append(body, `,"status":`...), int64(status), 10)
	body = gjson.AppendJSONString(append(body, `,"detail":`...), detail)
	body = append(body, "}\n"...)
	w.Header().Set("Content-Type", ContentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // A client that has left needs no answer.
}
