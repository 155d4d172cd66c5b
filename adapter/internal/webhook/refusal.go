package webhook

import (
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A refusal is the adapter's own denial of a review that no rule has judged.
type refusal struct {
	reason  metav1.StatusReason
	message string
}

func (r *refusal) Error() string { return r.message }

func (r *refusal) response() *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Result: newStatus(r.reason, plaintext.Line(r.message))}
}

func malformed(cause string) error {
	return &refusal{metav1.StatusReasonBadRequest, "the review cannot be judged: " + cause}
}

func tooLarge(what string) error {
	return &refusal{metav1.StatusReasonRequestEntityTooLarge, fmt.Sprintf("%s is larger than the limit of %d MiB", what, gavelv1.MaxMessageBytes>>20)}
}

func busy(cause string) error {
	return &refusal{metav1.StatusReasonTooManyRequests, cause + "; try again"}
}

// statusCodes lists the reasons that a denial may have. Clients and the API server act on others,
// such as AlreadyExists, Conflict and NotFound, as if they were about the object being written.
var statusCodes = map[metav1.StatusReason]int32{
	metav1.StatusReasonBadRequest:            http.StatusBadRequest,
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonNotAcceptable:         http.StatusNotAcceptable,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
	metav1.StatusReasonInvalid:               http.StatusUnprocessableEntity,
	metav1.StatusReasonTooManyRequests:       http.StatusTooManyRequests,
}

func newStatus(reason metav1.StatusReason, message string) *metav1.Status {
	if _, permitted := statusCodes[reason]; !permitted {
		reason = metav1.StatusReasonForbidden
	}
	status := &metav1.Status{Status: metav1.StatusFailure, Reason: reason, Code: statusCodes[reason], Message: message, Details: &metav1.StatusDetails{}}
	if reason == metav1.StatusReasonTooManyRequests {
		status.Details.RetryAfterSeconds = 1 // With this, clients retry without a word.
	}
	return status
}
