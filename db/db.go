// Package db holds all of Onceward's SQL: the migrations, the functions, and the queries that sqlc compiles.
// README.md says how to change each.
package db

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"regexp"
	"strings"
)

// Format is the version of what this build stores. Its migrations are numbered from 100 times it.
const Format = 2

//go:embed migrations functions
var files embed.FS

var (
	// Migrations has the goose files.
	Migrations = must(fs.Sub(files, "migrations"))
	// FirstFormat creates the schema as release 0.1.0 did.
	FirstFormat = join("migrations/0001/*.sql")
	// Functions creates the functions that only this build calls. It must pass through Resolve.
	Functions = join("functions/*.sql")
	// SharedFunctions replaces the functions that triggers and applications call by a fixed name.
	SharedFunctions = join("functions/shared/*.sql")
	// Digest names this build's set of functions.
	Digest = digest(Functions + SharedFunctions)
)

var functionName = regexp.MustCompile(`\bfn\.(\w+)`)

// Resolve replaces each fn.name in our SQL with the name under which this build installs that function.
func Resolve(sql string) string { return functionName.ReplaceAllString(sql, "onceward.${1}_"+Digest) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:4])
}

func join(pattern string) string {
	var text strings.Builder
	for _, name := range must(fs.Glob(files, pattern)) {
		text.Write(must(files.ReadFile(name)))
	}
	return text.String()
}

// must is for embedded files, which cannot be missing.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
