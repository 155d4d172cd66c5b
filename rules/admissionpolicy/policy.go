package admissionpolicy

import (
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// policy is what validating and mutating policies have in common.
type policy struct {
	objectKey
	document      int
	match         registrationv1.MatchResources
	failurePolicy registrationv1.FailurePolicyType
	// paramKind is empty if the policy takes no params.
	paramKind  schema.GroupVersionKind
	conditions celenv.Conditions
	variables  []celenv.Named
	uses       celenv.Uses
	readsUser  bool
	operations rules.OperationChecks
	evaluators
	// compiler serves lint, and is dropped once the policy is bound.
	compiler *celenv.Compiler

	// One of these is set.
	validating *validatingPolicy
	mutating   *mutatingPolicy
}

// commonSpec is the fields that both kinds of policy have.
type commonSpec struct {
	paramKind        *registrationv1.ParamKind
	matchConstraints *registrationv1.MatchResources
	failurePolicy    *registrationv1.FailurePolicyType
	matchConditions  []registrationv1.MatchCondition
	variables        []registrationv1.Variable
}

// newPolicy compiles the common fields. Mistakes collect in the policy's compiler.
func (s *policySet) newPolicy(document int, kind string, metadata *metav1.ObjectMeta, spec commonSpec) *policy {
	p := &policy{
		objectKey:     objectKey{kind, metadata.Name},
		document:      document,
		match:         matchOrAll(spec.matchConstraints),
		failurePolicy: ptr.Deref(spec.failurePolicy, registrationv1.Fail),
		compiler:      s.language.Compiler(),
	}
	p.refuse(validateMetadata(metadata)...)
	p.refuse(oneOf(specPath.Child("failurePolicy"), p.failurePolicy, registrationv1.Fail, registrationv1.Ignore)...)
	if spec.paramKind != nil {
		p.paramKind = schema.FromAPIVersionAndKind(spec.paramKind.APIVersion, spec.paramKind.Kind)
		p.refuse(validateParamKind(spec.paramKind, specPath.Child("paramKind"))...)
	}
	switch path := specPath.Child("matchConstraints"); {
	case spec.matchConstraints == nil:
		p.refuse(field.Required(path, ""))
	case len(p.match.ResourceRules) == 0:
		p.refuse(field.Required(path.Child("resourceRules"), ""))
	default:
		p.refuse(validateMatch(p.match, kind, path)...)
	}
	p.conditions = p.compiler.Conditions(spec.matchConditions, specPath.Child("matchConditions"), p.hasParams())
	p.variables = p.compiler.Variables(spec.variables, specPath.Child("variables"), p.declarations())
	return p
}

// keep adds a policy to the set, unless it has mistakes.
func (s *policySet) keep(p *policy) field.ErrorList {
	if len(p.compiler.Errs) == 0 {
		p.uses, p.readsUser = p.compiler.Uses(), p.compiler.ReadsUser()
		s.policies = append(s.policies, p)
	}
	return p.compiler.Errs
}

func (p *policy) refuse(errs ...*field.Error) { p.compiler.Errs = append(p.compiler.Errs, errs...) }

func (p *policy) hasParams() bool { return !p.paramKind.Empty() }

func (p *policy) declarations() celenv.Declarations {
	return celenv.Declarations{Params: p.hasParams(), Authorizer: true}
}

// input gathers what is the same for each param.
func (p *policy) input(request *rules.Request) (input celenv.Input, err error) {
	input = celenv.Input{Request: request, Variables: p.variables}
	if p.uses.Namespace {
		input.Namespace, err = celenv.NamespaceView(request)
	}
	return input, err
}

func validateParamKind(kind *registrationv1.ParamKind, path *field.Path) (errs field.ErrorList) {
	versionPath := path.Child("apiVersion")
	switch version, err := schema.ParseGroupVersion(kind.APIVersion); {
	case kind.APIVersion == "":
		errs = append(errs, field.Required(versionPath, ""))
	case err != nil:
		errs = append(errs, field.Invalid(versionPath, kind.APIVersion, err.Error()))
	default:
		if version.Group != "" {
			errs = invalid(versionPath, version.Group, validation.IsDNS1123Subdomain(version.Group))
		}
		errs = append(errs, invalid(versionPath, version.Version, validation.IsDNS1035Label(version.Version))...)
	}
	if kind.Kind == "" {
		return append(errs, field.Required(path.Child("kind"), ""))
	}
	return append(errs, invalid(path.Child("kind"), kind.Kind, validation.IsDNS1035Label(strings.ToLower(kind.Kind)))...)
}

const exemptReason = "Kubernetes exempts this resource from admission policies"

// isExempt picks the resources that no policy sees: reviews, which store nothing, and the policies
// themselves, so that a bad one can be removed.
func isExempt(request *rules.Request) bool {
	resource := request.Target.Resource
	switch resource.Group {
	case "authentication.k8s.io":
		return resource.Resource == "selfsubjectreviews" || resource.Resource == "tokenreviews"
	case "authorization.k8s.io":
		return strings.HasSuffix(resource.Resource, "subjectaccessreviews") || resource.Resource == "selfsubjectrulesreviews"
	case registrationv1.GroupName:
		return strings.HasSuffix(resource.Resource, "admissionpolicies") || strings.HasSuffix(resource.Resource, "admissionpolicybindings")
	default:
		return false
	}
}

func conditionIsFalse(name string) string { return `match condition "` + name + `" is false` }
