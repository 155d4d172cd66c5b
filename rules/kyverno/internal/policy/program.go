package policy

import (
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/library"
)

// program is the expressions of a policy for one shape of object, or those of an exception.
type program struct {
	variables   []celenv.Named
	conditions  []*expression
	validations []validation
	annotations []*expression
	mutations   []mutation

	lookups *library.Lookups
	// The inputs are set if the compiled evaluator can run it.
	inputs                    *compiledInputs
	readsNamespace, readsUser bool
}

type compiledInputs struct{ namespace, now, exceptions fastcel.Input }

// expression has a name if it is a condition or an annotation.
type expression struct {
	celenv.Named
	compiled *fastcel.Expression
}

type validation struct {
	*expression
	message           string
	messageExpression *expression
}

type mutation struct {
	*expression
	patchType registrationv1.PatchType
	// sharesVariables says that it may read a variable that has been evaluated before it.
	sharesVariables bool
}

// programBuilder compiles one program.
type programBuilder struct {
	*celenv.Compiler
	*program
	declarations celenv.Declarations
	expressions  []*expression
}

// compileProgram gives no program to run if it gives a mistake.
func (l *loader) compileProgram(s *spec, namespace string) (*program, field.ErrorList) {
	b := &programBuilder{Compiler: l.cel.Compiler(), program: &program{lookups: &library.Lookups{Namespace: namespace, Large: l.Namespace == ""}}}
	mutates := len(s.Mutations) > 0
	b.Lenient = true
	b.declarations = celenv.Declarations{Patches: mutates, Extra: map[string]*cel.Type{library.ResourceName: b.lookups.ResourceType()}}
	// Only a MutatingPolicy's conditions see its variables.
	if !mutates {
		b.compileConditions(s.MatchConditions)
	}
	if b.variables = b.Variables(s.Variables, specPath.Child("variables"), b.declarations); mutates {
		b.compileConditions(s.MatchConditions)
	}
	b.compileBody(s)
	if errs := slices.Concat(b.Errs, b.lookups.Declare(b.Expressions, l.findKind)); len(errs) > 0 {
		return nil, errs
	}
	b.readsUser = b.ReadsUser()
	b.readsNamespace = slices.ContainsFunc(b.Expressions, func(each celenv.Located) bool { return each.References(plugincel.NamespaceVarName) })
	b.noteSharedVariables()
	if l.evaluator != nil {
		b.translate(l.newScope())
	}
	return b.program, nil
}

func (b *programBuilder) add(name string, checked *celenv.Expression) *expression {
	added := &expression{Named: celenv.Named{Name: name, Expression: checked}}
	b.expressions = append(b.expressions, added)
	return added
}

func (b *programBuilder) compile(name, source string, path *field.Path, results ...*cel.Type) *expression {
	return b.add(name, b.Compile(source, path, b.declarations, results...))
}

func (b *programBuilder) compileConditions(sources []registrationv1.MatchCondition) {
	for i, source := range sources {
		b.conditions = append(b.conditions, b.compile(source.Name, source.Expression, specPath.Child("matchConditions").Index(i).Child("expression"), cel.BoolType))
	}
}

func (b *programBuilder) compileBody(s *spec) {
	for i, source := range s.Validations {
		path := specPath.Child("validations").Index(i)
		compiled := validation{expression: b.compile("", source.Expression, path.Child("expression"), cel.BoolType), message: source.Message}
		if source.MessageExpression != "" {
			compiled.messageExpression = b.compile("", source.MessageExpression, path.Child("messageExpression"), cel.StringType)
		}
		b.validations = append(b.validations, compiled)
	}
	for i, source := range s.AuditAnnotations {
		path := specPath.Child("auditAnnotations").Index(i).Child("valueExpression")
		b.annotations = append(b.annotations, b.compile(source.Key, source.ValueExpression, path, cel.StringType, cel.NullType))
	}
	for i, source := range s.Mutations {
		compiled := b.Mutation(source, specPath.Child("mutations").Index(i), b.declarations)
		b.mutations = append(b.mutations, mutation{expression: b.add("", compiled.Expression), patchType: compiled.Type})
	}
}

func (b *programBuilder) noteSharedVariables() {
	earlier := b.conditions
	for i, m := range b.mutations {
		own := b.variablesOf(m.Expression)
		b.mutations[i].sharesVariables = slices.ContainsFunc(earlier, func(other *expression) bool { return b.variablesOf(other.Expression).HasAny(own.UnsortedList()...) })
		earlier = append(slices.Clip(earlier), m.expression)
	}
}

// variablesOf names those that an expression may read, directly or through others.
func (b *programBuilder) variablesOf(of *celenv.Expression) sets.Set[string] {
	names := selectedVariables(of)
	for _, variable := range slices.Backward(b.variables) {
		if names.Has(variable.Name) {
			names.Insert(selectedVariables(variable.Expression).UnsortedList()...)
		}
	}
	return names
}

// selectedVariables goes by variables.NAME. The compiled evaluator hands over at any other use.
func selectedVariables(of *celenv.Expression) sets.Set[string] {
	names := sets.New[string]()
	ast.PostOrderVisit(of.AST.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if operand, name, named := celenv.Selection(node); named && operand.AsIdent() == plugincel.VariableVarName {
			names.Insert(name)
		}
	}))
	return names
}

// translate compiles for the compiled evaluator, unless two variables have one name: the last then serves all readers.
func (b *programBuilder) translate(scope *fastcel.Scope) {
	inputs := &compiledInputs{scope.PerRun(plugincel.NamespaceVarName), scope.PerRun(library.NowName), scope.PerRun(library.ExceptionsName)}
	names := sets.New[string]()
	for _, variable := range b.variables {
		if names.Has(variable.Name) {
			return
		}
		names.Insert(variable.Name)
		scope.Define(variable.Name, variable.AST)
	}
	for _, each := range b.expressions {
		each.compiled = scope.Compile(each.AST)
	}
	b.inputs = inputs
}
