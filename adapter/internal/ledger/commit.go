package ledger

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// ErrStale means that a quota has changed since the decision read it. Decide again.
var ErrStale = errors.New("the quota has changed since the decision")

// The codes of refusals, besides those of quotaapi.
const (
	codeDuplicate   = "Duplicate"
	codeUnavailable = "LedgerUnavailable"
)

// Refusal is a denial of a write that the rules had allowed.
type Refusal struct {
	Rule    string
	Code    string
	Field   string
	Message string
	// Retry says that the same write may pass in a moment.
	Retry bool
}

func (r *Refusal) Error() string { return r.Message }

func unavailable(rule, doing string, cause error) *Refusal {
	return &Refusal{Rule: rule, Code: codeUnavailable, Message: fmt.Sprintf("could not %s: %v", doing, cause), Retry: true}
}

// Commit reserves an allowed decision's charges and takes its claims, or returns a *Refusal or
// ErrStale. A dry run gets the same answer and writes nothing. ctx's deadline bounds all retries.
func (l *Ledger) Commit(ctx context.Context, admission *gavelv1.Admission, decision *gavelv1.Decision) (err error) {
	if !decision.GetAllowed() || len(decision.GetCharges())+len(decision.GetClaims()) == 0 {
		return nil
	}
	defer func() { l.metrics.committed(err) }()
	write, err := writeOf(admission)
	if err != nil {
		return &Refusal{Code: codeUnavailable, Message: "could not read the object: " + err.Error()}
	}
	withdraw, err := l.reserver.reserve(ctx, write, decision.GetCharges())
	if err != nil {
		return err
	}
	if err = l.claimer.takeAll(ctx, write, decision.GetClaims()); err != nil {
		withdraw()
	}
	return err
}

// write identifies what an admission would store.
type write struct {
	resource        resource
	namespace, name string
	uid             types.UID
	// replaces is the old object's resourceVersion. It is empty for a create.
	replaces string
	dryRun   bool
}

func writeOf(admission *gavelv1.Admission) (write, error) {
	// An update's own object may have neither UID nor resourceVersion.
	object, isUpdate := admission.GetObject(), admission.GetOldObject() != nil
	if isUpdate {
		object = admission.GetOldObject()
	}
	document, err := jsondoc.Parse(object.GetJson())
	if err != nil {
		return write{}, err
	}
	metadata, target := document.Root().Member("metadata"), admission.GetTarget()
	w := write{
		resource: resource{
			GroupVersionResource: schema.GroupVersionResource{Group: target.GetGroup(), Version: target.GetVersion(), Resource: target.GetResource()},
			kind:                 target.GetKind().GetKind(),
		},
		namespace: metadata.Member("namespace").Text(),
		name:      metadata.Member("name").Text(),
		uid:       types.UID(metadata.Member("uid").Text()),
		dryRun:    admission.GetDryRun(),
	}
	if w.namespace == "" && w.resource.GroupResource() != namespaces.GroupResource() {
		w.namespace = admission.GetNamespace()
	}
	if isUpdate {
		w.replaces = metadata.Member("resourceVersion").Text()
	}
	return w, nil
}
