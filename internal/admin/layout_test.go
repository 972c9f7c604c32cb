package admin_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/onceward/onceward/internal/testbed"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of every page")

// sampleHistory gives the charts an hour to draw.
const sampleHistory = `
insert into onceward.tallies (at, count, source_id, handler_id, kind)
select now() - m * interval '1 minute', n, case when k.kind in ('done', 'retry') then 0 else s.id end,
    case when k.kind in ('done', 'retry') then h.id else 0 end, k.kind
from generate_series(1, 59) m, onceward.sources s, onceward.handlers h,
    lateral (select (620 + 210 * sin(m / 7.0) + m * m * 37 % 150)::int as traffic) t,
    lateral (values ('accepted', traffic), ('done', traffic), ('duplicate', traffic / 30 + m * m * 13 % 23),
        ('retry', case when m between 3 and 12 then 3 + m * m % 11 else (m % 17 = 0)::int end)) k (kind, n)
where s.name = 'shop' and h.name = 'ledger' and n > 0`

func TestEveryPageFitsEveryScreen(t *testing.T) {
	t.Parallel()
	s, b := openShop(t, adminToken), openBrowser(t)
	b.open(s.AdminURL)
	b.inspect("signin")
	b.fill("[name=token]", adminToken+kb.Enter)
	b.see("h1", "Overview")
	lists := map[string]string{"overview": "/", "events": "/events", "dead": "/dead", "keys": "/keys", "activity": "/activity"}
	for name, path := range lists {
		b.open(s.AdminURL + path)
		b.inspect("empty-" + name)
	}

	s.fill()
	s.Exec(sampleHistory)
	s.Output("pause", "fulfilment")
	for _, pages := range []map[string]string{lists, {
		"event-failed": "/find?id=evt_3Nq7Lw2Xb", "event-unknown": "/find?id=evt_unknown", "event-done": "/find?id=evt_paid",
		"key-held": "/find?id=key-held", "key-answered": "/find?id=key-answered",
		"no-such-id": "/find?id=evt_123", "bad-filter": "/events?since=teatime", "not-found": "/events/1",
	}} {
		for name, path := range pages {
			b.open(s.AdminURL + path)
			b.inspect(name)
		}
	}
	for name, text := range map[string]string{"event-conflict": "evt_conflict", "event-markup": "evt_markup"} {
		b.open(s.AdminURL + "/dead")
		b.click("[data-open]", text)
		b.see("h1", text)
		b.inspect(name)
	}
	b.open(s.AdminURL + "/dead")
	b.click("[data-select-all]", "")
	b.inspect("selection")
	b.click(".selection button", "Replay")
	b.see("dialog h2", "Replay 10")
	b.inspect("dialog")
	b.wantNoFaults()
	if *screenshots != "" {
		photographAQuieterHour(s, b)
	}
}

// photographAQuieterHour makes the picture in the docs.
func photographAQuieterHour(s shop, b *browser) {
	s.Output("resume", "fulfilment")
	s.Output("keys", "release", "key-held")
	for _, filter := range []string{"--handler=receipt", "--reason=conflict", "--reason=unidentified"} {
		s.Output("dead", "discard", filter, "--yes")
	}
	b.open(s.AdminURL)
	run(b, chromedp.EmulateViewport(1360, 940, chromedp.EmulateScale(2)))
	b.photograph("console")
}

func (b *browser) photograph(name string) {
	b.t.Helper()
	testbed.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o600))
}

// inspect fails if, at any width, the page scrolls sideways or a card cuts its table off.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 900, 1440} {
		run(b, chromedp.EmulateViewport(width, 900))
		tooWide := run(b, chromedp.Evaluate[[]string](`[document.documentElement, ...document.querySelectorAll(".card, dialog, .selection")]
			.filter(e => e.scrollWidth > e.clientWidth + 1 || e.offsetWidth > innerWidth).map(e => e.innerText.slice(0, 40))`))
		if len(tooWide) > 0 {
			b.t.Errorf("%s at %d px is too wide in %q", name, width, tooWide)
		}
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			testbed.Must(b.t, err)
			b.photograph(fmt.Sprintf("%s-%d-%s", name, width, scheme))
		}
	}
}
