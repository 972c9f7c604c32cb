// Package chaos runs real replicas under load, breaks them and what they depend on, and checks
// Onceward's promises against its own record of every acknowledgement and effect.
package chaos

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// ReplicaPackage is Onceward with the Go handlers that a run configures.
const ReplicaPackage = "internal/chaos/replica"

// Options describe a run.
type Options struct {
	// Seed fixes the order and the lengths of the faults, and the kinds of the events.
	// How they interleave is up to the machine.
	Seed uint64
	// Time is how long faults are injected, unless it takes longer for each to happen once.
	Time time.Duration
	// Rate is the deliveries offered in a second.
	Rate float64
	// Faults names those to inject, and Calm is the mean pause between two of one part.
	Faults []string
	Calm   time.Duration
	// NATSGone and PostgresGone are the lengths of the two long outages.
	NATSGone, PostgresGone time.Duration
	// Takeover is how long the work of a stopped replica may wait.
	Takeover time.Duration
	// Acceptance is how long a replica may go on refusing webhooks after a fault.
	Acceptance time.Duration
	// Latency is added to each round trip between a replica and Postgres.
	Latency time.Duration
	// Shops is the number of further sources, each with two handlers. Run needs at least one.
	Shops int
	Spool bool

	// Replica is a build of ReplicaPackage. Broker is any nats-server, or empty for the one in go.mod.
	Replica, Broker string
	// Previous, if set, is the build on which the replicas start. The run upgrades them to Replica.
	Previous string
	// Postgres is the folder of its programs, or empty for the installed one.
	Postgres string
	// PgBouncer puts it before Postgres, in transaction mode.
	PgBouncer bool
	// Dir takes the data and the logs.
	Dir string
	// Log is told of each fault, from several goroutines.
	Log io.Writer
}

// Run returns an error only if the run could not be finished. Broken promises are in the report.
func Run(ctx context.Context, options Options) (*Report, error) {
	for _, name := range options.Faults {
		if !slices.Contains(Faults(), name) {
			return nil, fmt.Errorf("there is no fault %q: choose from %s", name, strings.Join(Faults(), ", "))
		}
	}
	s, err := openStage(ctx, options, 3)
	defer s.close()
	if err != nil {
		return nil, err
	}
	if err := s.loadAndBreak(ctx); err != nil {
		return nil, err
	}
	return s.judge(ctx)
}

func (s *stage) loadAndBreak(ctx context.Context) error {
	sending, giveUp := context.WithCancel(ctx)
	defer giveUp()
	stop, sent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sent)
		working, rest := context.WithCancel(sending)
		var application sync.WaitGroup
		application.Go(func() { s.runApplication(working) })
		s.load(sending, stop)
		rest()
		application.Wait()
	}()
	s.say("sending")
	err := s.injectFaults(ctx)
	close(stop)
	if err != nil {
		giveUp()
	}
	defer time.AfterFunc(waitLimit, giveUp).Stop()
	<-sent
	return err
}

func (s *stage) judge(ctx context.Context) (*Report, error) {
	s.say("settling")
	letters, err := s.settle(ctx)
	if err != nil {
		return nil, err
	}
	s.say("auditing")
	heldKeys, err := s.auditKeys(ctx)
	if err != nil {
		return nil, err
	}
	s.expectShown(ctx, "a held key", s.inMetrics(fmt.Sprintf(`onceward_held_keys{api="payments"} %d`, heldKeys)))
	found, err := s.gather(ctx, letters)
	if err != nil {
		return nil, err
	}
	audit{
		evidence: found, findings: &s.findings, events: s.traffic.events, lost: s.lost, releases: s.releases,
		ordered: func(e *event) bool { return !s.Spool || e.lane >= lanes },
	}.run()
	postgres, err := s.db.version(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkLogs(); err != nil {
		return nil, err
	}
	return s.report(found, postgres, heldKeys), nil
}
