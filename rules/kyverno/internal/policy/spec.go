package policy

import (
	"encoding/json"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/unsupported"
)

// MatchPath is where a policy has its resource rules and selectors.
var MatchPath = specPath.Child("matchConstraints")

const kubernetesMode = "Kubernetes"

type envelope[Spec any] struct {
	metav1.TypeMeta `json:",inline"`

	Metadata json.RawMessage `json:"metadata"`
	Spec     Spec            `json:"spec"`
	Status   json.RawMessage `json:"status"`
}

// spec has the fields of both kinds of policy. Those that Gavel has no use for are raw.
type spec struct {
	MatchConstraints registrationv1.MatchResources     `json:"matchConstraints"`
	MatchConditions  []registrationv1.MatchCondition   `json:"matchConditions"`
	Variables        []registrationv1.Variable         `json:"variables"`
	FailurePolicy    *registrationv1.FailurePolicyType `json:"failurePolicy"`
	AuditAnnotations []registrationv1.AuditAnnotation  `json:"auditAnnotations"`
	Autogen          struct {
		PodControllers struct {
			// Controllers is nil for all of them.
			Controllers []string `json:"controllers"`
		} `json:"podControllers"`
		ValidatingAdmissionPolicy json.RawMessage `json:"validatingAdmissionPolicy"`
		MutatingAdmissionPolicy   json.RawMessage `json:"mutatingAdmissionPolicy"`
	} `json:"autogen"`
	Evaluation struct {
		Mode                   string          `json:"mode"`
		Admission              toggle          `json:"admission"`
		MutateExisting         toggle          `json:"mutateExisting"`
		UseServerSideApply     bool            `json:"useServerSideApply"`
		Background             json.RawMessage `json:"background"`
		SkipBackgroundRequests json.RawMessage `json:"skipBackgroundRequests"`
	} `json:"evaluation"`
	WebhookConfiguration json.RawMessage `json:"webhookConfiguration"`

	Validations       []registrationv1.Validation       `json:"validations"`
	ValidationActions []registrationv1.ValidationAction `json:"validationActions"`

	Mutations              []registrationv1.Mutation  `json:"mutations"`
	ReinvocationPolicy     string                     `json:"reinvocationPolicy"`
	TargetMatchConstraints map[string]json.RawMessage `json:"targetMatchConstraints"`
	TargetMatchConditions  []json.RawMessage          `json:"targetMatchConditions"`
}

type toggle struct {
	Enabled *bool `json:"enabled"`
}

func (t toggle) is(wanted bool) bool { return t.Enabled != nil && *t.Enabled == wanted }

// refuseUnsupported comes before all other checks: what is wrong with such a policy as a webhook's does not matter.
func (s *spec) refuseUnsupported() (errs field.ErrorList) {
	evaluation := specPath.Child("evaluation")
	if s.Evaluation.MutateExisting.is(true) {
		errs = append(errs, unsupported.MutatingOthers.At(evaluation.Child("mutateExisting", "enabled"), "mutateExisting"))
	}
	if len(s.TargetMatchConstraints) > 0 {
		errs = append(errs, unsupported.MutatingOthers.At(specPath.Child("targetMatchConstraints"), "a target"))
	}
	if len(s.TargetMatchConditions) > 0 {
		errs = append(errs, unsupported.MutatingOthers.At(specPath.Child("targetMatchConditions"), "a target"))
	}
	return append(errs, checkMode(s.Evaluation.Mode, evaluation.Child("mode"))...)
}

func checkMode(mode string, path *field.Path) field.ErrorList {
	if mode == "" || mode == kubernetesMode {
		return nil
	}
	return field.ErrorList{unsupported.OtherPayloads.At(path, "the mode "+mode)}
}

func (s *spec) check(mutates bool) field.ErrorList {
	match := &s.MatchConstraints
	errs := slices.Concat(
		choice.CheckIfSet(specPath.Child("failurePolicy"), s.FailurePolicy, registrationv1.Fail, registrationv1.Ignore),
		choice.CheckIfSet(MatchPath.Child("matchPolicy"), match.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact),
		metavalidation.ValidateLabelSelector(match.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, MatchPath.Child("namespaceSelector")),
		metavalidation.ValidateLabelSelector(match.ObjectSelector, metavalidation.LabelSelectorValidationOptions{}, MatchPath.Child("objectSelector")),
	)
	for path, rule := range s.allRules {
		errs = append(errs, checkRule(rule, path)...)
	}
	if len(match.ResourceRules) == 0 {
		errs = append(errs, field.Required(MatchPath.Child("resourceRules"), "name the resources to judge"))
	}
	for i, action := range s.ValidationActions {
		errs = append(errs, choice.Check(specPath.Child("validationActions").Index(i), action, registrationv1.Deny, registrationv1.Warn, registrationv1.Audit)...)
	}
	for _, body := range []struct {
		name        string
		has, wanted bool
	}{{"validations", len(s.Validations) > 0, !mutates}, {"mutations", len(s.Mutations) > 0, mutates}} {
		if body.wanted && !body.has {
			errs = append(errs, field.Required(specPath.Child(body.name), "give at least one"))
		} else if body.has && !body.wanted {
			errs = append(errs, field.Forbidden(specPath.Child(body.name), "this kind of policy has none"))
		}
	}
	return errs
}
