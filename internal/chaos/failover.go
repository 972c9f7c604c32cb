package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// failOver loses the primary for good. Its standby is synchronous, so nothing acknowledged goes with it.
func (s *stage) failOver(ctx context.Context, random *rand.Rand) error {
	defer s.outage()()
	resume := silence(s.db.replication)
	defer resume()
	sleep(ctx, between(random, time.Second/2, 2*time.Second))
	if err := s.db.promote(ctx, resume); err != nil {
		return err
	}
	return s.db.follow(ctx)
}

// failOverLagging promotes an asynchronous standby that lacks the last seconds. Comparing the two servers tells which
// commits never reached it, and the audit excuses only those.
func (s *stage) failOverLagging(ctx context.Context, random *rand.Rand) error {
	defer s.outage()()
	d := s.db
	var fromSeq int64
	if err := d.pool.QueryRow(ctx, "select coalesce(max(seq), 0) from onceward.events").Scan(&fromSeq); err != nil {
		return err
	}
	// Commits that are under way have lower numbers than that, but not by a thousand commits.
	fromSeq -= 1000 * 1024
	if err := d.exec(ctx, "alter system set synchronous_standby_names = ''", "select pg_reload_conf()"); err != nil {
		return err
	}
	resume := silence(d.replication)
	defer resume()
	sleep(ctx, between(random, time.Second, 3*time.Second))

	// From here on the replicas learn of no further commit.
	reopen := silence(d.entrances...)
	defer reopen()
	had, err := rowVersions(ctx, d.primary.URL("postgres"), fromSeq)
	if err != nil {
		return err
	}
	if err := d.promote(ctx, resume); err != nil {
		return err
	}
	has, err := rowVersions(ctx, d.primary.URL("postgres"), fromSeq)
	if err != nil {
		return err
	}
	cutAll(d.entrances...)
	reopen()
	s.say("  %d events never reached the standby", s.lost.add(had, has))
	return d.follow(ctx)
}

// rowVersion is one state of an event, a delivery or an Idempotency-Key. An event has no handler.
type rowVersion struct {
	effect

	xmin string
}

// storedID gives the sender's name for the event e, which an unidentified one has only in its body.
const storedID = `case when e.held_as = 'unidentified' then substring(convert_from(e.body, 'UTF8') from '"(e\d+)"')
	else e.event_id end`

func rowVersions(ctx context.Context, url string, fromSeq int64) (map[rowVersion]bool, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	rows, _ := pool.Query(ctx, `select '', `+storedID+`, e.xmin::text from onceward.events e where seq > $1
		union all select h.name, e.event_id, d.xmin::text from onceward.deliveries d
			join onceward.events e on e.seq = d.event_seq join onceward.handlers h on h.id = d.handler_id
		union all select $2, key, xmin::text from onceward.requests`, fromSeq, gatewayHandler)
	versions := map[rowVersion]bool{}
	var v rowVersion
	_, err = pgx.ForEachRow(rows, []any{&v.handler, &v.event, &v.xmin}, func() error {
		v.handler = lastingName(v.handler)
		versions[v] = true
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("comparing the standby with its primary: %w", err)
	}
	return versions, nil
}

// lostCommits names all that a commit changed which never reached a standby.
type lostCommits map[effect]bool

// add notes what differs between an old primary and its successor, and counts the events among that.
func (l lostCommits) add(had, has map[rowVersion]bool) (events int) {
	for v := range had {
		if !has[v] {
			if l[v.effect] = true; v.handler == "" {
				events++
			}
		}
	}
	for v := range has {
		if !had[v] {
			l[v.effect] = true
		}
	}
	return events
}

func (l lostCommits) event(id string) bool { return l[effect{event: id}] }

// mayRepeat reports a call whose lease or result was lost.
func (l lostCommits) mayRepeat(e effect) bool { return l[e] || l.event(e.event) }
