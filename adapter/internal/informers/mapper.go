package informers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Mapper remembers the resource that discovery last gave for each kind. Its errors have a factquery reason.
type Mapper struct {
	client    *kubeclient.Client
	resources sync.Map
}

// Known makes no call.
func (m *Mapper) Known(kind schema.GroupVersionKind) (kinds.Resource, bool) {
	value, _ := m.resources.Load(kind)
	known, isKnown := value.(kinds.Resource)
	return known, isKnown
}

// ResourceFor asks discovery only about a kind that it does not know: an API server that is starting
// serves a resource before it lists it.
func (m *Mapper) ResourceFor(ctx context.Context, kind schema.GroupVersionKind) (kinds.Resource, error) {
	if known, isKnown := m.Known(kind); isKnown {
		return known, nil
	}
	return m.Discover(ctx, kind)
}

// Discover always asks.
func (m *Mapper) Discover(ctx context.Context, kind schema.GroupVersionKind) (kinds.Resource, error) {
	found, served, err := m.client.ByKind(ctx, kind)
	switch {
	case err != nil:
		return found, Failure("discovering", kind, err)
	case !served:
		m.resources.Delete(kind)
		return found, factquery.NotServed(kind)
	}
	m.resources.Store(kind, found)
	return found, nil
}

// Explain is Failure, but asks discovery whether a 404 means that the kind has gone.
func (m *Mapper) Explain(ctx context.Context, doing string, kind schema.GroupVersionKind, err error) error {
	if apierrors.IsNotFound(err) {
		if _, err := m.Discover(ctx, kind); err != nil {
			return err
		}
	}
	return Failure(doing, kind, err)
}

// Failure gives an error its reason. When the API server is away, busy, starting or at fault, a retry may succeed.
func Failure(doing string, kind schema.GroupVersionKind, err error) error {
	reason := gavelv1.Unavailable_REASON_UNSPECIFIED
	switch code := statusCode(err); {
	case code == 0, code >= http.StatusInternalServerError, slices.Contains(passingCodes, code), errors.Is(err, kubeclient.ErrNotReady):
		reason = gavelv1.Unavailable_REASON_NOT_SYNCED
	case code == http.StatusForbidden:
		reason = gavelv1.Unavailable_REASON_FORBIDDEN
	}
	return fmt.Errorf("%w: %w", factquery.Errorf(reason, "%s %s", doing, factquery.KindName(kind)), err)
}

// passingCodes has 401, which is what an API server says when it cannot look a token up, or of one about to be renewed.
var passingCodes = []int32{http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests}

// statusCode is 0 if the API server did not answer.
func statusCode(err error) int32 {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code
	}
	return 0
}
