package cli

import (
	"github.com/onceward/onceward/internal/operate"
)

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
