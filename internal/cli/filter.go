package cli

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/operate"
)

// operator opens the database for one of the operator's commands.
func (env *environment) operator(ctx context.Context) (*operate.Operator, error) {
	w, err := env.open(ctx)
	if err != nil {
		return nil, err
	}
	return operate.New(operate.Options{DB: w.db, Catalog: w.catalog}), nil
}

// filterFlags are lists, so that a flag given twice or left empty is noticed instead of widening an action.
type filterFlags struct {
	EventID []string `arg:"" help:"The same as --id." optional:"" sep:"none"`

	Source  []string `group:"Filters:" help:"Only this source." placeholder:"NAME" sep:"none"`
	Handler []string `group:"Filters:" help:"Only this handler's dead letters, or the events of its source and types." placeholder:"NAME" sep:"none"`
	Type    []string `group:"Filters:" help:"Only this type, or those that match a glob such as 'invoice.*'." placeholder:"GLOB" sep:"none"`
	ID      []string `group:"Filters:" help:"Only this event ID. Repeat it for several." placeholder:"ID" sep:"none"`
	Reason  []string `group:"Filters:" help:"failed, unknown, unidentified, conflict or too_old." placeholder:"REASON" sep:"none"`
	Error   []string `group:"Filters:" help:"Only errors that contain this text, in any letter case." placeholder:"TEXT" sep:"none"`
	Group   []string `group:"Filters:" help:"Only this group, from dead list --groups." placeholder:"GROUP" sep:"none"`
	Since   []string `group:"Filters:" help:"From this time on: 2h or 7d ago, 2026-03-01, or 2026-03-01T09:30:00Z." placeholder:"TIME" sep:"none"`
	Until   []string `group:"Filters:" help:"Before this time." placeholder:"TIME" sep:"none"`
	Ref     []string `group:"Filters:" help:"Only the row with this ref, where several share an ID. Repeat it for several." placeholder:"REF" sep:"none"`
}

func (f *filterFlags) parse() (operate.Filter, error) {
	values := url.Values{
		"source": f.Source, "handler": f.Handler, "type": f.Type, "id": slices.Concat(f.EventID, f.ID), "reason": f.Reason,
		"error": f.Error, "group": f.Group, "since": f.Since, "until": f.Until, "ref": f.Ref,
	}
	for name, texts := range values {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" }) {
			return operate.Filter{}, fmt.Errorf("--%s is empty: give it a value, or leave it out", name)
		}
	}
	return operate.ParseFilter(values, time.Now())
}

// open reads the filter first, so that a mistake in it needs no database to show.
func (f *filterFlags) open(ctx context.Context, env *environment) (*operate.Operator, operate.Filter, error) {
	filter, err := f.parse()
	if err != nil {
		return nil, filter, err
	}
	o, err := env.operator(ctx)
	return o, filter, err
}

// listFlags are those of every list.
type listFlags struct {
	Limit uint `help:"Show at most this many. Default: 50, or every match with --json." placeholder:"N"`
	JSON  bool `help:"Print one JSON object a line."`
}

// listing is one kind of list.
type listing[T any] struct {
	fetch  func(operate.Paging) (operate.Page[T], error)
	header []string
	row    func(T) []string
	// empty is what to say when nothing matches.
	empty string
}

// print streams JSON page by page, in constant memory. A table has to be whole to line up.
func (l listing[T]) print(env *environment, flags listFlags) error {
	left := int(min(flags.Limit, 1<<31-1))
	if left == 0 && !flags.JSON {
		left = operate.DefaultPageSize
	}
	var rows [][]string
	var paging operate.Paging
	for {
		if paging.Limit = operate.MaxPageSize; left > 0 {
			paging.Limit = min(left, operate.MaxPageSize)
		}
		page, err := l.fetch(paging)
		if err == nil && flags.JSON {
			err, page.Items = writeJSON(env.stdout, page.Items...), nil
		}
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			rows = append(rows, l.row(item))
		}
		if paging.Cursor, left = page.Next, left-paging.Limit; page.Next == "" || left == 0 {
			break
		}
	}
	switch {
	case flags.JSON:
	case len(rows) == 0:
		newScreen(env.stdout).say("", "%s", l.empty)
	default:
		newScreen(env.stdout).table("", l.header, rows)
		if paging.Cursor != "" {
			newScreen(env.stderr).say(styleFaint, "These are the latest %d. For more, raise --limit or use --json.", len(rows))
		}
	}
	return nil
}

// actorFlag says who acts, for the audit trail.
type actorFlag struct {
	Actor string `env:"ONCEWARD_ACTOR" help:"Who to record in the audit trail. Default: user@host." placeholder:"NAME"`
}

func (f actorFlag) actor() string {
	if f.Actor != "" {
		return f.Actor
	}
	name := os.Getenv("SUDO_USER")
	if account, err := user.Current(); err == nil && name == "" {
		name = account.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}
