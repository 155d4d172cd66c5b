package quota

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const progressInterval = 500 * time.Millisecond

var errUncounted = errors.New("a quota has not been recounted")

// progress follows the first recounts under one revision. Until they are over, a quota's
// usage may lack what was stored while no rule charged it.
type progress struct {
	revision string
	// recounted has the quotas whose count is stored, or whose condition says why not. It is nil once all have been.
	recounted sets.Set[string]
	checked   time.Time
}

// isComplete asks the API server which quotas there are, since an informer may not have delivered them all.
func (p *progress) isComplete(ctx context.Context, objects storage.Reader) bool {
	if time.Since(p.checked) < progressInterval {
		return false
	}
	defer func() { p.checked = time.Now() }()
	from, served, err := objects.ByResource(ctx, quotaapi.Resource.GroupResource())
	if err != nil || !served {
		return err == nil
	}
	return objects.List(ctx, from, "", false, func(page []storage.Object) error {
		if slices.ContainsFunc(page, func(quota storage.Object) bool { return !p.recounted.Has(quota.Name) }) {
			return errUncounted
		}
		return nil
	}) == nil
}
