package operate

import "strings"

// glob is a pattern of types as SQL takes it.
type glob struct {
	like string
	// prefix is the text before the first wildcard, or all of it if the glob is exact.
	prefix string
	exact  bool
}

// compileGlob follows the catalog's matching: * is any text, ? one character, and \ escapes.
func compileGlob(pattern string) glob {
	var like, prefix strings.Builder
	exact, escaped := true, false
	for _, r := range pattern {
		switch {
		case !escaped && r == '\\':
			escaped = true
			continue
		case !escaped && r == '*':
			like.WriteByte('%')
			exact = false
		case !escaped && r == '?':
			like.WriteByte('_')
			exact = false
		case strings.ContainsRune(`%_\`, r):
			like.WriteString(`\` + string(r))
		default:
			like.WriteRune(r)
		}
		if escaped = false; exact {
			prefix.WriteRune(r)
		}
	}
	return glob{like: like.String(), prefix: prefix.String(), exact: exact}
}
