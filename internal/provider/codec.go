package provider

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
)

// codec writes bytes as text, in signatures and in secrets.
type codec struct {
	name   string
	encode func([]byte) string
	decode func(dst []byte, text string) ([]byte, error)
}

var (
	asText = codec{
		name:   "text",
		encode: func(raw []byte) string { return string(raw) },
		decode: func(dst []byte, text string) ([]byte, error) { return append(dst, text...), nil },
	}
	asHex = codec{
		name:   "hex",
		encode: hex.EncodeToString,
		decode: func(dst []byte, text string) ([]byte, error) { return hex.AppendDecode(dst, []byte(text)) },
	}
	asBase64    = base64Codec("base64", base64.StdEncoding)
	asBase64URL = base64Codec("base64url", base64.RawURLEncoding)
)

// base64Codec reads text with or without padding.
func base64Codec(name string, encoding *base64.Encoding) codec {
	unpadded := encoding.WithPadding(base64.NoPadding)
	return codec{name: name, encode: encoding.EncodeToString, decode: func(dst []byte, text string) ([]byte, error) {
		return unpadded.AppendDecode(dst, []byte(strings.TrimRight(text, "=")))
	}}
}
