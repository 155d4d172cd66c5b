// Package admissionpolicy turns Kubernetes' ValidatingAdmissionPolicy and MutatingAdmissionPolicy,
// with their bindings, into rules that mean what they mean in an API server.
package admissionpolicy

import (
	"context"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/celimage"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
)

// Binding is a policy as one of its bindings applies it.
type Binding struct {
	// Policy is the name by which findings and exceptions go.
	Policy string
	// Name is empty for a guard, which fails the requests that the policy matches while its paramKind
	// is unknown, whether or not a binding matches them.
	Name string
	// Rule has the policy's matchConstraints as its Match.
	Rule *rules.Rule
	// Match is the binding's matchResources. A request must satisfy both.
	Match registrationv1.MatchResources
	// Actions apply to the rule's findings, failed ones included. An error from the rule denies whatever they are.
	Actions []registrationv1.ValidationAction
	// FailurePolicy, when Ignore, excuses failed findings and errors.
	FailurePolicy registrationv1.FailurePolicyType
	// Recheck, when set, is due once any mutation has changed the object, unless the rule is reinvoked.
	// An API server then evaluates the match conditions of every mutating policy again, and they may fail.
	Recheck func(context.Context, *rules.Request) (rules.Result, error)
}

// Problem is a mistake in one of the documents given.
type Problem = rules.Problem

// Compile makes rules of documents of the group admissionregistration.k8s.io, in the order of their
// policies' names and then their own. It refuses what an API server refuses, and then returns no bindings.
func Compile(documents []*rules.Object, environment rules.Environment) ([]Binding, []Problem) {
	set := load(documents, environment)
	if len(set.problems) > 0 {
		return nil, set.problems
	}
	return set.bind(), nil
}

// Conditions are compiled match conditions.
type Conditions = rules.Conditions

var conditionLibrary = &celenv.Library{Options: celimage.Options(), Pure: celimage.Functions()}

// CompileConditions compiles match conditions that stand outside a policy, and so have no params.
// Unlike a policy's, they see namespaceObject, and can parse images. Under a cost limit they have no authorizer.
func CompileConditions(sources []registrationv1.MatchCondition, path *field.Path, environment rules.Environment) (Conditions, field.ErrorList) {
	language, err := conditionLibrary.For(environment.CEL)
	if err != nil {
		return Conditions{}, field.ErrorList{strictjson.Mistake(path, err.Error())}
	}
	compiler := language.Compiler()
	conditions := compiler.Conditions(sources, path, false)
	costLimit := environment.CEL.CostLimit
	if costLimit > 0 {
		compiler.RefuseAuthorizer()
	}
	if len(compiler.Errs) > 0 {
		return Conditions{}, compiler.Errs
	}
	trace := celenv.NewTrace(nil)
	for _, condition := range conditions {
		trace.Add(condition.Expression)
	}
	uses := compiler.Uses()
	uses.Namespace = trace.Uses(plugincel.NamespaceVarName)
	evaluate := conditions.WithNamespace()
	// The compiled evaluator could not look the Namespace up only when it is needed.
	if evaluator, newScope := language.Evaluator(environment.CEL); evaluator != nil && !uses.Namespace {
		alone := &policy{conditions: conditions, evaluators: evaluators{evaluator: evaluator}}
		alone.general, evaluate = alone.compile(newScope(), nil), alone.matchConditions
	}
	match := func(ctx context.Context, request *rules.Request) (falseCondition string, err error) {
		accessErr := celenv.WithAccess(request, func(access *celenv.Access) {
			falseCondition, err = evaluate(ctx, celenv.Input{Request: request, Access: access, Meter: celenv.NewMeter(ctx, costLimit)})
		})
		if accessErr != nil {
			return "", accessErr
		}
		return falseCondition, err
	}
	operations := cellint.Program{Compiler: compiler, Conditions: conditions}.CheckOperations()
	return Conditions{Reads: uses.Reads(), ReadsUser: trace.ReadsUser(), Operations: operations, Match: match}, nil
}
