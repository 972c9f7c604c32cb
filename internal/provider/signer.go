package provider

import (
	"fmt"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/config"
)

// Signer signs requests as a source's sender would.
type Signer struct{ auth authenticator }

// NewSigner signs with the source's first secret. For a sender that signs with a private key,
// privateKey gives a test key, whose public half must be among the source's secrets.
func NewSigner(source *config.Source, privateKey string) (*Signer, error) {
	if privateKey != "" {
		sender := *source
		sender.Secrets = config.Secrets{config.Secret(privateKey)}
		source = &sender
	}
	verifier, err := NewVerifier(source)
	if err != nil {
		return nil, err
	}
	return &Signer{auth: verifier.auth}, nil
}

// Sign signs r as of r.At, or of now if that is zero. Some senders sign into the body or the query.
func (s *Signer) Sign(r *Request) error {
	if r.At.IsZero() {
		r.At = time.Now()
	}
	r.setBody(r.Body)
	return s.auth.sign(r)
}

// ForwardSigner signs the events that Onceward forwards, by the Standard Webhooks scheme.
type ForwardSigner struct{ scheme *boundScheme }

// NewForwardSigner takes a Standard Webhooks secret: whsec_ and base64.
func NewForwardSigner(secret string) (*ForwardSigner, error) {
	bound, err := standardScheme("webhook", "v1,", parseStandardSecret).bind(&config.Source{})
	if err != nil {
		return nil, err
	}
	if err := addKey([]*boundScheme{bound}, secret); err != nil {
		return nil, fmt.Errorf(`the secret cannot be used: %w; make one with: echo "whsec_$(openssl rand -base64 32)"`, err)
	}
	return &ForwardSigner{scheme: bound}, nil
}

// Sign sets Webhook-Id, Webhook-Timestamp and Webhook-Signature.
func (s *ForwardSigner) Sign(header http.Header, id string, at time.Time, body []byte) {
	header.Set("Webhook-Id", id)
	_ = s.scheme.sign(&Request{Header: header, Body: body, At: at}) // An HMAC that goes into a header cannot fail.
}
