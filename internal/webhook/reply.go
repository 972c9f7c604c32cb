package webhook

import (
	"maps"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/inbox"
	"github.com/onceward/onceward/internal/provider"
)

// ResultHeader carries the door's own reply, without its items, when a provider needs another body.
const ResultHeader = "Onceward-Result"

// jsonType is shared by all replies. Its capacity makes an append copy it.
var jsonType = []string{"application/json"}[:1:1]

const (
	spooledReply = `{"status":"spooled"}`
	emptyReply   = `{"status":"empty"}`
)

// appendReply writes the outcome of one event, or of a batch and then of each of its items.
func appendReply(dst []byte, results []inbox.Result, withItems bool) []byte {
	switch len(results) {
	case 0:
		return append(dst, emptyReply...)
	case 1:
		return appendResult(dst, results[0])
	}
	overall := inbox.Result{Status: inbox.Duplicate}
	for _, result := range results {
		if result.Status != inbox.Duplicate && overall.Status != inbox.Accepted {
			overall = inbox.Result{Status: result.Status, Reason: result.Reason}
		}
	}
	if dst = appendResult(dst, overall); !withItems {
		return dst
	}
	dst = append(dst[:len(dst)-1], `,"items":[`...)
	for _, result := range results {
		dst = append(appendResult(dst, result), ',')
	}
	return append(dst[:len(dst)-1], "]}"...)
}

func appendResult(dst []byte, result inbox.Result) []byte {
	dst = append(append(append(dst, `{"status":"`...), result.Status...), '"')
	if result.Status == inbox.Held {
		dst = append(append(append(dst, `,"reason":"`...), result.Reason...), '"')
	}
	if result.ID != "" && result.Reason != event.Unidentified {
		dst = gjson.AppendJSONString(append(dst, `,"id":`...), result.ID)
	}
	return append(dst, '}')
}

// acknowledge tells the sender that its event is safe. result is the door's own reply.
func acknowledge(w http.ResponseWriter, own *provider.Reply, result []byte) {
	if own != nil {
		w.Header()[ResultHeader] = []string{string(result)}
		writeReply(w, own)
		return
	}
	w.Header()["Content-Type"] = jsonType
	_, _ = w.Write(result) // A sender that has left will ask again, or never; the event is stored either way.
}

func writeReply(w http.ResponseWriter, reply *provider.Reply) {
	maps.Copy(w.Header(), reply.Header.Clone())
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) //nolint:gosec // A challenge is echoed as plain text or JSON, with nosniff.
}
