package groupcommit

import "time"

const (
	// minQuorumCallers is how many callers it takes before waiting for them pays.
	minQuorumCallers = 16
	// quorumWait is how long after one commit the next may wait for its quorum.
	quorumWait = 2 * time.Millisecond
)

// batchQuorum is how many callers have lately had a job pending at once. Callers that send again as
// soon as they are answered drift into one huge commit and one tiny one by turns, so that
// Postgres and this process wait for each other. A quorum keeps them in two halves.
type batchQuorum int

// saw takes the jobs of a commit that has ended, and those that arrived meanwhile.
func (c *batchQuorum) saw(jobs int) { *c = max(batchQuorum(jobs), *c*9/10) }

// size is how many jobs the next commit waits for: under half, so that one half is enough.
func (c *batchQuorum) size() int {
	if *c < minQuorumCallers {
		return 0
	}
	return int(*c) * 9 / 20
}
