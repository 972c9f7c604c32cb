package admin

import (
	"time"

	"github.com/onceward/onceward/internal/operate"
)

// A chart is drawn in units of its own, which the page stretches to fit.
const (
	chartHeight = 100
	slotWidth   = 10
	// leastHeight keeps one failure visible beside thousands.
	leastHeight = 3
)

// chart has a scale of its own, so that a few failures are not flattened by the traffic.
type chart struct {
	Name, Hint, Tone, Window string

	Total, Peak int64
	Step        time.Duration
	Width       int
	Bars        []bar
}

type bar struct {
	X         int
	Y, Height int64
	At        time.Time
	Count     int64
}

func charts(series operate.Series, window string) []chart {
	draw := func(name, hint, tone string, count func(operate.Counts) int64) chart {
		c := chart{
			Name: name, Hint: hint, Tone: tone, Window: window, Total: count(series.Total),
			Step: time.Duration(series.StepSeconds) * time.Second, Width: len(series.Points) * slotWidth,
		}
		for _, point := range series.Points {
			c.Peak = max(c.Peak, count(point.Counts))
		}
		for i, point := range series.Points {
			b := bar{X: i * slotWidth, At: point.At, Count: count(point.Counts)}
			if b.Count > 0 {
				b.Height = max(leastHeight, b.Count*chartHeight/c.Peak)
			}
			b.Y = chartHeight - b.Height
			c.Bars = append(c.Bars, b)
		}
		return c
	}
	return []chart{
		draw("Accepted", "New events", "busy", func(n operate.Counts) int64 { return n.Accepted }),
		draw("Duplicates", "Copies that were answered and not run again", "quiet", func(n operate.Counts) int64 { return n.Duplicate }),
		draw("Rejected", "Requests that a door refused", "warn", func(n operate.Counts) int64 { return n.Rejected }),
		draw("Failed attempts", "Those that are retried, and those that made a dead letter", "bad", func(n operate.Counts) int64 { return n.Failed + n.Retried }),
	}
}
