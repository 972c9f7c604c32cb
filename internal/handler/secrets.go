package handler

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

const (
	masked = "[secret]"
	// A secret shorter than shortSecret is masked only as a whole word.
	shortSecret = 6
	// A secret is also known by its first knownBy bytes, since a target may cut it short.
	knownBy = 12
	// maxSpelling is the most bytes in which a target writes one byte of a secret, as in \u002f.
	maxSpelling = 6
)

// secrets is the text of a handler's requests that must not be stored, logged or shown.
type secrets struct {
	// certain is masked everywhere.
	certain []string
	// possible is the rest of what the file puts into a request. It is masked in a target's answer, which is kept.
	possible []string
}

func (s *secrets) add(values ...config.Secret) {
	for _, value := range values {
		text := strings.TrimSpace(string(value))
		// A variable often holds a URL, whose host is needed to make sense of an error.
		if address, err := url.Parse(text); err == nil && address.Host != "" {
			s.addURL(address, &s.certain)
		} else {
			s.certain = append(s.certain, text, lastWord(text))
		}
	}
}

// lastWord drops a scheme such as Bearer.
func lastWord(text string) string { return text[strings.LastIndexByte(text, ' ')+1:] }

// addURL puts the path and query into a list, and what looks like a token among the certain ones.
func (s *secrets) addURL(address *url.URL, list *[]string) {
	password, _ := address.User.Password()
	s.certain = append(s.certain, cmp.Or(password, address.User.Username()))
	pieces := strings.Split(address.Path, "/")
	for pair := range strings.SplitSeq(address.RawQuery, "&") {
		name, value, named := strings.Cut(pair, "=")
		if !named {
			value = name
		}
		decoded, _ := url.QueryUnescape(value)
		if !named || namesSecret(name) || looksRandom(value) {
			s.certain = append(s.certain, value, decoded)
		}
		*list = append(*list, value, decoded)
	}
	for _, piece := range append(strings.Split(address.Hostname(), "."), pieces...) {
		if looksRandom(piece) {
			s.certain = append(s.certain, piece)
		}
	}
	pieces = slices.DeleteFunc(pieces, func(piece string) bool { return len(piece) < shortSecret })
	*list = append(append(*list, strings.Trim(address.Path, "/")), pieces...)
}

// namesSecret reports whether the name of a header or a query parameter hints at a credential.
func namesSecret(name string) bool {
	name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return !event.IsOrdinary(name) && event.MayBeSecret(name)
}

// storedCredentials are those that an event has because a selector or keep_headers asks for them.
func storedCredentials(m event.Message) (credentials []string) {
	for _, fields := range []map[string][]string{m.Header, m.Query()} {
		for name, values := range fields {
			for _, value := range values {
				if namesSecret(name) {
					credentials = append(credentials, lastWord(value))
				}
			}
		}
	}
	return credentials
}

func looksRandom(text string) bool {
	return len(text) >= 20 || len(text) >= 8 && strings.ContainsFunc(text, unicode.IsDigit)
}

// hide masks the certain secrets, and more.
func (s *secrets) hide(text string, more []string) string {
	return mask(text, len(text), slices.Concat(s.certain, more))
}

// quote gives the first bytes of what a target said, with everything masked that may be a secret.
func (s *secrets) quote(text string, size int, more []string) string {
	return mask(text, size, slices.Concat(s.certain, s.possible, more))
}

// mask gives text up to size, and the whole mask of a secret that begins before there.
func mask(text string, size int, secrets []string) string {
	var patterns []string
	longest := 0
	for _, secret := range secrets {
		if secret != "" {
			patterns, longest = append(patterns, spellings(secret)), max(longest, len(secret))
		}
	}
	if size = min(size, len(text)); size == 0 || len(patterns) == 0 {
		return text[:size]
	}
	anySecret, err := regexp.Compile("(?i)" + strings.Join(patterns, "|"))
	if err != nil {
		return masked // The secrets are too large to look for.
	}
	anySecret.Longest()
	var result strings.Builder
	taken := 0
	for _, at := range anySecret.FindAllStringIndex(text[:min(len(text), size+maxSpelling*longest)], -1) {
		if at[0] < size {
			result.WriteString(text[taken:at[0]] + masked)
			taken = at[1]
		}
	}
	return result.String() + text[min(taken, size):size]
}

// spellings matches a secret as it stands, and as a URL, JSON or HTML would escape it.
func spellings(secret string) string {
	var pattern strings.Builder
	start := ""
	for i, r := range secret {
		if i >= knownBy && start == "" {
			start = pattern.String()
		}
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			pattern.WriteRune(r)
		} else {
			pattern.WriteString(`(?:\\?` + regexp.QuoteMeta(string(r)) + `|\+|(?:%\w\w|\\u\w{4})+|&#?\w+;)`)
		}
	}
	switch {
	case len(secret) < shortSecret && alphanumeric.MatchString(secret):
		return `\b` + pattern.String() + `\b`
	case start != "":
		return pattern.String() + "|" + start + `[\w-]*`
	}
	return pattern.String()
}

var alphanumeric = regexp.MustCompile(`^\w+$`)
