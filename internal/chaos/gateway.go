package chaos

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/operate"
)

// gatewayHandler stands for the gateway's upstream among the handlers.
const gatewayHandler = "api"

// keyed is a request with an Idempotency-Key.
type keyed struct {
	key string
	// answer is the first that the gateway gave as the upstream's.
	answer atomic.Pointer[answer]
	// other is one that differed from it.
	other atomic.Pointer[answer]
}

func (t *traffic) nextKey(random *rand.Rand) *keyed {
	t.mu.Lock()
	defer t.mu.Unlock()
	if k := earlier(random, t.keys); k != nil && random.IntN(repeatOneIn) == 0 {
		return k
	}
	t.keys = append(t.keys, &keyed{key: "k" + strconv.Itoa(len(t.keys))})
	return t.keys[len(t.keys)-1]
}

func (s *stage) callGateway(ctx context.Context, _ int, random *rand.Rand) {
	if s.askGateway(ctx, s.traffic.nextKey(random)) {
		s.traffic.requests.Add(1)
	}
}

// askGateway repeats a request until it is answered, or reports false if its key is held.
func (s *stage) askGateway(ctx context.Context, k *keyed) (answered bool) {
	header := http.Header{"Authorization": {"Bearer chaos"}, "Idempotency-Key": {k.key}}
	for more := true; more; more = sleep(ctx, resendPause) {
		got, err := s.post(ctx, s.nextReplica(), "/"+gatewayHandler, header, []byte(`{"amount":1}`))
		switch {
		case err != nil:
		case got.status == http.StatusCreated || got.status == http.StatusTemporaryRedirect:
			if !k.answer.CompareAndSwap(nil, &got) && *k.answer.Load() != got {
				k.other.Store(&got)
			}
			return true
		case strings.Contains(got.body, "key-held"):
			return false
		}
	}
	return false
}

// auditKeys sends every request once more. Each must get its first answer, or be listed as held.
func (s *stage) auditKeys(ctx context.Context) (held int, err error) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	answered := make([]bool, len(s.traffic.keys))
	var asking errgroup.Group
	asking.SetLimit(32)
	for i, k := range s.traffic.keys {
		asking.Go(func() error {
			answered[i] = s.askGateway(ctx, k)
			return ctx.Err()
		})
	}
	if err := asking.Wait(); err != nil {
		return 0, err
	}
	records, err := list[operate.Key](ctx, s, "keys", "list", "--state", "held")
	if err != nil {
		return 0, err
	}
	listed := map[string]bool{}
	for _, record := range records {
		listed[record.Key] = true
	}
	acts := s.target.acts()
	for i, k := range s.traffic.keys {
		first, acted := k.answer.Load(), acts[effect{gatewayHandler, k.key}]
		switch {
		case s.lost.mayRepeat(effect{gatewayHandler, k.key}):
		case k.other.Load() != nil:
			s.findings.add(NothingLost, "key %s was answered %v, and then %v", k.key, *first, *k.other.Load())
		case acted > 1:
			s.findings.add(OutsideOnce, "the upstream acted %d times on key %s", acted, k.key)
		case first != nil && !answered[i]:
			s.findings.add(NothingLost, "key %s was answered, and is now held", k.key)
		case first != nil && first.status == http.StatusCreated && acted == 0:
			s.findings.add(NothingLost, "key %s was answered, and the upstream never acted", k.key)
		case !answered[i] && !listed[k.key]:
			s.findings.add(NothingSilent, "key %s is held, and is not listed", k.key)
		}
	}
	return len(records), nil
}
