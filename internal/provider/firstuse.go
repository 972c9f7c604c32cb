package provider

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/event"
)

// Use is a signature that does not cover its event, with the event that it came with.
type Use struct {
	// Signed is all that the signature does cover.
	Signed, Event string
	// ValidFor is how long the signature may still pass, or 0 if it never expires.
	ValidFor time.Duration
}

// Reused is the rejection of a signature that came with another event before.
func Reused() *Rejection {
	return reject(BadSignature, "somebody holds a captured request and is changing it",
		"this signature came with another event before")
}

// rememberedSignatures is the least number of recent signatures that a replica remembers.
const rememberedSignatures = 100_000

// FirstUses ties a signature that does not cover its event to the event that it first came with.
// Postgres does that for all replicas. This is one replica's memory, for when Postgres is down.
type FirstUses struct {
	mu            sync.Mutex
	recent, older map[event.Key]event.Key
}

// IsFirst records a use, and reports whether its signature has come with no other event.
func (f *FirstUses) IsFirst(use Use) bool {
	signature, digest := event.NewKey(use.Signed), event.NewKey(use.Event)
	f.mu.Lock()
	defer f.mu.Unlock()
	first, known := f.recent[signature]
	if !known {
		first, known = f.older[signature]
	}
	switch {
	case known:
		return first == digest
	case f.recent == nil || len(f.recent) == rememberedSignatures:
		f.recent, f.older = map[event.Key]event.Key{}, f.recent
	}
	f.recent[signature] = digest
	return true
}
