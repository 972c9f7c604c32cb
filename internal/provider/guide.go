package provider

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config"
)

// Guide is what a user must be told to set up a provider.
type Guide struct {
	// Secret says what goes into secrets. It is empty if nothing must.
	Secret string
	// TrialSecret is a random secret in the provider's format. It is empty if KeyPair is not.
	TrialSecret string
	// KeyPair holds the arguments of "openssl genpkey", if the sender signs with a private key.
	KeyPair string
	// Settings names the source's other settings that the provider needs.
	Settings []string
}

// GuideTo describes a provider.
func GuideTo(name string) (Guide, error) {
	p, err := presetOf(&config.Source{Provider: name})
	if err != nil {
		return Guide{}, err
	}
	guide := Guide{Secret: p.needs, KeyPair: p.keyPair, Settings: slices.Clone(p.settings)}
	if p.needs != "" && p.keyPair == "" {
		random := make([]byte, 24)
		rand.Read(random)
		// Hex of this length is valid base64 too.
		guide.TrialSecret = p.mark + hex.EncodeToString(random)
		if len(p.schemes) > 0 && p.schemes[0].prefix == basicAuth.prefix {
			guide.TrialSecret = "hook:" + guide.TrialSecret
		}
	}
	if slices.ContainsFunc(p.schemes, func(s scheme) bool { return strings.Contains(s.signed, "{url}") }) {
		guide.Settings = append(guide.Settings, "public_url")
	}
	if p.describe != nil && p.schemes == nil {
		guide.Settings = append(guide.Settings, "signature")
	}
	if len(p.ids) == 0 {
		guide.Settings = append(guide.Settings, "id")
	}
	return guide, nil
}
