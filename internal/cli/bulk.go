package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/operate"
)

// bulkFlags are those of every bulk action.
type bulkFlags struct {
	filterFlags
	actorFlag

	All    bool    `help:"Take everything, without a filter."`
	DryRun bool    `help:"Show what would be taken, and change nothing."`
	Limit  *uint32 `help:"Take at most this many, the oldest first." placeholder:"N"`
	Rate   string  `help:"Take at most this many in a time, as in 50/s or 600/m." placeholder:"RATE"`
	Yes    bool    `help:"Do not ask first." short:"y"`
	JSON   bool    `help:"Print the result as JSON."`
}

// bounds gives 0 for a flag that is left out, and never for one that is given.
func (f *bulkFlags) bounds() (limit int64, perSecond float64, err error) {
	if f.Limit != nil {
		if limit = int64(*f.Limit); limit == 0 {
			return 0, 0, errors.New("--limit 0 would take nothing: leave it out for no limit, or use --dry-run")
		}
	}
	if f.Rate == "" {
		return limit, 0, nil
	}
	text := f.Rate
	if !strings.Contains(text, "/") {
		text += "/s"
	}
	var rate config.Rate
	if err := rate.UnmarshalText([]byte(text)); err != nil {
		return 0, 0, fmt.Errorf("--rate: %w", err)
	}
	return limit, float64(rate), nil
}

// bulkCommand is one action, and the words for it.
type bulkCommand struct {
	action           operate.Action
	verb, past, noun string
	// warning goes before the question.
	warning string
	// byName is set where naming the events is word enough to go ahead without --yes.
	byName bool
	// whole is set where leaving a match is a failure.
	whole bool
}

// bulkResult is what --json prints.
type bulkResult struct {
	Action operate.Action      `json:"action"`
	DryRun bool                `json:"dry_run"`
	Count  int64               `json:"count"`
	Left   int64               `json:"left"`
	Why    string              `json:"why,omitempty"`
	Groups []operate.DeadGroup `json:"groups,omitempty"`
}

// run counts first, asks, and then takes only what it counted.
func (c bulkCommand) run(ctx context.Context, env *environment, flags *bulkFlags, bulk operate.Bulk) (err error) {
	if bulk.Limit, bulk.Rate, err = flags.bounds(); err != nil {
		return err
	}
	o, filter, err := flags.open(ctx, env)
	if err != nil {
		return err
	}
	bulk.Filter, bulk.All, bulk.Actor = filter, flags.All, flags.actor()
	preview, err := o.Preview(ctx, c.action, bulk)
	if err != nil {
		return err
	}
	result := bulkResult{Action: c.action, DryRun: flags.DryRun, Count: preview.Count, Left: preview.Left, Why: preview.Why}
	if flags.DryRun {
		result.Groups = preview.Groups
	}
	if named := slices.Concat(filter.IDs, filter.Refs); len(named) > 0 && preview.Count+preview.Left == 0 {
		newScreen(env.stderr).say(styleYellow, "No %s matches %s. See what became of an event with: onceward events show ID", c.noun, strings.Join(named, ", "))
	}
	if flags.DryRun || preview.Count == 0 {
		return c.report(env, flags, result, nil)
	}
	// One ID can stand for a failure and a conflict, so a person at a terminal still hears of a risk.
	named := c.byName && len(filter.IDs)+len(filter.Refs) > 0
	if !flags.Yes && (!named || isTerminal(env.stdin) && len(c.warnings(preview.Groups)) > 0) {
		if err := c.confirm(ctx, env, preview); err != nil {
			return err
		}
	}
	bar := newProgress(env, preview.Count)
	bulk.AsOf, bulk.Progress = preview.AsOf, func(so operate.Outcome) { _ = bar.Set64(min(so.Done, preview.Count)) }
	outcome, err := o.Apply(ctx, c.action, bulk)
	_ = bar.Clear()
	result.Count = outcome.Done
	switch {
	case c.action == operate.ReplayDead && preview.Left > 0 && outcome.Left > 0:
		// The preview knows of the risky ones, and only the replay of those that stay held.
		result.Left, result.Why = preview.Left+outcome.Left, fmt.Sprintf("for %d, %s. For %d, %s", preview.Left, preview.Why, outcome.Left, outcome.Why)
	case outcome.Left > 0 || c.action != operate.ReplayDead:
		result.Left, result.Why = outcome.Left, outcome.Why
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted: run the command again to take the rest")
	}
	if err != nil && bulk.Again {
		err = fmt.Errorf("%w\nAdd --continue %s, or it will repeat what this run did", err, preview.AsOf.UTC().Format(time.RFC3339Nano))
	}
	return c.report(env, flags, result, err)
}

// newProgress draws only on a terminal. A total of -1 means that it is not known.
func newProgress(env *environment, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, progressbar.OptionSetWriter(env.stderr), progressbar.OptionSetVisibility(isTerminal(env.stderr)),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString(""),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
}

func (c bulkCommand) confirm(ctx context.Context, env *environment, preview operate.Preview) error {
	what := strings.ToLower(c.verb) + " " + operate.Plural(preview.Count, c.noun)
	if !isTerminal(env.stdin) {
		return fmt.Errorf("this would %s, and there is no terminal to ask on: add --yes, or look first with --dry-run", what)
	}
	out := newScreen(env.stderr)
	c.printPreview(out, preview.Groups)
	return ask(ctx, env, c.verb+" "+operate.Plural(preview.Count, c.noun)+"?")
}

func (c bulkCommand) printPreview(out *screen, groups []operate.DeadGroup) {
	printGroups(out, "", groups, time.Now())
	for _, warning := range c.warnings(groups) {
		out.say(styleYellow, "%s", warning)
	}
}

func (c bulkCommand) warnings(groups []operate.DeadGroup) (all []string) {
	if c.warning != "" {
		return []string{c.warning}
	}
	for _, reason := range operate.RiskyReasons {
		if slices.ContainsFunc(groups, func(g operate.DeadGroup) bool { return g.Reason == reason }) {
			all = append(all, string(reason)+": "+operate.ReplayEffect(reason))
		}
	}
	return all
}

// ask returns nil for a yes. An interrupt counts as a no.
func ask(ctx context.Context, env *environment, question string) error {
	fmt.Fprint(env.stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(env.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(env.stderr)
	}
	return errors.New("nothing was changed")
}

func (c bulkCommand) report(env *environment, flags *bulkFlags, result bulkResult, failure error) error {
	if flags.JSON {
		failure = errors.Join(failure, writeJSON(env.stdout, result))
	} else {
		c.describe(newScreen(env.stdout), result)
	}
	if failure == nil && c.whole && result.Left > 0 && !result.DryRun {
		return fmt.Errorf("%s not %s", operate.Plural(result.Left, c.noun), strings.ToLower(c.past))
	}
	return failure
}

func (c bulkCommand) describe(out *screen, result bulkResult) {
	left := "Left"
	if result.DryRun {
		c.printPreview(out, result.Groups)
		out.say("", "Would %s %s.", strings.ToLower(c.verb), operate.Plural(result.Count, c.noun))
		left = "Would leave"
	} else {
		out.say("", "%s %s.", c.past, operate.Plural(result.Count, c.noun))
	}
	if result.Left > 0 {
		out.say(styleYellow, "%s %s: %s.", left, humanize.Comma(result.Left), result.Why)
	}
}

// unaskedFlag lets a script pass --yes to a command that changes something and never asks.
type unaskedFlag struct {
	Yes bool `hidden:"" short:"y"`
}
