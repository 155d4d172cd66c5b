package policyset

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
)

var matchPath = specPath.Child("match")

// writtenMatch is a matcher, and where the user wrote it.
type writtenMatch struct {
	*match.Matcher
	source document
	path   *field.Path
}

func (l *loader) newCatalog() *match.Catalog {
	var custom []kinds.Resource
	for _, other := range l.others {
		if other.isDefinition() {
			versions, _ := kinds.FromCRD(other.JSON) // Nothing is known of one that is not whole.
			custom = append(custom, versions...)
		}
	}
	return match.NewCatalog(l.release, custom)
}

// obstacles words why a match, with the wider one that is given as %s, accepts nothing.
var obstacles = map[match.Obstacle]struct{ field, format string }{
	match.DisjointResources:  {"resourceRules", "has no request in common with %s: both must match, so name the same resources and operations, or leave resourceRules out"},
	match.NoSuchRequests:     {"resourceRules", "has in common with %s only operations or a scope that those resources do not have: name the same resources and operations"},
	match.AllExcluded:        {"excludeResourceRules", "the exclusions leave no request of %s: an exclusion wins, so narrow them"},
	match.DisjointNamespaces: {"namespaceSelector", "selects no namespace that %s does: both must select it, so change one of them"},
	match.DisjointObjects:    {"objectSelector", "selects no object that %s does: both must select it, so change one of them"},
}

func (l *loader) warnOfObstacle(at writtenMatch, obstacle match.Obstacle, wider string) {
	if words, known := obstacles[obstacle]; known {
		l.warn(at.source, strictjson.Mistake(at.path.Child(words.field), fmt.Sprintf(words.format, wider)))
	}
}

// reachAlone returns what one match can be sent. Of the reasons why that may be nothing, Misses has reported all but one.
func (l *loader) reachAlone(written writtenMatch) []match.Target {
	targets, obstacle := l.catalog.Reach(written.Matcher)
	if obstacle == match.AllExcluded {
		l.warnOfObstacle(written, obstacle, "resourceRules")
	}
	return targets
}

// checkRule warns of what keeps a Rule from working.
func (l *loader) checkRule(entry sourcedEntry, module string) {
	written := writtenMatch{entry.Filter.Matcher, entry.source, matchPath}
	l.warn(entry.source, entry.Rule.Warnings...)
	if len(l.reachAlone(written)) == 0 {
		return
	}
	targets, obstacle := l.catalog.Reach(entry.Scope, entry.Filter.Matcher)
	if obstacle == match.NeverSent {
		l.warn(entry.source, strictjson.Mistake(specPath, "all that it judges is never sent to Gavel; "+match.UnsentRemedy))
	}
	l.warnOfObstacle(written, obstacle, fmt.Sprintf("module %q", module))
	// A module's own subresources are not the user's mistake.
	if len(written.Rules) > 0 {
		l.warnOfSubresources(written, targets)
	}
	l.checkOperations(entry, targets)
	l.checkAllowPods(entry, targets)
}

// checkBinding warns of what keeps a language's policy from working under one of its bindings.
func (l *loader) checkBinding(entry sourcedEntry, policy, binding writtenMatch) {
	l.warn(entry.source, entry.Rule.Warnings...)
	// A Rule is refused for some of these, but a language's policies load wherever they load in their own engine.
	for _, written := range []writtenMatch{policy, binding} {
		for _, miss := range l.catalog.Misses(written.Source, written.path) {
			l.warn(written.source, miss.Err)
		}
	}
	if min(len(l.reachAlone(policy)), len(l.reachAlone(binding))) == 0 || entry.Passive {
		return
	}
	targets, obstacle := l.catalog.Reach(policy.Matcher, binding.Matcher)
	l.warnOfObstacle(binding, obstacle, fmt.Sprintf("the policy %q", entry.Name))
	l.warnOfSubresources(policy, targets)
	l.warnOfSubresources(binding, targets)
	l.checkOperations(entry, targets)
}

func (l *loader) warnOfSubresources(written writtenMatch, targets []match.Target) {
	for _, missed := range l.catalog.SubresourcesMissed(written.Matcher, targets) {
		l.warn(written.source, strictjson.Mistake(written.path.Child("objectSelector"), missed))
	}
}

func operationsOf(targets []match.Target) (operations []admissionv1.Operation) {
	for _, target := range targets {
		if operation := admissionv1.Operation(target.Operation); !slices.Contains(operations, operation) {
			operations = append(operations, operation)
		}
	}
	return operations
}

// checkOperations warns of the expressions that cannot work in an operation that they are run in.
func (l *loader) checkOperations(entry sourcedEntry, targets []match.Target) {
	operations, conditions := operationsOf(targets), entry.Filter.Conditions.Operations
	l.warnOfFalseConditions(entry.source, operations, conditions)
	l.warnOfFalseConditions(entry.source, operations, entry.Rule.Operations)
	for _, operation := range operations {
		l.warn(entry.source, conditions[operation].Failures...)
		if !conditions[operation].Guarded {
			l.warn(entry.source, entry.Rule.Operations[operation].Failures...)
		}
	}
	if entry.Rule.Validate == nil && slices.Equal(operations, []admissionv1.Operation{admissionv1.Delete}) {
		l.warn(entry.source, strictjson.Mistake(specPath, "only mutates, and is sent only DELETE, which has no object to change: match CREATE or UPDATE"))
	}
}

func (l *loader) warnOfFalseConditions(source document, operations []admissionv1.Operation, checks rules.OperationChecks) {
	if len(operations) > 0 && !slices.ContainsFunc(operations, func(operation admissionv1.Operation) bool { return checks[operation].FalseCondition == nil }) {
		l.warn(source, strictjson.Mistake(checks[operations[0]].FalseCondition,
			fmt.Sprintf("the match conditions are false in every operation that is matched, %v: change the condition, or the operations", operations)))
	}
}
