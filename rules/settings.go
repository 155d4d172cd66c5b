package rules

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
)

// Settings is what a module compiles.
type Settings struct {
	// RuleName is the Rule document's name.
	RuleName string
	// Namespace is set for a NamespacedRule. The engine keeps the rule inside it, whatever the module does;
	// a module may refuse what would reach outside, to say so at the right line.
	Namespace string
	// Values is its spec.settings, or nil.
	Values *Object
	// Match is its spec.match, for a module that has no scope of its own. The engine applies it anyway.
	Match       registrationv1.MatchResources
	Environment Environment
}

// Environment is what all rules of one policy set share.
type Environment struct {
	// Objects are the policy set's params objects and CustomResourceDefinitions.
	Objects []*Object
	CEL     CELOptions
	// Audit says that the rules will judge stored objects, each as a CREATE, and no writes.
	Audit bool
	// Namespace is set for a NamespacedLanguage's policy that the engine keeps inside it.
	Namespace string
}

// CELOptions configure the evaluation of CEL expressions.
type CELOptions struct {
	// KubernetesVersion, such as "1.34", pins the language and its libraries. Empty: 1.34.
	KubernetesVersion string
	// ReferenceOnly turns the compiled evaluator off, leaving Kubernetes' own.
	ReferenceOnly bool
	// CostLimit, when set, is for authors whom the platform does not trust. It replaces Kubernetes' limits on what
	// a rule's validations, its mutations or its match conditions may cost, and bounds their time and memory too.
	CostLimit uint64
	// Evaluated, when set, is told of each evaluation of a policy that tried the compiled
	// evaluator, and whether that had to hand over to Kubernetes' own.
	Evaluated func(handedOver bool)
}

// Path is where the settings stand in a Rule document.
func (Settings) Path() *field.Path { return field.NewPath("spec", "settings") }

// DecodeSettings overlays the settings on defaults, a struct with json tags.
// Unknown fields are errors that suggest the nearest name.
func DecodeSettings[T any](settings Settings, defaults T) (T, error) {
	errs := strictjson.Decode(settings.Values.root(), &defaults, settings.Path())
	return defaults, errs.ToAggregate()
}
