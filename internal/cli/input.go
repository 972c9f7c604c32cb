package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// input opens a file until the command ends. "-" is standard input.
func (env *environment) input(path string) (io.Reader, error) {
	if path == "-" {
		return env.stdin, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	env.onClose(func() { _ = file.Close() })
	return file, nil
}

// readInput reads one byte past the limit, so that a larger input shows.
func (env *environment) readInput(path string, limit int64) ([]byte, error) {
	from, err := env.input(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(from, limit+1))
}

// parseHeaders reads the values of --header.
func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, fmt.Errorf("--header %q has no colon: write 'Name: value'", line)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}
