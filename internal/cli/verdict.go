package cli

import "fmt"

// verdict is the output of a command that has one line to say.
type verdict struct {
	JSON bool `help:"Print one JSON object."`
}

func (v verdict) print(env *environment, object any, format string, args ...any) error {
	if v.JSON {
		return writeJSON(env.stdout, object)
	}
	_, err := fmt.Fprintf(env.stdout, format+"\n", args...)
	return err
}
