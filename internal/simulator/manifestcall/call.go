// Package manifestcall answers the gRPC calls about manifests with the simulator, for the server and the adapter alike.
package manifestcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/internal/grpc/badrequest"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Call is what one call is judged with.
type Call struct {
	Policies *simulator.Policies
	Objects  *simulator.PolicyObjects
	Remote   simulator.Remote
	// Options give the user, the time and Explain, for which the request's word may not be taken.
	Options simulator.Options
	// Guard is nil for a caller who may ask and see anything.
	Guard Guard
}

// Request is what the two that judge have in common.
type Request interface {
	GetFacts() []*gavelv1.Fact
	GetNow() *timestamppb.Timestamp
	GetExplain() bool
}

// A Guard stands between a caller and the judge. Its errors end the call.
type Guard interface {
	// Authorize is given all documents before any is judged.
	Authorize(context.Context, *simulator.Judge, []*manifest.Document) error
	// Withhold takes out of an outcome what the caller may not see.
	Withhold(context.Context, *simulator.Judge, *simulator.Outcome) error
}

func (c Call) newJudge(ctx context.Context) *simulator.Judge {
	c.Options.KubernetesVersion, c.Options.Caveats = c.Policies.Description().GetKubernetesVersion(), true
	return c.Policies.Judge(simulator.NewRemoteCluster(ctx, c.Objects, c.Remote), c.Options)
}

func (c Call) authorize(ctx context.Context, judge *simulator.Judge, documents ...*manifest.Document) error {
	if c.Guard == nil {
		return nil
	}
	return c.Guard.Authorize(ctx, judge, documents)
}

func (c Call) withhold(ctx context.Context, judge *simulator.Judge, outcome *simulator.Outcome) error {
	if c.Guard == nil {
		return nil
	}
	return c.Guard.Withhold(ctx, judge, outcome)
}

// Decide answers a request that has manifest set.
func (c Call) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	w, err := readWrite(request)
	if err != nil {
		return nil, err
	}
	response := &gavelv1.DecideResponse{Revision: c.Policies.Description().GetRevision()}
	if c.Remote.Stored != nil && w.object != nil && w.old != nil {
		w.old, response.Warnings = nil, []string{"admission.old_object has no effect: the stored object counts"}
	}
	c.Options.Namespace = request.GetAdmission().GetNamespace()
	judge := c.newJudge(ctx)
	if err := c.authorize(ctx, judge, cmp.Or(w.object, w.old)); err != nil {
		return nil, err
	}
	outcome, err := w.judge(ctx, judge)
	if err != nil {
		return nil, statusOf(ctx, w.field(), err)
	}
	if w.operation == gavelv1.Operation_OPERATION_UPDATE && outcome.Operation == gavelv1.Operation_OPERATION_CREATE {
		return nil, badrequest.Error("admission.operation", "an UPDATE needs the old object, and there is none")
	}
	if err := c.withhold(ctx, judge, outcome); err != nil {
		return nil, err
	}
	for _, warning := range newResultWriter(c.Options.Now, false).warningsOf(outcome) {
		response.Warnings = append(response.Warnings, warning.GetMessage())
	}
	if outcome.NotJudged != "" {
		response.Warnings = append(response.Warnings, "not judged: "+outcome.NotJudged)
	}
	response.Outcome = &gavelv1.DecideResponse_Decision{Decision: decisionOf(outcome, c.Options.Now)}
	return response, nil
}

// write is what a request asks about. A deletion has only old.
type write struct {
	object, old *manifest.Document
	operation   gavelv1.Operation
}

const objectField, oldField = "admission.object", "admission.old_object"

func (w *write) field() string { return cmp.Or(w.object, w.old).File }

func readWrite(request *gavelv1.DecideRequest) (*write, error) {
	admission := request.GetAdmission()
	w := &write{operation: admission.GetOperation()}
	switch {
	case request.GetPhase() != gavelv1.Phase_PHASE_UNSPECIFIED:
		return nil, badrequest.Error("phase", "a manifest goes through every phase")
	case admission.GetTarget().GetSubresource() != "":
		return nil, badrequest.Error("admission.target.subresource", "a manifest is written to no subresource")
	case w.operation < gavelv1.Operation_OPERATION_UNSPECIFIED || w.operation > gavelv1.Operation_OPERATION_DELETE:
		return nil, badrequest.Error("admission.operation", "a manifest is created, updated or deleted")
	}
	var err error
	if w.object, err = readManifest(objectField, admission.GetObject(), admission); err != nil {
		return nil, err
	}
	if w.old, err = readManifest(oldField, admission.GetOldObject(), admission); err != nil {
		return nil, err
	}
	if w.operation == gavelv1.Operation_OPERATION_DELETE {
		w.object, w.old = nil, cmp.Or(w.old, w.object)
	}
	if w.object == nil && (w.old == nil || w.operation != gavelv1.Operation_OPERATION_UNSPECIFIED && w.operation != gavelv1.Operation_OPERATION_DELETE) {
		return nil, badrequest.Error(objectField, "the admission has no object")
	}
	return w, nil
}

// readManifest gives nil for an object that is not set.
func readManifest(field string, object *gavelv1.Object, admission *gavelv1.Admission) (*manifest.Document, error) {
	if object == nil {
		return nil, nil
	}
	document, err := readDocument(field, object)
	switch namespace := admission.GetNamespace(); {
	case err != nil:
		return nil, invalid(field, err)
	case simulator.IsReview(document):
		return nil, badrequest.Error(field, "an AdmissionReview is no manifest: send its request.object")
	case namespace != "" && document.Namespace != "" && namespace != document.Namespace:
		return nil, badrequest.Error("admission.namespace", fmt.Sprintf("the manifest is in namespace %q, and not in %q", document.Namespace, namespace))
	}
	return document, nil
}

func (w *write) judge(ctx context.Context, judge *simulator.Judge) (*simulator.Outcome, error) {
	switch {
	case w.object == nil:
		return judge.Delete(ctx, w.old)
	case w.operation == gavelv1.Operation_OPERATION_CREATE:
		return judge.Write(ctx, w.object, nil)
	case w.old != nil:
		return judge.Write(ctx, w.object, w.old)
	default:
		return judge.Apply(ctx, w.object)
	}
}

// statusOf tells a manifest's mistake from a failure to judge it.
func statusOf(ctx context.Context, field string, err error) error {
	switch {
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, simulator.ErrNoServer):
		return Unavailable(err)
	default:
		return invalid(field, err)
	}
}

// Unavailable is the status for a simulator.ErrNoServer, whose words a client would repeat.
func Unavailable(err error) error {
	return status.Error(codes.Unavailable, "judging: "+strings.TrimPrefix(err.Error(), simulator.ErrNoServer.Error()+": "))
}

func invalid(field string, err error) error {
	if mistake, isPlaced := errors.AsType[*manifest.Error](err); isPlaced {
		return badrequest.Error(strings.TrimSuffix(mistake.File+"."+mistake.Field, "."), mistake.Message)
	}
	return badrequest.Error(field, err.Error())
}
