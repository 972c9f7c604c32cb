package workload

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

var (
	words = strings.Fields(`account address amount application balance bank billing brand cancel capture card
		charge city code country created currency customer description details discount dispute email expiry
		failure fee fingerprint funding invoice last level line method name network number options order outcome
		payment period phone plan postal price product quantity reason receipt reference refund review risk
		setup shipping source state statement status subscription tax total transfer type usage wallet`)
	idPrefixes = strings.Fields("ch pm in txn price prod req")
)

const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

func token(random *rand.Rand, length int) string {
	out := make([]byte, length)
	for i := range out {
		out[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(out)
}

func phrase(random *rand.Rand, count int, separator string) string {
	picked := make([]string, count)
	for i := range picked {
		picked[i] = words[random.IntN(len(words))]
	}
	return strings.Join(picked, separator)
}

// scalar mixes text that compresses well with IDs that do not compress at all.
func scalar(random *rand.Rand) string {
	switch roll := random.IntN(100); {
	case roll < 40:
		return "null"
	case roll < 50:
		return fmt.Sprint(random.IntN(2) == 0)
	case roll < 65:
		return fmt.Sprint(random.IntN(1 << (4 + random.IntN(27))))
	case roll < 76:
		return `"` + idPrefixes[random.IntN(len(idPrefixes))] + "_" + token(random, 24) + `"`
	case roll < 97:
		return `"` + phrase(random, 1+random.IntN(2), "_") + `"`
	default:
		return `"` + phrase(random, 5, " ") + ` für Zoë \u2013 \"ok\""`
	}
}

// writer makes one body. Like a real one, it uses a few field names again and again, and a
// large one embeds the same few objects in several places.
type writer struct {
	random  *rand.Rand
	out     []byte
	names   []string
	objects [][]byte
}

func (w *writer) name() string {
	if len(w.names) > 10 && w.random.IntN(3) == 0 {
		return w.names[w.random.IntN(len(w.names))]
	}
	w.names = append(w.names, phrase(w.random, 1+w.random.IntN(3), "_"))
	return w.names[len(w.names)-1]
}

// fields adds indented fields, each after a comma, until the body has size bytes.
func (w *writer) fields(depth, size int) {
	taken := map[string]bool{"amount": true, "customer": true}
	for len(w.out) < size {
		name := w.name()
		if taken[name] {
			continue
		}
		taken[name] = true
		w.out = fmt.Appendf(w.out, ",\n%s%q: ", strings.Repeat("  ", depth), name)
		if room := size - len(w.out); depth < 6 && room > 100 && w.random.IntN(4) == 0 {
			w.object(depth, room)
		} else {
			w.out = append(w.out, scalar(w.random)...)
		}
	}
}

func (w *writer) object(depth, room int) {
	const repeatsAfter = 3000
	if len(w.out) > repeatsAfter && len(w.objects) > 0 && w.random.IntN(8) > 0 {
		if earlier := w.objects[w.random.IntN(len(w.objects))]; len(earlier) < room {
			w.out = append(w.out, earlier...)
			return
		}
	}
	start, indent := len(w.out), strings.Repeat("  ", depth)
	w.out = fmt.Appendf(w.out, "{\n%s  \"object\": %q", indent, phrase(w.random, 1, ""))
	w.fields(depth+1, len(w.out)+w.random.IntN(min(room, 1500)))
	w.out = fmt.Appendf(w.out, "\n%s}", indent)
	w.objects = append(w.objects, w.out[start:])
}

// newTail makes all of a body that follows its ID, amount and customer. As in Stripe's
// events the type comes last, so a reader has to pass over the whole body.
func newTail(random *rand.Rand, size int) []byte {
	const closing = `}},"type":"payment_intent.succeeded"}`
	const overshoot = 25
	w := writer{random: random}
	w.fields(3, size-len(closing)-overshoot)
	return append(w.out, closing...)
}
