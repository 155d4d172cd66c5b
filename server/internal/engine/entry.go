package engine

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// Entry is a compiled rule with its configuration: a Rule document, or one binding of a language's policy.
type Entry struct {
	Name    string
	Binding string
	// Namespace is set for a NamespacedRule.
	Namespace string
	Rule      *rules.Rule
	// Order comes before the name in deciding when the entry runs. Lower is earlier.
	Order int32
	// Scope is the rule's own match, which decides the version that it reads. Filter is the user's.
	Scope  *match.Matcher
	Filter Filter
	// Actions apply to findings. ErrorActions apply to an error that the rule returns.
	Actions, ErrorActions []gavelv1.Action
	// ErrorReason is the status reason of such an error. Empty: Forbidden.
	ErrorReason   metav1.StatusReason
	IgnoreFailure bool
	AllowExisting bool
	// AllowPods also excuses what the controllers of old workloads make.
	AllowPods bool
	// NamesDeleted gives a deletecollection the name of each object, which Kubernetes' own policies go without.
	NamesDeleted bool
	// AllowNamespacedExceptions lets each namespace excuse its own writes.
	AllowNamespacedExceptions bool
	HelpURL                   string
	// Label, MatchGroup, RepeatGroup and Passive are as in rules.Binding.
	Label, MatchGroup, RepeatGroup string
	Passive                        bool
	// Digest changes with anything that the rule's outcome depends on, besides the request.
	Digest string

	matchedResources
	reads      []*gavelv1.Read
	exceptions []*Exception
	position   int
	// workloads are the kinds whose pod templates the entry knows.
	workloads workload.Kinds
	// ownerKinds has the owners through which each exception can excuse, and under nil those of allowPods.
	ownerKinds map[*Exception]sets.Set[schema.GroupKind]
	ownerReads []*gavelv1.Read
	// ownersUncached says that a namespace's own policy needs them, for which the cluster's caches must not grow.
	ownersUncached bool
	// readsObjects says that the rule itself looks at other objects.
	readsObjects bool
	// matchClass is shared by the entries that match alike as long as no fact is asked for.
	matchClass int
	// matchNeedsFacts says that there is more to its match: a namespace selector, or conditions.
	matchNeedsFacts bool
}

// matchedResources is what both of an entry's matches cover, and the same for its interests.
type matchedResources struct {
	resources []registrationv1.RuleWithOperations
	described []*gavelv1.ResourceRule
}

// Position is the entry's index in Engine.Entries. A NamespacedRule has none.
func (e *Entry) Position() int { return e.position }

// Filter is a match and its conditions, as a user writes them on a Rule, a binding or an Exception.
type Filter struct {
	Matcher    *match.Matcher
	Conditions rules.Conditions
}

func (e *Entry) enforces() bool { return slices.Contains(e.Actions, gavelv1.Action_ACTION_DENY) }

func (e *Entry) readsUser() bool { return e.Rule.ReadsUser || e.Filter.Conditions.ReadsUser }

// workloadOf is zero unless the request writes a Pod, or a workload whose template the entry knows.
func (e *Entry) workloadOf(request *rules.Request) workload.Kind {
	if kind, found := e.workloads.ByResource(request.Target.Resource.GroupResource()); found && kind.Kind == request.Target.Kind.Kind && request.Object != nil {
		return kind
	}
	return workload.Kind{}
}

func (e *Entry) runsIn(phase gavelv1.Phase) bool {
	switch phase {
	case gavelv1.Phase_PHASE_MUTATE:
		return e.Rule.Mutate != nil
	case gavelv1.Phase_PHASE_MEASURE:
		return e.Rule.Meter != nil
	default:
		return e.Rule.Validate != nil
	}
}

// selectsByNamespace reports whether matching the entry or one of its exceptions needs the Namespace.
func (e *Entry) selectsByNamespace() bool {
	return e.Scope.NamespaceSelector != nil || e.Filter.Matcher.NamespaceSelector != nil ||
		slices.ContainsFunc(e.exceptions, func(exception *Exception) bool { return exception.Filter.Matcher.NamespaceSelector != nil })
}

// prepare works out what depends on the rest of the set.
func (e *Entry) prepare(exceptions []*Exception) {
	e.exceptions = exceptions
	e.matchNeedsFacts = e.Scope.NamespaceSelector != nil || e.Filter.Matcher.NamespaceSelector != nil || e.Filter.Conditions.Match != nil
	e.matchedResources = matchedResources{resources: match.Intersect(e.Scope, e.Filter.Matcher)}
	for _, rule := range e.resources {
		e.described = append(e.described, resourceRule(rule))
	}
	reads := slices.Concat(e.Rule.Reads, e.Filter.Conditions.Reads)
	for _, exception := range exceptions {
		reads = append(reads, exception.Filter.Conditions.Reads...)
	}
	if e.selectsByNamespace() {
		reads = append(reads, rules.NamespaceRead())
	}
	e.reads, e.ownerReads = nil, nil
	for _, read := range reads {
		e.reads = append(e.reads, wire.ReadTo(read))
	}
	e.readsObjects = slices.ContainsFunc(e.Rule.Reads, func(read rules.Read) bool { return !read.Schema })
	e.workloads = slices.Clip(workload.BuiltIn)
	for _, custom := range e.Rule.Workloads {
		e.workloads = append(e.workloads, workload.Kind{GroupVersionKind: custom.Kind, Resource: custom.Resource, Template: custom.Template})
	}
	e.planOwners()
}
