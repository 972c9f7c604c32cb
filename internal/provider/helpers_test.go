package provider

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

const (
	publicURL = "https://hooks.example.com/webhooks/in"
	topic     = "arn:aws:sns:eu-west-1:123456789012:orders"
)

var b64 = base64.StdEncoding.EncodeToString

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// post makes a request from a body and "Name: value" lines.
func post(body string, lines ...string) *Request {
	r := &Request{Method: http.MethodPost, Header: http.Header{}, Body: []byte(body), At: time.Now()}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// sourceOf gives a source all the settings that its provider needs.
func sourceOf(name string, secrets ...config.Secret) *config.Source {
	source := &config.Source{Name: "in", Provider: name, Secrets: secrets}
	for _, setting := range must(GuideTo(name)).Settings {
		switch setting {
		case "public_url":
			source.PublicURL = publicURL
		case "webhook_id":
			source.WebhookID = "HOOK1"
		case "topics":
			source.Topics = config.Strings{topic}
		case "verify_token":
			source.VerifyToken = "open sesame"
		case "signature":
			source.Signature = &config.Signature{Header: "X-Signature", Prefix: "sha256="}
		case "id":
			source.ID, source.Type = config.Strings{"body.id"}, config.Strings{"body.type"}
		}
	}
	return source
}

// judge gives the door's verdict on a request, which is empty for an authentic one.
func judge(t *testing.T, v *Verifier, r *Request) Cause {
	t.Helper()
	rejection := v.Screen(t.Context(), r.WithBody(nil))
	if rejection == nil {
		rejection = v.Verify(t.Context(), r.WithBody(r.Body))
	}
	if use, weak := v.Use(r.WithBody(r.Body)); weak && rejection == nil {
		uses, _ := usesByVerifier.LoadOrStore(v, new(FirstUses))
		if !uses.(*FirstUses).IsFirst(use) {
			rejection = Reused()
		}
	}
	if rejection == nil {
		return ""
	}
	return rejection.Cause
}

// usesByVerifier stands for the memory that the webhook server keeps beside a verifier.
var usesByVerifier sync.Map

func expectVerdict(t *testing.T, v *Verifier, r *Request, want Cause) {
	t.Helper()
	if got := judge(t, v, r); got != want {
		t.Errorf("verdict %q, want %q, for %v %s", got, want, r.Header, r.Body)
	}
}

// identify reads a request as it comes out of the spool, without its credentials.
func identify(source *config.Source, r *Request) []Item {
	identifier := must(NewIdentifier(source))
	return identifier.Identify(event.Message{Header: identifier.StorableHeader(r.Header, nil), Body: r.Body})
}

func only(t *testing.T, items []Item) Item {
	t.Helper()
	if len(items) != 1 || items[0].Err != nil {
		t.Fatalf("want one identified item, got %+v", items)
	}
	return items[0]
}

func idsOf(items []Item) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.ID)
	}
	return ids
}

func mac(key string, parts ...string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(strings.Join(parts, "")))
	return h.Sum(nil)
}

func unix(r *Request) string { return strconv.FormatInt(r.At.Unix(), 10) }

// credential is what a sender signs with, and what its receiver is configured with.
type credential struct {
	secret  string
	private crypto.Signer
}

func pairFor(private crypto.Signer) credential {
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(private.Public()))})
	return credential{secret: string(public), private: private}
}

func (c credential) privatePEM() string {
	if c.private == nil {
		return ""
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(c.private))}))
}

func (c credential) sign(hash crypto.Hash, text string) []byte {
	digest := []byte(text)
	if hash != 0 {
		h := hash.New()
		h.Write(digest)
		digest = h.Sum(nil)
	}
	return must(c.private.Sign(rand.Reader, digest, hash))
}

var rsaPairs = sync.OnceValue(func() (pairs [2]credential) {
	for i := range pairs {
		pairs[i] = pairFor(must(rsa.GenerateKey(rand.Reader, 2048)))
	}
	return pairs
})

// credentialsFor gives two different credentials of the kind that a provider uses.
func credentialsFor(name string) (pairs [2]credential) {
	for i := range pairs {
		switch guide := must(GuideTo(name)); {
		case strings.Contains(guide.KeyPair, "RSA"):
			return rsaPairs()
		case strings.Contains(guide.KeyPair, "P-256"):
			pairs[i] = pairFor(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
		case guide.KeyPair != "":
			_, private, _ := ed25519.GenerateKey(nil)
			pairs[i] = pairFor(private)
		default:
			pairs[i] = credential{secret: guide.TrialSecret}
		}
	}
	return pairs
}

func secretsOf(credentials ...credential) (secrets config.Secrets) {
	for _, c := range credentials {
		if c.secret != "" {
			secrets = append(secrets, config.Secret(c.secret))
		}
	}
	return secrets
}
