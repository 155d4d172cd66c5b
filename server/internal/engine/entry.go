package engine

import (
	"context"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// Entry is a compiled rule with its configuration: a Rule document, or one binding of an admission policy.
type Entry struct {
	Name    string
	Binding string
	Rule    *rules.Rule
	// Scope is the rule's own match, which decides the version that it reads. Narrowing is the user's.
	Scope  *match.Matcher
	Filter Filter
	// Actions apply to findings. ErrorActions apply to an error that the rule returns.
	Actions, ErrorActions []gavelv1.Action
	// ErrorReason is the status reason of such an error. Empty: Forbidden.
	ErrorReason   metav1.StatusReason
	IgnoreFailure bool
	AllowExisting bool
	HelpURL       string
	// Recheck, when set, runs in the second pass of mutation unless the rule itself does.
	Recheck func(context.Context, *rules.Request) (rules.Result, error)
	// Guard marks a check on a policy's own configuration, which is no reason to intercept a request.
	Guard bool
	// Digest changes with anything that the rule's outcome depends on, besides the request.
	Digest string

	resources  []registrationv1.RuleWithOperations
	reads      []rules.Read
	exceptions []*Exception
	position   int
	// matchClass is shared by the entries that match alike as long as no fact is asked for.
	matchClass int
	// matchNeedsFacts says that there is more to its match: a namespace selector, or conditions.
	matchNeedsFacts bool
}

// Position is the entry's index in Engine.Entries.
func (e *Entry) Position() int { return e.position }

// Filter is a match and its conditions, as a user writes them on a Rule, a binding or an Exception.
type Filter struct {
	Matcher *match.Matcher
	// Conditions, when set, returns the name of a false condition, or "" if all hold.
	Conditions func(context.Context, *rules.Request) (string, error)
	// Reads are those of the conditions.
	Reads []rules.Read
}

// Exception excuses findings.
type Exception struct {
	Name  string
	Rules []string
	// Codes is empty when every finding is excused.
	Codes  []string
	Filter Filter
	// Expires is zero for an exception that never does.
	Expires time.Time
	Owner   string
}

func (e *Entry) isPolicy() bool { return e.Binding != "" || e.Guard }

func (e *Entry) enforces() bool { return slices.Contains(e.Actions, gavelv1.Action_ACTION_DENY) }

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
	e.matchNeedsFacts = e.Scope.NamespaceSelector != nil || e.Filter.Matcher.NamespaceSelector != nil || e.Filter.Conditions != nil
	e.resources = match.Intersect(e.Scope, e.Filter.Matcher)
	e.reads = slices.Concat(e.Rule.Reads, e.Filter.Reads)
	for _, exception := range exceptions {
		e.reads = append(e.reads, exception.Filter.Reads...)
	}
	if e.selectsByNamespace() {
		e.reads = append(e.reads, rules.NamespaceRead())
	}
}
