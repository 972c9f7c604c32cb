package idempotency

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

// policy is one API's settings, as gateway and middleware both use them.
type policy struct {
	name string
	// api is read for its Namespace, which is known only after the policy is made.
	api *config.API
	// space keeps this API's keys apart from the others in its namespace.
	space string
	// scope, if set, divides the space further.
	scope func(*http.Request, *event.View) (string, error)
	// callerHeaders is empty if every header that could be a credential says who is calling.
	callerHeaders  []string
	methods        []string
	freeOn         []int
	idempotent     bool
	anonymous      bool
	required       bool
	mismatchStatus int
	ttl            time.Duration
	timeout        time.Duration
	maxBody        int64
	maxResponse    int64
}

func newPolicy(api *config.API, space string) policy {
	// Sorted, so that reordering the setting does not change who the callers are.
	callers := make([]string, len(api.Caller))
	for i, name := range api.Caller {
		callers[i] = http.CanonicalHeaderKey(name)
	}
	slices.Sort(callers)
	return policy{
		name:           api.Name,
		api:            api,
		space:          space,
		callerHeaders:  slices.Compact(callers),
		methods:        api.Methods,
		freeOn:         api.FreeOn,
		idempotent:     api.Idempotent,
		anonymous:      api.Anonymous,
		required:       api.Required == nil || *api.Required,
		mismatchStatus: cmp.Or(api.MismatchStatus, http.StatusConflict),
		ttl:            time.Duration(api.TTL),
		timeout:        time.Duration(api.Timeout),
		maxBody:        int64(api.MaxBody),
		maxResponse:    int64(api.MaxResponse),
	}
}
