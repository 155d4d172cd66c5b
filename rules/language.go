package rules

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Language is a Module whose policies are written as documents of its own kinds, as Kubernetes'
// admission policies are. If it has no use for Rule documents, its Compile returns an error that says so.
type Language interface {
	Module
	// Owns reports whether documents of the kind are the language's. It may go by the group alone.
	// It should take in near misses too, and refuse them: what no language owns is taken for params.
	Owns(schema.GroupVersionKind) bool
	// CompileDocuments gets all the documents of a policy set that the language owns, if there are any.
	CompileDocuments(documents []*Object, environment Environment) Compiled
}

// A SyncableLanguage has kinds that a cluster stores. A platform can opt into having their objects synced.
type SyncableLanguage interface {
	Language
	// Resources serve the kinds that hold its policies. The plural "*" stands for all of a group's custom resources.
	Resources() []schema.GroupResource
}

// Compiled is what a Language makes of its documents. It refers to each by its index, and Gavel
// turns that and a field's path into a file and a line.
type Compiled struct {
	// Policies should list a policy that has mistakes too, without bindings, so that its name is known.
	Policies   []Policy
	Exceptions []Exception
	// Problems keep the policy set from loading.
	Problems []Problem
	// Warnings are what loads, but can never work. They are shown wherever policies are loaded.
	Warnings []Problem
	// Lint, when set, finds more likely mistakes. It may be slow.
	Lint func() []Problem
	// ParamKinds are the kinds of Environment.Objects that the policies read.
	ParamKinds []schema.GroupVersionKind
}

// Problem is a mistake in one of a language's documents.
type Problem struct {
	// Document is an index into the documents.
	Document int
	Err      *field.Error
}

// Policy is what findings, Exceptions and metrics know by one name.
type Policy struct {
	// Name may not be that of a Rule, or of another language's policy.
	Name string
	// Documents are all that the policy is made from. The first defines it.
	Documents []int
	// MatchPath is where the first document has the rules' Match.
	MatchPath *field.Path
	// Bindings run in the order of their names. With none, the policy does nothing.
	Bindings []Binding
}

// Binding applies a rule. It says what a Rule document says beside its settings.
type Binding struct {
	// Name tells a policy's bindings apart in findings, and may be empty.
	Name string
	Rule *Rule
	// Label starts each line of a denial or a warning, for a language that words them its own way. Empty: "NAME:".
	Label string
	// Match narrows the rule's own.
	Match registrationv1.MatchResources
	// MatchPath, when set, is where Match is written, in the document with the index Document.
	MatchPath *field.Path
	Document  int
	// Actions apply to the rule's findings. Empty: Deny.
	Actions []registrationv1.ValidationAction
	// ErrorActions apply to an error that the rule returns. Empty: Actions.
	ErrorActions []registrationv1.ValidationAction
	// ErrorReason is the status reason of such an error. Empty: Forbidden.
	ErrorReason metav1.StatusReason
	// FailurePolicy, when Ignore, excuses errors and failed findings.
	FailurePolicy registrationv1.FailurePolicyType

	// MatchGroup, when set, makes mutating rules match together: each of a group is matched against the
	// object as it was before the first of them ran. Otherwise a rule is matched against the latest object.
	MatchGroup string
	// RepeatGroup, when set, makes mutating rules run together, in the place of the first, and again until a pass
	// leaves the object as it found it. If N rules still change it in pass N+1, the last to do so fails.
	// Rule.Reinvoke does not apply.
	RepeatGroup string
	// Passive marks a check on the policy's own configuration. No webhook is registered for it, it is
	// reported only when it finds something, and the policy's other bindings do not repeat its finding.
	Passive bool
}

// Exception excuses findings, as an Exception document does.
type Exception struct {
	// Document is an index into the documents.
	Document int
	// Name may not be that of another exception.
	Name string
	// Rules are the names of Rules and of policies.
	Rules []string
	// Codes is empty when every finding is excused.
	Codes      []string
	Match      registrationv1.MatchResources
	Conditions Conditions
	// Expires is zero for an exception that never does.
	Expires time.Time
	Owner   string
}

// Conditions are compiled match conditions. The zero value holds for every request.
type Conditions struct {
	// Reads declares the queries that Match may ask.
	Reads []Read
	// ReadsUser says that whether they hold may depend on who writes.
	ReadsUser bool
	// Operations is as in a Rule.
	Operations OperationChecks
	// Match names the first false condition, or gives "" if all hold.
	Match func(context.Context, *Request) (falseCondition string, err error)
}
