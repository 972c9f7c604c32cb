package webhook

import "testing"

func TestRefusalLogsAreThrottledByCause(t *testing.T) {
	refusals, logged := throttle{kinds: map[[2]string]*throttled{}}, 0
	for range 1000 {
		if _, due := refusals.allow("stripe", "bad_signature"); due {
			logged++
		}
	}
	if _, due := refusals.allow("stripe", "stale_timestamp"); !due || logged == 0 || logged > 100 {
		t.Errorf("%d of 1000 were logged; another cause is due: %v", logged, due)
	}
}
