package groupcommit

import "testing"

func TestQuorumFollowsTheCallers(t *testing.T) {
	var c batchQuorum
	for _, step := range []struct {
		what         string
		jobs, quorum int
	}{
		{"a lone caller", 1, 0},
		{"a few", minQuorumCallers - 1, 0},
		{"many callers", 100, 45},
		{"half of it is elsewhere", 50, 40},
		{"all are back", 100, 45},
	} {
		if c.saw(step.jobs); c.size() != step.quorum {
			t.Errorf("%s: the quorum is %d, not %d", step.what, c.size(), step.quorum)
		}
	}
	for range 20 {
		c.saw(1)
	}
	if c.size() != 0 {
		t.Errorf("long after the callers left, the quorum is %d", c.size())
	}
}
