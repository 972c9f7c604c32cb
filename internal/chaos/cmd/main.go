// Command cmd checks Onceward's promises under faults. See docs/reliability.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/chaos"
	"github.com/onceward/onceward/internal/testbed/launch"
)

const usage = `Usage: make chaos ARGS="[OPTIONS] [SCENARIO]"

Scenarios:
  faults             load through every door while faults overlap (the default)
  spool              a minute without Postgres, in which no webhook may be refused
  overload           floods against one replica, beside an honest sender
  mutants [NAME...]  builds with a safeguard removed, each of which must be caught

Faults: %s

Options:
`

func main() {
	options := chaos.Options{Log: os.Stderr, Takeover: 30 * time.Second}
	flag.Uint64Var(&options.Seed, "seed", uint64(time.Now().Unix()), "fixes the schedule of faults; the default is the time")
	flag.DurationVar(&options.Time, "time", 3*time.Minute, "how long to inject faults; each happens at least once")
	flag.Float64Var(&options.Rate, "rate", 1000, "deliveries offered in a second")
	flag.DurationVar(&options.Calm, "calm", 5*time.Second, "mean pause between two faults of one part")
	flag.DurationVar(&options.NATSGone, "nats-gone", 130*time.Second, "length of nats-gone")
	flag.DurationVar(&options.PostgresGone, "postgres-gone", 15*time.Second, "length of postgres-gone")
	flag.StringVar(&options.Postgres, "postgres", "", "`folder` of Postgres's programs, in place of the installed one")
	flag.StringVar(&options.Broker, "nats-server", "", "`program` to run in place of the NATS server of go.mod")
	flag.BoolVar(&options.PgBouncer, "pgbouncer", false, "put PgBouncer before Postgres, in transaction mode")
	faults := flag.String("faults", "", "`names` to inject, with commas between; the default is all")
	keep := flag.Bool("keep", false, "keep the data and logs, as after a failure")
	flag.Usage = func() {
		fmt.Fprintf(flag.CommandLine.Output(), usage, strings.Join(chaos.Faults(), ", "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if options.Faults = chaos.Faults(); *faults != "" {
		options.Faults = strings.Split(*faults, ",")
	}
	if err := run(options, *keep, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

var scenarios = map[string]func(ctx context.Context, options chaos.Options, names []string) error{
	"faults": faults, "spool": spool, "overload": overload, "mutants": mutants,
}

func run(options chaos.Options, keep bool, args []string) (err error) {
	if len(args) == 0 {
		args = []string{"faults"}
	}
	scenario := scenarios[args[0]]
	if scenario == nil || (len(args) > 1 && args[0] != "mutants") {
		return fmt.Errorf("%q is no scenario: write the options first, and see -h", strings.Join(args, " "))
	}
	if options.Rate < 1 || options.Calm < 0 {
		return errors.New("-rate must be at least 1, and -calm cannot be negative")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if options.Dir, err = os.MkdirTemp("", "onceward-chaos-"); err != nil {
		return err
	}
	defer func() {
		if keep || (err != nil && ctx.Err() == nil) {
			fmt.Fprintf(os.Stderr, "The seed was %d. The data and logs are in %s.\n", options.Seed, options.Dir)
		} else {
			_ = os.RemoveAll(options.Dir)
		}
	}()
	if options.Replica, err = (launch.Program{Package: chaos.ReplicaPackage}).Build(ctx); err != nil {
		return err
	}
	return scenario(ctx, options, args[1:])
}

func check(ctx context.Context, options chaos.Options) (*chaos.Report, error) {
	report, err := chaos.Run(ctx, options)
	if err != nil {
		return nil, err
	}
	if report.Print(os.Stdout); len(report.Breaches) > 0 {
		return report, errors.New("a promise was broken")
	}
	return report, nil
}

func faults(ctx context.Context, options chaos.Options, _ []string) error {
	_, err := check(ctx, options)
	return err
}

func spool(ctx context.Context, options chaos.Options, _ []string) error {
	options.Spool, options.Faults = true, []string{"postgres-gone"}
	options.PostgresGone, options.Time = time.Minute, time.Minute+4*options.Calm
	report, err := check(ctx, options)
	if err == nil && (report.Refused > 0 || report.Spooled == 0) {
		return fmt.Errorf("%d webhooks were refused, and %d spooled", report.Refused, report.Spooled)
	}
	return err
}

func overload(ctx context.Context, options chaos.Options, _ []string) error {
	return chaos.Overload(ctx, options, os.Stdout)
}

func mutants(ctx context.Context, options chaos.Options, names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(chaos.Mutants, func(m chaos.Mutant) bool { return m.Name == name }) {
			return fmt.Errorf("there is no mutant %q: see internal/chaos/mutants.go", name)
		}
	}
	var missed []error
	for _, m := range chaos.Mutants {
		if len(names) > 0 && !slices.Contains(names, m.Name) {
			continue
		}
		trial := options
		trial.Dir, trial.Faults, trial.Time, trial.Calm = filepath.Join(options.Dir, m.Name), m.Faults, 20*time.Second, time.Second
		var err error
		if trial.Replica, err = m.Build(ctx); err != nil {
			return err
		}
		report, err := check(ctx, trial)
		if report == nil {
			return err
		}
		breaches := len(report.Breaches[m.Breaks])
		fmt.Printf("\nMutant %s: %d breaches of %q\n\n", m.Name, breaches, m.Breaks)
		if breaches == 0 {
			missed = append(missed, fmt.Errorf("mutant %s was not caught", m.Name))
		}
	}
	return errors.Join(missed...)
}
