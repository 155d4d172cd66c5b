package webhook

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// An ObjectChecker is the part of gavelv1.SyncService that checks.
type ObjectChecker interface {
	CheckObject(context.Context, *gavelv1.CheckObjectRequest) (*gavelv1.CheckObjectResponse, error)
}

func (h *Handler) isPolicyWrite(route *phase, admission *gavelv1.Admission) bool {
	if h.options.Objects == nil || route.phase != gavelv1.Phase_PHASE_VALIDATE || admission.GetObject() == nil {
		return false
	}
	kind := admission.GetTarget().GetKind()
	_, isPolicy := policyapi.ResourceOf(kind.GetApiVersion(), kind.GetKind())
	return isPolicy
}

// checkPolicy refuses a policy object that would not load. What depends on the order in which objects are applied only warns.
func (h *Handler) checkPolicy(ctx context.Context, admission *gavelv1.Admission) (*admissionv1.AdmissionResponse, error) {
	// A broken object must still be able to lose a finalizer.
	if keepsSpec(admission) {
		return &admissionv1.AdmissionResponse{Allowed: true}, nil
	}
	checked, err := h.options.Objects.CheckObject(ctx, &gavelv1.CheckObjectRequest{Object: admission.GetObject()})
	switch failure := status.Convert(err); failure.Code() {
	case codes.OK:
	case codes.InvalidArgument:
		return nil, malformed(failure.Message())
	// This webhook fails open, so keeping the server busy must not get an object past it.
	case codes.ResourceExhausted, codes.DeadlineExceeded:
		return nil, busy("the policy could not be checked in time")
	default:
		return nil, fmt.Errorf("calling the server: %w", err)
	}
	object, response := checked.GetObject(), &admissionv1.AdmissionResponse{Allowed: true}
	warnings := object.GetWarnings()
	switch object.GetReason() {
	case gavelv1.SyncedObject_REASON_INVALID, gavelv1.SyncedObject_REASON_LIMIT_EXCEEDED:
		var lines []string
		for line := range strings.SplitSeq(strings.Join(object.GetProblems(), "\n"), "\n") {
			lines = append(lines, plaintext.Line(line))
		}
		response.Allowed, response.Result = false, newStatus(metav1.StatusReasonForbidden, strings.Join(lines, "\n  "))
	case gavelv1.SyncedObject_REASON_NAME_TAKEN:
		warnings = []string{policyapi.DescribeRefusal(object)}
	case gavelv1.SyncedObject_REASON_NO_SUCH_RULE:
		warnings = object.GetProblems()
	case gavelv1.SyncedObject_REASON_UNSPECIFIED:
	}
	for _, warning := range warnings {
		first, _, _ := strings.Cut(warning, "\n") // Later lines point into an expression.
		response.Warnings = append(response.Warnings, plaintext.Line(first))
	}
	return response, nil
}

func keepsSpec(admission *gavelv1.Admission) bool {
	object, err := jsondoc.Parse(admission.GetObject().GetJson())
	if err != nil || admission.GetOldObject() == nil {
		return false
	}
	old, err := jsondoc.Parse(admission.GetOldObject().GetJson())
	return err == nil && object.Root().Member("spec").Equal(old.Root().Member("spec"))
}
