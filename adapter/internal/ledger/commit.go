package ledger

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Commit reserves an allowed decision's charges and takes its claims, or returns an
// *effects.Refusal or effects.ErrStale. A dry run gets the same answer and writes nothing.
// ctx's deadline bounds all retries.
func (l *Ledger) Commit(ctx context.Context, admission *gavelv1.Admission, decision *gavelv1.Decision) (err error) {
	if !decision.GetAllowed() || len(decision.GetCharges())+len(decision.GetClaims()) == 0 {
		return nil
	}
	defer func() { l.commits.WithLabelValues(resultOf(err)).Inc() }()
	write, err := writeOf(admission)
	if err != nil {
		return &effects.Refusal{Code: effects.CodeUnavailable, Message: "could not read the object: " + err.Error()}
	}
	withdraw, err := l.reserver.Reserve(ctx, write, decision.GetCharges())
	if err != nil {
		return err
	}
	if err = l.claimer.TakeAll(ctx, write, decision.GetClaims()); err != nil {
		withdraw()
	}
	return err
}

func writeOf(admission *gavelv1.Admission) (effects.Write, error) {
	// An update's own object may have neither UID nor resourceVersion.
	object, isUpdate := admission.GetObject(), admission.GetOldObject() != nil
	if isUpdate {
		object = admission.GetOldObject()
	}
	document, err := jsondoc.Parse(object.GetJson())
	if err != nil {
		return effects.Write{}, err
	}
	metadata, target := document.Root().Member("metadata"), admission.GetTarget()
	w := effects.Write{
		Namespace: metadata.Member("namespace").Text(),
		Name:      metadata.Member("name").Text(),
		UID:       types.UID(metadata.Member("uid").Text()),
		Resource:  kinds.Resource{Group: target.GetGroup(), Version: target.GetVersion(), Kind: target.GetKind().GetKind(), Name: target.GetResource()},
		DryRun:    admission.GetDryRun(),
	}
	if w.Namespace == "" && w.Resource.GroupResource() != storage.Namespaces.GroupResource() {
		w.Namespace = admission.GetNamespace()
	}
	if isUpdate {
		w.Replaces = metadata.Member("resourceVersion").Text()
	}
	return w, nil
}

func resultOf(err error) string {
	switch refusal, refused := errors.AsType[*effects.Refusal](err); {
	case refused && refusal.Retry:
		return "retry"
	case refused:
		return "refused"
	case err != nil:
		return "stale"
	}
	return "committed"
}
