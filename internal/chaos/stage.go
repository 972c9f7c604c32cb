package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/testbed/launch"
)

// stage is everything that one run starts.
type stage struct {
	Options

	db       *database
	nats     *cluster
	target   *target
	replicas []*replica
	shops    []source
	client   *http.Client
	turn     atomic.Uint32
	closers  []func()
	started  time.Time

	traffic   traffic
	findings  findings
	tally     tally
	published published
	lost      lostCommits
	// releases holds, for each finished rollout or reload, the first event that every replica saw under it.
	releases []int
}

// openStage starts the servers. The caller must close the stage, even after an error.
func openStage(ctx context.Context, options Options, replicas int) (*stage, error) {
	s := &stage{Options: options, started: time.Now(), lost: lostCommits{}}
	for i := range options.Shops {
		s.shops = append(s.shops, source(fmt.Sprint("shop", i+1)))
	}
	s.traffic.seed = options.Seed
	s.tally.faults, s.tally.dead, s.published.counts = map[string]int{}, map[string]int{}, map[effect]int{}
	s.client = &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	s.onClose(s.client.CloseIdleConnections)
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return s, err
	}
	for _, open := range []func(context.Context) error{s.openTarget, s.openDatabase, s.openCluster} {
		if err := open(ctx); err != nil {
			return s, err
		}
	}
	return s, s.openReplicas(ctx, replicas)
}

func (s *stage) onClose(step func()) { s.closers = append(s.closers, step) }

func (s *stage) close() {
	for _, step := range slices.Backward(s.closers) {
		step()
	}
}

func (s *stage) say(format string, args ...any) {
	fmt.Fprintf(s.Log, "%6.1fs  %s\n", time.Since(s.started).Seconds(), fmt.Sprintf(format, args...))
}

// answer is an HTTP response, read whole.
type answer struct {
	status int
	body   string
}

func (s *stage) get(ctx context.Context, address, path string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*time.Second)
	defer cancel()
	return s.request(ctx, http.MethodGet, "http://"+address+path, nil, nil)
}

func (s *stage) request(ctx context.Context, method, url string, header http.Header, body io.Reader) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return answer{}, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := s.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return answer{status: response.StatusCode, body: string(text)}, err
}

// waitLimit is how long the harness waits for what has no promised time.
const waitLimit = launch.WaitLimit

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool { return launch.Sleep(ctx, d) == nil }
