package inbox

import (
	"encoding/binary"
	"sync"

	"github.com/onceward/onceward/internal/event"
)

// knownKeys remembers keys that were lately in the table, so that their copies travel without
// a body. It decides nothing: Postgres still looks each one up, and asks for the body if the key is gone.
type knownKeys struct {
	mu    sync.Mutex
	slots [1 << 16]event.Key
}

func (k *knownKeys) slot(key event.Key) *event.Key {
	return &k.slots[binary.LittleEndian.Uint16(key[:])]
}

// appendUnknown appends the places, from 1, of the items whose keys it does not know.
func (k *knownKeys) appendUnknown(places []int32, items []*item) []int32 {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i, it := range items {
		if *k.slot(it.Key) != it.Key {
			places = append(places, int32(i+1)) //nolint:gosec // At most a commit's items.
		}
	}
	return places
}

// learn takes the outcomes of a commit.
func (k *knownKeys) learn(items []*item) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, it := range items {
		if it.outcome == keyAbsent {
			*k.slot(it.Key) = event.Key{}
		} else {
			*k.slot(it.Key) = it.Key
		}
	}
}
