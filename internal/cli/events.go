package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/internal/operate"
)

var _ = register(groupOperate, "events", "List, show, tail, replay, discard, import or erase events.", &eventsCmd{})

type eventsCmd struct {
	List    eventsListCmd    `cmd:"" help:"List stored events, the latest first."`
	Show    eventsShowCmd    `cmd:"" help:"Show an event, and all that happened to it."`
	Tail    eventsTailCmd    `cmd:"" help:"Print events as they are admitted, on any replica."`
	Replay  eventsReplayCmd  `cmd:"" help:"Run a handler on stored events that it has not run on."`
	Discard eventsDiscardCmd `cmd:"" help:"Give up a handler's waiting work, as after its removal."`
	Import  eventsImportCmd  `cmd:"" help:"Mark the IDs on standard input as seen."`
	Erase   eventsEraseCmd   `cmd:"" help:"Remove events' content for good, and keep their IDs."`
}

type eventsListCmd struct {
	filterFlags
	listFlags
}

func (*eventsListCmd) Help() string {
	return examples("onceward events list --source stripe --type 'invoice.*' --since 1h", "onceward events list --id evt_123 --json")
}

func (c *eventsListCmd) Run(ctx context.Context, env *environment) error {
	o, filter, err := c.open(ctx, env)
	if err != nil {
		return err
	}
	var remembered []operate.Remembered
	err = listing[operate.Event]{
		fetch: func(p operate.Paging) (operate.Page[operate.Event], error) {
			page, err := o.Events(ctx, filter, p)
			remembered = page.Remembered
			return page.Page, err
		},
		header: []string{"RECEIVED", "SOURCE", "EVENT", "TYPE", "STATE", "DUPLICATES>", "HANDLERS"},
		row: func(e operate.Event) []string {
			return []string{timestamp(e.ReceivedAt), e.Source, e.EventID, orDash(e.Type), string(e.State), humanize.Comma(e.Duplicates), progressOf(e)}
		},
		empty: "No stored event matches.",
	}.print(env, c.listFlags)
	for _, r := range remembered {
		newScreen(env.stderr).say("", "%s", describeRemembered(r))
	}
	return err
}

// progressOf names an event's handlers, each with its state where that is not the event's.
func progressOf(e operate.Event) string {
	var parts []string
	if e.State == operate.StateHeld {
		parts = append(parts, "("+string(e.HeldAs)+")")
	}
	for _, work := range e.Handlers {
		if work.State != e.State {
			work.Handler += " (" + string(work.State) + ")"
		}
		parts = append(parts, work.Handler)
	}
	return orDash(strings.Join(parts, ", "))
}

func describeRemembered(r operate.Remembered) string {
	how := " was admitted by " + r.Source + " at " + timestamp(r.AdmittedAt) + ", and its body has been pruned."
	if r.Imported {
		how = " was imported for " + r.Source + " at " + timestamp(r.AdmittedAt) + "."
	}
	return r.EventID + how + " A repeat is still a duplicate."
}

type eventsTailCmd struct {
	filterFlags

	Limit uint `help:"Stop after this many." placeholder:"N"`
	JSON  bool `help:"Print one JSON object a line."`
}

func (*eventsTailCmd) Help() string {
	return "It starts with the next event, and runs until it is interrupted.\n\n" +
		examples("onceward events tail", "onceward events tail --source stripe --type 'invoice.*' --json")
}

func (c *eventsTailCmd) Run(ctx context.Context, env *environment) error {
	o, filter, err := c.open(ctx, env)
	if err != nil {
		return err
	}
	follower, err := o.Follow(ctx, filter)
	if err != nil {
		return err
	}
	notes := newScreen(env.stderr)
	notes.say(styleFaint, "Waiting for events. Ctrl-C stops.")
	for shown, failing := uint(0), false; c.Limit == 0 || shown < c.Limit; {
		events, err := follower.Next(ctx)
		if ctx.Err() != nil {
			break
		}
		if err != nil && !failing {
			notes.say(styleYellow, "Cannot read the database, and will go on from here once it answers: %v", err)
		}
		if failing = err != nil; failing {
			time.Sleep(time.Second)
		}
		if c.Limit > 0 {
			events = events[:min(uint(len(events)), c.Limit-shown)]
		}
		if err := c.print(env, events); err != nil {
			return err
		}
		shown += uint(len(events))
	}
	return nil
}

func (c *eventsTailCmd) print(env *environment, events []operate.Event) error {
	if c.JSON {
		return writeJSON(env.stdout, events...)
	}
	out := newScreen(env.stdout)
	for _, e := range events {
		out.say("", "%s  %s  %s  %s  %s  %s", timestamp(e.ReceivedAt), e.Source, e.EventID, orDash(e.Type), e.State, progressOf(e))
	}
	return nil
}

type eventsReplayCmd struct {
	bulkFlags

	Again    bool   `help:"Also take events that the handler has finished with. Their effect happens a second time."`
	Continue string `help:"Finish a replay that began at this time, and leave out what it did." placeholder:"TIME"`
}

func (*eventsReplayCmd) Help() string {
	return "It backfills a new handler, oldest event first, and yields to live events. The handler's types and when apply. " +
		"It is safe to interrupt and to repeat; with --again, repeat it with --continue.\n\n" +
		examples("onceward events replay --handler search --since 7d --dry-run", "onceward events replay --handler search --id evt_123 --again")
}

func (c *eventsReplayCmd) Run(ctx context.Context, env *environment) error {
	command := bulkCommand{action: operate.ReplayEvents, verb: "Replay", past: "Replayed", noun: "event", byName: true}
	if c.Again {
		command.warning = "Where the handler has run on an event before, its effect will happen a second time."
	}
	began, err := operate.ParseTime(c.Continue, time.Now())
	if err != nil {
		return fmt.Errorf("--continue: %w", err)
	}
	return command.run(ctx, env, &c.bulkFlags, operate.Bulk{Again: c.Again, AsOf: began})
}

type eventsDiscardCmd struct{ bulkFlags }

func (*eventsDiscardCmd) Help() string {
	return "The events stay, and so does other handlers' work on them, unless it runs after this one. For dead letters, use dead discard.\n\n" +
		examples("onceward events discard --handler old-search", "onceward events discard --handler reminder --until 1d --dry-run")
}

func (c *eventsDiscardCmd) Run(ctx context.Context, env *environment) error {
	return bulkCommand{action: operate.DiscardEvents, verb: "Discard", past: "Discarded", noun: "waiting event", warning: discardWarning}.
		run(ctx, env, &c.bulkFlags, operate.Bulk{})
}

type eventsEraseCmd struct {
	bulkFlags

	Discard bool `help:"Also take events with waiting work or dead letters, and discard that work."`
}

func (*eventsEraseCmd) Help() string {
	return "It removes the body, headers, subject, errors and responses. The ID, type and times stay, so a repeat is still a duplicate. " +
		"It fails if it has to leave a match.\n\n" +
		examples("onceward events erase evt_123 --source stripe", "onceward events erase --source signups --until 30d --yes")
}

func (c *eventsEraseCmd) Run(ctx context.Context, env *environment) error {
	command := bulkCommand{action: operate.EraseEvents, verb: "Erase", past: "Erased", noun: "event", warning: "This cannot be undone.", whole: true}
	if c.Discard {
		command.warning += " Their unfinished work will never run."
	}
	return command.run(ctx, env, &c.bulkFlags, operate.Bulk{Discard: c.Discard})
}
