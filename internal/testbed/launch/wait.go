package launch

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// WaitLimit is how long to wait for what has no promised time. It is long, since a busy machine is no fault.
const WaitLimit = 90 * time.Second

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}

// Until asks done until it says yes, fails, or has said no for as long as limit.
func Until(ctx context.Context, what string, limit time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("waited %s for %s", limit, what))
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Retry tries, for ten seconds at a time, until it succeeds. It gives the last error once WaitLimit has passed.
func Retry(ctx context.Context, try func(context.Context) error) (last error) {
	_ = Until(ctx, "a success", WaitLimit, func() (bool, error) {
		once, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		last = try(once)
		return last == nil, nil
	})
	return last
}

// Client keeps no connections, so that none goes stale over a restart.
var Client = &http.Client{Timeout: WaitLimit, Transport: &http.Transport{DisableKeepAlives: true}}

// Get fetches a URL whole. Anything but a 200 is an error.
func Get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300q", url, response.Status, body)
	}
	return body, err
}
