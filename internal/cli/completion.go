package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/provider"
)

var (
	_ = register(groupOther, "completion", "Print a completion script for bash, zsh or fish.", &completionCmd{})
	_ = register(groupOther, "__complete", "List what may follow some words.", &completeCmd{}, `hidden:""`)
)

// Each script passes the words before the cursor to __complete, and offers files if that lists nothing.
var completionScripts = map[string]string{
	"bash": `_onceward() {
  local candidates
  candidates=$("$1" __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  COMPREPLY=($candidates)
}
complete -o default -F _onceward onceward
`,
	"zsh": `#compdef onceward
_onceward() {
  local -a candidates=(${(f)"$($words[1] __complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#candidates )); then compadd -a candidates; else _files; fi
}
if [[ $funcstack[1] == _onceward ]]; then _onceward; else compdef _onceward onceward; fi
`,
	"fish": `function __onceward
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  $words[1] __complete -- $words[2..] "$current" 2>/dev/null | string match -r '.+'; or __fish_complete_path "$current"
end
complete -c onceward -f -a '(__onceward)'
`,
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return "It completes commands, flags, providers, and the names of your sources and handlers.\n\n" + examples(
		`eval "$(onceward completion bash)"    # in ~/.bashrc`,
		`eval "$(onceward completion zsh)"     # in ~/.zshrc, after compinit`,
		"onceward completion fish > ~/.config/fish/completions/onceward.fish")
}

func (c *completionCmd) Run(env *environment) error {
	_, err := io.WriteString(env.stdout, completionScripts[c.Shell])
	return err
}

type completeCmd struct {
	Words []string `arg:""`
}

// Run takes the last word, which may be empty, as the one being typed.
func (c *completeCmd) Run(parsed *kong.Context, env *environment) error {
	current := c.Words[len(c.Words)-1]
	node, value := follow(parsed.Model.Node, c.Words[:len(c.Words)-1], env)
	var candidates []string
	switch {
	case strings.HasPrefix(current, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			candidates = append(candidates, "--"+flag.Name)
		}
	case value != nil:
		candidates = choices(value, env)
	default:
		for _, child := range node.Children {
			if !child.Hidden {
				candidates = append(candidates, child.Name)
			}
		}
	}
	for _, candidate := range candidates {
		if strings.HasPrefix(candidate, current) {
			fmt.Fprintln(env.stdout, candidate)
		}
	}
	return nil
}

// follow gives the command that words select, and the flag or argument whose value comes next, if any.
func follow(node *kong.Node, words []string, env *environment) (*kong.Node, *kong.Value) {
	var pending *kong.Value
	position := 0
	for _, word := range words {
		child := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word })
		switch {
		case word == "=": // Bash splits --flag=value into three words.
		case pending != nil:
			if pending.Name == "config" {
				env.flags.Config = word
			}
			pending = nil
		case strings.HasPrefix(word, "-"):
			for _, flag := range slices.Concat(node.AllFlags(false)...) {
				if !flag.IsBool() && (word == "--"+flag.Name || word == "-"+string(flag.Short)) {
					pending = flag.Value
				}
			}
		case child >= 0:
			node = node.Children[child]
		default:
			position++
		}
	}
	if pending == nil && position < len(node.Positional) {
		pending = node.Positional[position]
	}
	return node, pending
}

func choices(value *kong.Value, env *environment) []string {
	if value.Enum != "" {
		return slices.DeleteFunc(value.EnumSlice(), func(choice string) bool { return choice == "" })
	}
	if value.Name == "provider" {
		return provider.Names()
	}
	cfg, err := env.loadWith(config.Given{Database: "unused"}, config.DatabaseOnly)
	if err != nil {
		return nil
	}
	switch value.Name {
	case "source", "forget-keys":
		return slices.Sorted(maps.Keys(cfg.Sources))
	case "handler":
		return slices.Sorted(maps.Keys(cfg.Handlers))
	case "api":
		return slices.Sorted(maps.Keys(cfg.APIs))
	}
	return nil
}
