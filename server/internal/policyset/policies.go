package policyset

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/match"
)

var validationActions = map[registrationv1.ValidationAction]gavelv1.Action{
	registrationv1.Deny:  gavelv1.Action_ACTION_DENY,
	registrationv1.Warn:  gavelv1.Action_ACTION_WARN,
	registrationv1.Audit: gavelv1.Action_ACTION_AUDIT,
}

// compilePolicies makes an entry of each binding of Kubernetes' admission policies.
func (l *loader) compilePolicies() {
	if len(l.policyDocuments) == 0 {
		return
	}
	bindings, problems := admissionpolicy.Compile(objectsOf(l.policyDocuments), l.environment)
	for _, problem := range problems {
		l.refuse(l.policyDocuments[problem.Document], problem.Err)
	}
	policies := map[string]document{}
	for _, source := range l.policyDocuments {
		if source.isPolicy() {
			policies[source.Name] = source
		}
	}
	deny := []gavelv1.Action{gavelv1.Action_ACTION_DENY}
	for _, binding := range bindings {
		source := policies[binding.Policy]
		scope, errs := match.Compile(binding.Rule.Match, specPath.Child("matchConstraints"))
		narrowing, narrowingErrs := match.Compile(binding.Match, specPath.Child("matchResources"))
		l.refuse(source, append(errs, narrowingErrs...)...)
		entry := &engine.Entry{
			Name:          binding.Policy,
			Binding:       binding.Name,
			Guard:         binding.Name == "",
			Rule:          binding.Rule,
			Scope:         scope,
			Filter:        engine.Filter{Matcher: narrowing},
			ErrorActions:  deny,
			Recheck:       binding.Recheck,
			IgnoreFailure: binding.FailurePolicy == registrationv1.Ignore,
		}
		if binding.Rule.Validate != nil {
			entry.ErrorReason = metav1.StatusReasonInvalid
		}
		for _, action := range binding.Actions {
			entry.Actions = append(entry.Actions, validationActions[action])
		}
		if len(entry.Actions) == 0 {
			entry.Actions = deny // Mutating bindings have no actions to choose from.
		}
		l.entries = append(l.entries, sourcedEntry{entry, source})
	}
}
