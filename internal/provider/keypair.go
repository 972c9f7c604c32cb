package provider

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNeedsPrivateKey is the answer to signing for a source that holds only public keys.
var ErrNeedsPrivateKey = errors.New("this provider signs with a private key, which the source does not hold")

// keyPair is a public key and, for a test sender, its private half.
type keyPair struct {
	public  crypto.PublicKey
	private crypto.Signer
	// hash is zero for Ed25519, which signs the message itself.
	hash crypto.Hash
}

// pairOf reads public keys of the type K, and the private keys that belong to them.
func pairOf[K crypto.PublicKey](hash crypto.Hash, expected string) keyParser {
	return func(secret string) (key, error) {
		pair := parsePair(strings.TrimSpace(secret))
		if _, fits := pair.public.(K); !fits {
			return nil, fmt.Errorf("it is not %s", expected)
		}
		pair.hash = hash
		return pair, nil
	}
}

// parsePair takes keys as senders show them: PEM, base64 DER, or Ed25519's bytes in hex or after
// whpk_ or whsk_. The pair is empty if the text is none of these.
func parsePair(text string) keyPair {
	var der []byte
	if block, _ := pem.Decode([]byte(strings.ReplaceAll(text, `\n`, "\n"))); block != nil {
		der = block.Bytes
	} else if raw, err := asHex.decode(nil, text); err == nil {
		return ed25519Pair(raw, false)
	} else if mark, rest, _ := strings.Cut(text, "_"); mark == "whpk" || mark == "whsk" {
		raw, _ = asBase64.decode(nil, rest)
		return ed25519Pair(raw, mark == "whsk")
	} else {
		der, _ = asBase64.decode(nil, text)
	}
	if public, err := x509.ParsePKIXPublicKey(der); err == nil {
		return keyPair{public: public}
	}
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return keyPair{public: certificate.PublicKey}
	}
	if private := parsePrivateDER(der); private != nil {
		return keyPair{public: private.Public(), private: private}
	}
	return keyPair{}
}

func ed25519Pair(raw []byte, isPrivate bool) keyPair {
	switch {
	case len(raw) == ed25519.PrivateKeySize, len(raw) == ed25519.SeedSize && isPrivate:
		private := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
		return keyPair{public: private.Public(), private: private}
	case len(raw) == ed25519.PublicKeySize:
		return keyPair{public: ed25519.PublicKey(raw)}
	}
	return keyPair{}
}

func parsePrivateDER(der []byte) crypto.Signer {
	if private, err := x509.ParseECPrivateKey(der); err == nil {
		return private
	}
	if private, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return private
	}
	private, _ := x509.ParsePKCS8PrivateKey(der)
	signer, _ := private.(crypto.Signer)
	return signer
}

func (k keyPair) digest(m *message) []byte {
	if k.hash == 0 {
		return m.joined()
	}
	hash := k.hash.New()
	m.writeTo(hash)
	return hash.Sum(nil)
}

func (k keyPair) verify(m *message, signatures [][]byte) bool {
	digest := k.digest(m)
	return slices.ContainsFunc(signatures, func(signature []byte) bool {
		switch public := k.public.(type) {
		case ed25519.PublicKey:
			return ed25519.Verify(public, digest, signature)
		case *ecdsa.PublicKey:
			return ecdsa.VerifyASN1(public, digest, signature)
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(public, k.hash, digest, signature) == nil
		}
		return false
	})
}

func (k keyPair) sign(m *message) ([]byte, error) {
	if k.private == nil {
		return nil, ErrNeedsPrivateKey
	}
	return k.private.Sign(rand.Reader, k.digest(m), k.hash)
}
