package scenario

import (
	"fmt"
	"os"
	"strings"

	"github.com/onceward/onceward/bench/internal/workload"
)

// configure writes onceward.yaml, which names the work and tunes nothing.
func (s *stage) configure() error {
	lines := []string{
		fmt.Sprintf("database: %q", s.db.URL),
		"listen: " + s.Rig.Listen,
		"admin:", "  listen: " + s.Rig.Admin,
	}
	if s.scenario.door == jetStreamDoor || s.scenario.effect == publishEffect {
		lines = append(lines, "nats: "+s.Rig.NATS.URL)
	}
	if s.scenario.door == gatewayDoor {
		lines = append(lines, "apis:", "  payments:", "    path: "+workload.APIPath, "    upstream: "+s.target)
	} else {
		lines = append(lines, s.sources()...)
		lines = append(lines, s.handlers()...)
	}
	return os.WriteFile(s.file(".yaml"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

func (s *stage) sources() []string {
	lines := []string{"sources:", "  stripe:", "    provider: stripe", "    secrets: [" + workload.Secret + "]"}
	if s.scenario.door == jetStreamDoor {
		lines = append(lines, "    jetstream: {stream: "+workload.Stream+", subject: "+workload.Subject+"}")
	}
	return lines
}

func (s *stage) handlers() []string {
	lines := []string{"handlers:", "  ledger:", "    source: stripe", "    types: [payment_intent.succeeded]"}
	switch s.scenario.effect {
	case sqlEffect:
		lines = append(lines, "    params: {amount: body."+workload.AmountPath+"}",
			"    sql: insert into ledger (event_id, amount) values (@id, @amount::bigint)")
	case goEffect:
		lines = append(lines, "    go: {}")
	case httpEffect:
		lines = append(lines, fmt.Sprintf("    http: {url: %q}", s.target))
	case publishEffect:
		lines = append(lines, "    publish: {subject: "+workload.OutSubject+"}")
	}
	if n := s.contestant.concurrency; n > 0 {
		lines = append(lines, fmt.Sprint("    concurrency: ", n))
	}
	if s.contestant.ordered {
		lines = append(lines, "    order_by: body.data.object.customer")
	}
	if state := s.contestant.state; state != nil && state.waiting > 0 {
		lines = append(lines, "  refunds:", "    source: stripe", "    types: [charge.refunded]",
			"    sql: insert into ledger (event_id, amount) values (@id, 0)")
	}
	return lines
}
