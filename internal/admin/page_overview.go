package admin

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/operate"
)

type overview struct {
	*operate.Status

	Alerts  []alert
	Charts  []chart
	Window  string
	Windows []string
	// Unused is true until the first event or refusal.
	Unused bool
}

// alert is something that needs a person, with the page on which to deal with it.
type alert struct {
	operate.Attention

	// Subject is the name with which the message began.
	Subject              string
	Tone, Link, LinkText string
}

func (s *server) overviewPage(r *http.Request) (view, error) {
	status, err := s.status(r)
	if err != nil {
		return view{}, err
	}
	series, err := s.series(r)
	if err != nil {
		return view{}, err
	}
	page := overview{Status: status, Window: cmp.Or(param(r, "window"), "1h"), Windows: []string{"1h", "6h", "24h", "7d"}, Unused: true}
	page.Charts = charts(series, page.Window)
	for _, attention := range status.Attention {
		page.Alerts = append(page.Alerts, alertFor(attention))
	}
	for _, source := range status.Sources {
		page.Unused = page.Unused && source.LastEventAt.IsZero() && source.Rejected == 0
	}
	return view{template: "overview", title: "Overview", data: page}, nil
}

func alertFor(attention operate.Attention) alert {
	a := alert{Attention: attention, Tone: "bad", LinkText: "Review"}
	switch a.Kind {
	case "dead":
		a.Link = link("/dead", "handler", a.Handler)
	case "held":
		a.Link = link("/dead", "source", a.Source)
	case "held_keys":
		a.Link = link("/keys", "api", a.API, "state", "held")
	case "paused", "rejected":
		a.Tone = "warn"
	case "backlog":
		a.Tone, a.Link, a.LinkText = "warn", link("/events", "handler", a.Handler), "See events"
	}
	subject := cmp.Or(a.Handler, a.Source, a.API)
	if rest, ok := strings.CutPrefix(a.Message, subject); ok {
		a.Subject, a.Message = subject, rest
	}
	if strings.HasPrefix(a.Next, "onceward ") {
		a.Next = "" // The page has a button for it.
	}
	return a
}

// BacklogAge is how long the handler's oldest event has waited, by the database's clock.
func (o overview) BacklogAge(h operate.HandlerStatus) time.Duration {
	return o.At.Sub(h.OldestAt)
}

// Work asks an action for all the work of the alert's handler.
func (a alert) Work() operate.Bulk { return operate.Bulk{Filter: operate.Filter{Handler: a.Handler}} }
