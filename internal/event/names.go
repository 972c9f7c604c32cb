package event

import (
	"slices"
	"strings"
)

// IsOrdinary reports whether a canonical header name is known to describe an event or its journey.
// Only such headers are stored unasked, so a credential under a name that nobody foresaw is not.
func IsOrdinary(name string) bool {
	return IsTransport(name) || ordinaryNames[name] ||
		(ordinaryEndings[lastWord(name)] || strings.HasPrefix(name, "Ce-")) && !MayBeSecret(name)
}

// IsTransport reports whether a header is about one connection, and so means nothing to the next.
func IsTransport(name string) bool { return transportNames[name] }

var (
	transportNames = set("Accept Accept-Encoding Accept-Language Content-Length Date User-Agent Via " +
		"X-Forwarded-For X-Forwarded-Host X-Forwarded-Port X-Forwarded-Proto X-Real-Ip X-Request-Id")
	ordinaryNames = set("Content-Encoding Idempotency-Key X-Idempotency-Key Traceparent Tracestate")
	// ordinaryEndings are last words, as in X-Order-Id.
	ordinaryEndings = set("Id Uuid Guid Delivery Event Type Topic Action Subject Source Stream Sequence Version " +
		"Timestamp Time At Attempt Attempts Retry Count Reason " +
		"Mode Environment Region Domain Tenant Language")

	secretWords = set("Key Sig Auth Pass Pw Pwd Sess Pin Otp Code Access Sid Hash Mac Digest")
	secretParts = strings.Fields("token secret signature hmac passw credential authoriz authentic cookie session " +
		"jwt apikey assertion bearer")
)

// MayBeSecret reports whether any part of a canonical header name hints at a credential. It errs
// towards yes, where IsCredential errs towards no.
func MayBeSecret(name string) bool {
	for word := range strings.SplitSeq(name, "-") {
		if secretWords[word] {
			return true
		}
	}
	lower := strings.ToLower(name)
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(lower, part) })
}

func lastWord(name string) string { return name[strings.LastIndexByte(name, '-')+1:] }

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}
