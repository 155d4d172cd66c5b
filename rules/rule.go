// Package rules is the contract between Gavel's engine and a rule module.
//
// A rule is a pure function of its request. It never sees modes, exceptions, protobuf, a logger,
// the clock or the network, which is what lets any decision be replayed. Package servertest runs a
// module's cases through the engine.
package rules

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Module turns settings into a Rule, once for each policy load. It may also be a Language.
type Module interface {
	// Name is what a Rule document gives as spec.module. No two modules may have the same.
	Name() string
	// Compile returns a *field.Error, or a field.ErrorList's aggregate, for mistakes in the settings.
	// With paths below Settings.Path they are reported at their own lines.
	Compile(Settings) (*Rule, error)
}

// A Rule is immutable, does no I/O, and may run on many requests at once.
//
// A violation is a Finding. An error means "could not judge", and falls under the failure policy;
// findings returned beside it still count. Once the rule has asked for a fact that is not known yet,
// all that it returns is discarded, and it runs again when the fact is there.
type Rule struct {
	// Match is the widest scope. A Rule document's spec.match only narrows it.
	Match registrationv1.MatchResources
	// Reads declares every query that the rule may ask. Any other is an error.
	Reads []Read
	// Prefetch lists the queries that nearly every matching request asks, so that a caller can
	// attach them up front. RequestNamespace stands for the request's namespace.
	Prefetch []Query
	// Resources names the custom resources that the module knows, for callers who give only a kind.
	Resources []Resource
	// Workloads names the custom kinds whose pod templates the rule judges. Exceptions then follow
	// them to their pods, as they do built-in workloads.
	Workloads []Workload
	// ReadsUser says that the result may depend on who writes. Gavel cannot then tell whether the rule
	// would have refused a stored object.
	ReadsUser bool

	// Mutate edits object, a private copy of the request's object. An error discards the edits.
	// It must survive invalid objects, and change nothing when run on its own output. See also MutateWith.
	Mutate func(ctx context.Context, request *Request, object *unstructured.Unstructured) (Result, error)
	// Mutates, when set, has the engine hold Mutate to what the writer of an update changed.
	Mutates Part
	// Reinvoke runs Mutate once more, after all others, if it applied and any rule changed the object.
	Reinvoke bool
	// Recheck, when set, runs at that point if Mutate does not. It can fail the request, but not change it.
	Recheck func(context.Context, *Request) (Result, error)
	// Validate judges the request.
	Validate func(context.Context, *Request) (Result, error)
	// Meter returns the charges and claims that a stored object holds. It sees the object as a CREATE.
	// Only a rule with a Meter may return charges or claims from Validate.
	Meter func(context.Context, *Request) (Result, error)

	// AllowExisting makes "allow" the default of spec.existingViolations.
	AllowExisting bool
	// Unchanged reports whether an update leaves alone what a finding is about.
	// When nil, the values at the finding's field are compared, or those that it depends on.
	Unchanged func(*Request, Finding) bool

	// Codes lists every code that the rule's findings can have with these settings, so that an Exception
	// that names another gets a warning. Empty: not known.
	Codes []string
	// IgnoresContainers, when set, reports whether no container can cause a finding with the code, so that an
	// Exception with images cannot excuse it.
	IgnoresContainers func(code string) bool
	// Warnings are settings that load, but can never work. They are shown wherever policies are loaded.
	Warnings field.ErrorList
	// Operations says what cannot work in an operation. It is shown for those that the rule is sent.
	Operations OperationChecks
	// Lint finds likely mistakes that do not stop the rule from loading. It may be slow.
	Lint func() field.ErrorList

	// edit is what MutateWith was given.
	edit EditFunc
}

// OperationChecks has an entry for each operation of which there is something to say.
type OperationChecks map[admissionv1.Operation]OperationCheck

// OperationCheck is what can be told of a rule or of match conditions from the operation alone.
type OperationCheck struct {
	// Guarded says that match conditions may keep every such request from the rule.
	Guarded bool
	// FalseCondition, when set, is one that surely does.
	FalseCondition *field.Path
	// Failures are the expressions that read what such a request does not have, such as the object of a DELETE.
	Failures field.ErrorList
}

// Resource ties a kind to its resource, in every version.
type Resource struct {
	Kind schema.GroupKind
	// Name is the plural, such as "volumesnapshots".
	Name       string
	Namespaced bool
}

// Workload is a custom kind that holds a pod template, as an Argo Rollout does.
type Workload struct {
	Kind schema.GroupVersionKind
	// Resource is the plural, such as "rollouts".
	Resource string
	// Template is the keys that lead to the pod's metadata and spec, such as spec, template.
	Template []string
}
