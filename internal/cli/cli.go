// Package cli is the onceward command. Each subcommand has a file, in which it registers itself:
//
//	var _ = register(groupRun, "name", "One line for the list.", &nameCmd{})
//
//	func (*nameCmd) Help() string { return examples("onceward name --flag") }
//	func (c *nameCmd) Run(ctx context.Context, env *environment) error { ... }
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/handler"
)

// group is a heading in the list of commands.
type group int

const (
	groupTry group = iota
	groupRun
	groupOperate
	groupOther
)

var groupTitles = []string{"Try it:", "Run it:", "Operate it:", "Other:"}

type command struct {
	group   group
	name    string
	help    string
	grammar any
	tags    []string
}

var commands []command

// register adds a command. Its grammar is a pointer to a struct with kong's tags.
//
//nolint:unparam // The result lets a file register in a variable declaration.
func register(group group, name, help string, grammar any, tags ...string) bool {
	commands = append(commands, command{group, name, help, grammar, tags})
	return true
}

// examples lays out command lines for a Help method.
func examples(lines ...string) string { return "Examples:\n\n\t" + strings.Join(lines, "\n\t") }

const (
	exitFailure = 1
	exitUsage   = 2

	maxErrorLine = 2000
)

// Main runs the command line and exits. The bindings serve the configuration's go handlers.
func Main(bindings handler.Bindings) {
	os.Exit(run(&environment{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, bindings: bindings}, os.Args[1:]))
}

func run(env *environment, args []string) int {
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(1, len(args)):], "--help")
	}
	parsed, err := newParser(env).Parse(args)
	if err != nil {
		env.complain(err)
		topic := "onceward"
		if usage, ok := errors.AsType[*kong.ParseError](err); ok && usage.Context.Selected() != nil {
			topic = usage.Context.Selected().FullPath()
		}
		fmt.Fprintf(env.stderr, "See `%s --help`.\n", topic)
		return exitUsage
	}
	parsed.BindTo(untilSignal(env), (*context.Context)(nil))
	err = parsed.Run(env)
	env.close()
	if err != nil {
		env.complain(err)
		return exitFailure
	}
	return 0
}

func newParser(env *environment) *kong.Kong {
	options := []kong.Option{
		kong.Name("onceward"),
		kong.Description("Onceward takes webhooks and JetStream messages, and runs each event's effects once.\n\n" +
			"New here? Run `onceward dev`, then `onceward send demo --times 3` in a second terminal."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 110}),
		kong.Writers(env.stdout, env.stderr),
		kong.Vars{"version": versionLine()},
	}
	slices.SortStableFunc(commands, func(a, b command) int { return cmp.Compare(a.group, b.group) })
	for _, c := range commands {
		options = append(options, kong.DynamicCommand(c.name, c.help, groupTitles[c.group], c.grammar, c.tags...))
	}
	return kong.Must(&env.flags, options...)
}

// untilSignal ends at the first interrupt. The second one exits at once.
func untilSignal(env *environment) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		env.flushLog()
		env.complain(errors.New("stopped at once by a second signal"))
		os.Exit(exitFailure)
	}()
	return ctx
}

// complain keeps an error's lines, and disarms whatever else a terminal would obey.
func (env *environment) complain(err error) {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = event.Printable(strings.ReplaceAll(line, "\t", "  "), maxErrorLine)
	}
	fmt.Fprintln(env.stderr, "onceward:", strings.Join(lines, "\n          "))
}
