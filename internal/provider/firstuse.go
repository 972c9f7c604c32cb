package provider

import (
	"sync"

	"github.com/onceward/onceward/internal/event"
)

// rememberedSignatures is the least number of recent signatures that a replica remembers.
const rememberedSignatures = 100_000

// firstUses ties a signature that does not cover its event to the event that it first came with.
// It lives in one replica's memory, so it narrows the sender's weakness and cannot close it.
type firstUses struct {
	mu            sync.Mutex
	recent, older map[event.Key]event.Key
}

func (f *firstUses) check(signed, content string) *Rejection {
	signature, digest := event.NewKey(signed), event.NewKey(content)
	f.mu.Lock()
	defer f.mu.Unlock()
	first, known := f.recent[signature]
	if !known {
		first, known = f.older[signature]
	}
	switch {
	case known && first != digest:
		return reject(BadSignature, "somebody holds a captured request and is changing it", "this signature came with another event before")
	case known:
		return nil
	case f.recent == nil || len(f.recent) == rememberedSignatures:
		f.recent, f.older = map[event.Key]event.Key{}, f.recent
	}
	f.recent[signature] = digest
	return nil
}
