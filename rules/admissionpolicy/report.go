package admissionpolicy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	// codeError marks an expression that could not run. A violation's code is its reason.
	codeError = "Error"

	maxAnnotationBytes = 10 * 1024
)

// report gathers the outcomes of one binding's evaluations into a result.
type report struct {
	findings       []rules.Finding
	annotations    map[string][]string
	annotationErrs []error
	applied        bool
	falseCondition string
}

func (r *report) add(p *validatingPolicy, out *outcomes) {
	if out.falseCondition != "" {
		r.falseCondition = out.falseCondition
		return
	}
	r.applied = true
	if out.err != nil {
		r.findings = append(r.findings, failure(out.err))
		return
	}
	for i, outcome := range out.validations {
		switch {
		case outcome.Err != nil:
			r.findings = append(r.findings, failure(outcome.Err))
		case outcome.Value != types.True && out.messagesErr == nil:
			finding := violation(&p.spec.Validations[i], out.messages[i])
			if out.evidence != nil {
				finding.Evidence = out.evidence[i]
			}
			r.findings = append(r.findings, finding)
		}
	}
	if out.messagesErr != nil {
		r.findings = append(r.findings, failure(fmt.Errorf("failed messageExpression: %w", out.messagesErr)))
	}
	for i, outcome := range out.annotations {
		r.annotate(&p.spec.AuditAnnotations[i], outcome)
	}
}

func failure(err error) rules.Finding {
	return rules.Finding{Code: codeError, Message: err.Error(), Reason: metav1.StatusReasonInvalid, Failed: true}
}

func violation(source *registrationv1.Validation, computed celenv.Outcome) rules.Finding {
	message := cmp.Or(celenv.Message(computed.Value), strings.TrimSpace(source.Message))
	if message == "" {
		message = "failed expression: " + strings.TrimSpace(source.Expression)
	}
	reason := ptr.Deref(source.Reason, metav1.StatusReasonInvalid)
	return rules.Finding{Code: string(reason), Message: message, Reason: reason}
}

func (r *report) annotate(source *registrationv1.AuditAnnotation, outcome celenv.Outcome) {
	text, isText := outcome.Value.(types.String)
	value := strings.TrimSpace(string(text))
	value = strings.ToValidUTF8(value[:min(len(value), maxAnnotationBytes)], "")
	switch {
	case outcome.Err != nil:
		r.annotationErrs = append(r.annotationErrs, outcome.Err)
	case !isText && outcome.Value != types.NullValue:
		r.annotationErrs = append(r.annotationErrs, fmt.Errorf( //nolint:staticcheck // The text is Kubernetes' own.
			"valueExpression '%s' resulted in unsupported return type: %v. Return type must be either string or null.",
			source.ValueExpression, outcome.Value.Type()))
	case value != "" && !slices.Contains(r.annotations[source.Key], value):
		if r.annotations == nil {
			r.annotations = map[string][]string{}
		}
		r.annotations[source.Key] = append(r.annotations[source.Key], value)
	}
}

// result gives an annotation's failure as an error, because it denies whatever the binding's actions.
func (r *report) result() (rules.Result, error) {
	if !r.applied {
		return rules.Result{Skipped: conditionIsFalse(r.falseCondition)}, nil
	}
	result := rules.Result{Findings: r.findings}
	if len(r.annotations) > 0 {
		result.AuditAnnotations = make(map[string]string, len(r.annotations))
		for key, values := range r.annotations {
			result.AuditAnnotations[key] = strings.Join(values, ", ")
		}
	}
	if len(r.annotationErrs) > 0 {
		return result, utilerrors.NewAggregate(r.annotationErrs)
	}
	return result, nil
}
