package ledger

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	cachePoll = 100 * time.Millisecond
	// maxHolderReads bounds the live reads for one denial.
	maxHolderReads = 4
)

// ConfirmDenial returns effects.ErrStale if only rules with side effects denied a write, and went by
// a quota or a holder that has changed since. waited is how long ago the write was first decided on.
func (l *Ledger) ConfirmDenial(ctx context.Context, result gavel.Result, waited time.Duration) error {
	plan, byReservations := l.plan.Load(), true
	for _, finding := range result.Decision.GetFindings() {
		if !severity.Denies(finding) {
			continue
		}
		exceeded := finding.GetCode() == quotaapi.CodeExceeded
		retryable := finding.GetReason() == string(metav1.StatusReasonTooManyRequests)
		if finding.GetFailed() || !plan.Rules.Has(finding.GetRule()) || exceeded && !retryable {
			return nil
		}
		byReservations = byReservations && exceeded
	}
	ctx, cancel := effects.WithSettleTimeout(ctx)
	defer cancel()
	if byReservations && l.awaitQuotaChange(ctx, result.Facts, effects.SettleTimeout-waited) || !byReservations && l.holderHasLetGo(ctx, result.Facts) {
		return effects.ErrStale
	}
	return nil
}

// awaitQuotaChange spares most clients a retry: reservations usually turn into usage within a second.
func (l *Ledger) awaitQuotaChange(ctx context.Context, known []*gavelv1.Fact, most time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	for ctx.Err() == nil && trigger.Sleep(ctx, cachePoll) {
		for _, fact := range known {
			if !quotaapi.IsKind(fact.GetQuery().GetObjects().GetKind()) {
				continue
			}
			if now := l.options.Facts.Lookup(ctx, fact.GetQuery()).GetFound(); now != nil && !proto.Equal(now, fact.GetFound()) {
				return true
			}
		}
	}
	return false
}

// holderHasLetGo reports whether an object that a cache found by its values has lost one, or is gone.
// If it cannot be read, the cache's word stands.
func (l *Ledger) holderHasLetGo(ctx context.Context, known []*gavelv1.Fact) bool {
	reads := 0
	for _, fact := range known {
		query := fact.GetQuery().GetObjects()
		if query.GetHaving() == nil {
			continue
		}
		path, pathErr := fieldpath.Parse(query.GetHaving().GetPath())
		from, err := l.env.Informers.ResourceFor(ctx, factquery.KindOf(query.GetKind()))
		if pathErr != nil || err != nil {
			continue
		}
		for _, cached := range fact.GetFound().GetItems() {
			var holder metav1.PartialObjectMetadata
			if reads++; reads > maxHolderReads || json.Unmarshal([]byte(cached.GetJson()), &holder) != nil {
				return false
			}
			live, err := l.env.Objects.Get(ctx, from, holder.Namespace, holder.Name)
			if apierrors.IsNotFound(err) || err == nil && !slices.Equal(valuesAt(path, live.JSON), valuesAt(path, cached.GetJson())) {
				return true
			}
		}
	}
	return false
}

func valuesAt(path fieldpath.Path, object string) []string {
	document, err := jsondoc.Parse(object)
	if err != nil {
		return nil
	}
	return slices.Sorted(slices.Values(path.Scalars(document.Root())))
}
