package bench

import (
	"context"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// kubernetesJudge runs the policies through k8s.io/apiserver's validator. It is spared all matching.
func kubernetesJudge(b *testing.B, policiesFile string) judge {
	var validators []validating.Validator
	var takesParams []bool
	params := &unstructured.Unstructured{}
	for document, err := range manifest.ReadPaths([]string{policiesFile}, nil) {
		must(b, err)
		switch document.Kind {
		case "ValidatingAdmissionPolicy":
			var policy registrationv1.ValidatingAdmissionPolicy
			must(b, json.Unmarshal(document.JSON, &policy))
			validators, takesParams = append(validators, newValidator(b, &policy.Spec)), append(takesParams, policy.Spec.ParamKind != nil)
		case "ValidatingAdmissionPolicyBinding":
		default:
			must(b, params.UnmarshalJSON(document.JSON))
		}
	}
	resource := corev1.SchemeGroupVersion.WithResource("pods")
	return func(ctx context.Context, podJSON string) (denials int) {
		pod := &unstructured.Unstructured{}
		must(b, pod.UnmarshalJSON([]byte(podJSON)))
		attributes, err := admission.NewVersionedAttributes(admission.NewAttributesRecord(pod, nil, pod.GroupVersionKind(),
			pod.GetNamespace(), pod.GetName(), resource, "", admission.Create, nil, false, &user.DefaultInfo{}), pod.GroupVersionKind(), nil)
		must(b, err)
		for i, validator := range validators {
			var given runtime.Object
			if takesParams[i] {
				given = params
			}
			for _, decision := range validator.Validate(ctx, resource, attributes, given, nil, celconfig.RuntimeCELCostBudget, nil).Decisions {
				if decision.Action == validating.ActionDeny {
					denials++
				}
			}
		}
		return denials
	}
}

func newValidator(b *testing.B, spec *registrationv1.ValidatingAdmissionPolicySpec) validating.Validator {
	compiler, err := plugincel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	must(b, err)
	declarations := plugincel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil}
	for _, v := range spec.Variables {
		compiler.CompileAndStoreVariable(&validating.Variable{Name: v.Name, Expression: v.Expression}, declarations, environment.StoredExpressions)
	}
	conditions, messages := make([]plugincel.ExpressionAccessor, len(spec.Validations)), make([]plugincel.ExpressionAccessor, len(spec.Validations))
	for i, v := range spec.Validations {
		conditions[i] = &validating.ValidationCondition{Expression: v.Expression, Message: v.Message, Reason: v.Reason}
		if v.MessageExpression != "" {
			messages[i] = &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}
		}
	}
	compile := func(expressions []plugincel.ExpressionAccessor) plugincel.ConditionEvaluator {
		return compiler.CompileCondition(expressions, declarations, environment.StoredExpressions)
	}
	return validating.NewValidator(compile(conditions), nil, compile(nil), compile(messages), spec.FailurePolicy, nil)
}
