package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"hash/maphash"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const (
	sessionLifetime = 12 * time.Hour

	guessesPerSecond = 1
	guessBurst       = 20
)

// Guesses limits each peer's wrong tokens. A process makes one, so that a reload forgives none.
type Guesses struct {
	// Peers share a fixed number of limiters, so guessing from many addresses takes no memory.
	limiters [256]*rate.Limiter
	seed     maphash.Seed
}

// NewGuesses returns limits that nobody has used yet.
func NewGuesses() *Guesses {
	g := &Guesses{seed: maphash.MakeSeed()}
	for i := range g.limiters {
		g.limiters[i] = rate.NewLimiter(guessesPerSecond, guessBurst)
	}
	return g
}

// token checks the admin token, and the sessions that browsers get for it.
type token struct {
	hash    [sha256.Size]byte
	guesses *Guesses
}

func newToken(secret string, guesses *Guesses) *token {
	return &token{hash: sha256.Sum256([]byte(secret)), guesses: guesses}
}

// check refuses even the right token from a peer that is over its limit of wrong ones;
// otherwise the limit would not slow a search.
func (t *token) check(peer, offered string) error {
	guesses := t.guesses.limiters[maphash.String(t.guesses.seed, peer)%uint64(len(t.guesses.limiters))]
	if guesses.Tokens() < 1 {
		return errTooManyGuesses
	}
	hash := sha256.Sum256([]byte(strings.TrimSpace(offered)))
	if !hmac.Equal(hash[:], t.hash[:]) {
		guesses.Allow()
		return errWrongToken
	}
	return nil
}

// session is signed rather than stored, so every replica accepts it and a new token ends it.
func (t *token) session(name string, now time.Time) string {
	claim := strconv.FormatInt(now.Add(sessionLifetime).Unix(), 10) + "." + base64.RawURLEncoding.EncodeToString([]byte(name))
	return t.sign(claim) + "." + claim
}

func (t *token) readSession(session string, now time.Time) (name string, ok bool) {
	signature, claim, _ := strings.Cut(session, ".")
	if !hmac.Equal([]byte(signature), []byte(t.sign(claim))) {
		return "", false
	}
	expiry, encodedName, _ := strings.Cut(claim, ".")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	if err != nil || now.Unix() >= seconds {
		return "", false
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encodedName)
	return string(decoded), err == nil
}

func (t *token) sign(claim string) string {
	mac := hmac.New(sha256.New, t.hash[:])
	mac.Write([]byte("session " + claim))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
