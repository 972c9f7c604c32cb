package store

import "testing"

func TestQuorumFollowsTheCrowd(t *testing.T) {
	var c crowd
	for _, step := range []struct {
		what         string
		jobs, quorum int
	}{
		{"a lone caller", 1, 0},
		{"a few", leastCrowd - 1, 0},
		{"a crowd", 100, 45},
		{"half of it is elsewhere", 50, 40},
		{"all are back", 100, 45},
	} {
		if c.saw(step.jobs); c.quorum() != step.quorum {
			t.Errorf("%s: the quorum is %d, not %d", step.what, c.quorum(), step.quorum)
		}
	}
	for range 20 {
		c.saw(1)
	}
	if c.quorum() != 0 {
		t.Errorf("long after the crowd, the quorum is %d", c.quorum())
	}
}
