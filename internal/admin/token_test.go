package admin

import (
	"testing"
	"time"
)

func TestASessionEnds(t *testing.T) {
	secret, began := newToken("secret", NewGuesses()), time.Unix(1_800_000_000, 0)
	session := secret.session("a.b", began)
	if name, ok := secret.readSession(session, began.Add(sessionLifetime-time.Second)); !ok || name != "a.b" {
		t.Errorf("before its end: %q, %v", name, ok)
	}
	if _, ok := secret.readSession(session, began.Add(sessionLifetime)); ok {
		t.Error("it outlived its lifetime")
	}
}
