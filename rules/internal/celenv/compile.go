package celenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
)

// Expression is a checked expression. It is immutable, and policies that have the same one share it.
type Expression struct {
	Source string
	AST    *cel.Ast
	// program is planned on first use: it outweighs the AST, and a faster evaluator may never need it.
	program func() (cel.Program, error)
	env     *cel.Env
	// Under a cost limit, it has these in place of the two above.
	metered interpreter.InterpretableV2
	planner *planner
}

// References reports whether the expression, which may be nil, itself refers to a name such as "params".
func (e *Expression) References(name string) bool {
	if e == nil {
		return false
	}
	for _, reference := range e.AST.NativeRep().ReferenceMap() {
		// A leading dot reaches past a loop's variable of the same name.
		if found := strings.TrimPrefix(reference.Name, "."); found == name || strings.HasPrefix(found, name+".") {
			return true
		}
	}
	return false
}

// Named is a variable or a match condition.
type Named struct {
	Name string
	*Expression
}

type expressionKey struct {
	source, declarations string
	hasVariables         bool
	variables            [sha256.Size]byte
}

// Compiler compiles the expressions of one policy or rule, and collects its mistakes.
type Compiler struct {
	// Errs lists the mistakes so far. While there is one, nothing that the compiler returned may be run.
	Errs field.ErrorList

	// Expressions lists all that has compiled, in order.
	Expressions []Located
	Environment *Environment
	// Lenient accepts any name for a variable, and a result whose type is only known at run time.
	Lenient bool

	// variables is nil unless the policy has some.
	variables map[string]*cel.Type
	// signature is a digest of the variables' names and types.
	signature [sha256.Size]byte
	// screen is set under a cost limit.
	screen *screen
}

// Located is an expression as one policy has it. Only a variable has a Name.
type Located struct {
	Named
	Path         *field.Path
	Declarations Declarations
	condition    bool
}

// Compiler starts on a policy.
func (e *Environment) Compiler() *Compiler {
	c := &Compiler{Environment: e}
	if e.limited != nil {
		c.screen = &screen{base: e.limited, variables: map[string]int{}}
	}
	return c
}

// Compile checks an expression, which must have one of the result types if any is given.
// It returns nil after a mistake.
func (c *Compiler) Compile(source string, path *field.Path, declarations Declarations, results ...*cel.Type) *Expression {
	if strings.TrimSpace(source) == "" {
		c.Errs = append(c.Errs, field.Required(path, "the expression is empty"))
		return nil
	}
	expression, err := c.check(source, declarations)
	if err == nil && (!c.Lenient || !slices.ContainsFunc(results, expression.AST.OutputType().IsAssignableType)) {
		err = checkResult(expression.AST.OutputType(), results)
	}
	if err != nil {
		c.Errs = append(c.Errs, strictjson.Mistake(path, err.Error()))
		return nil
	}
	c.Expressions = append(c.Expressions, Located{Named: Named{Expression: expression}, Path: path, Declarations: declarations})
	return expression
}

func (c *Compiler) check(source string, declarations Declarations) (*Expression, error) {
	if c.screen != nil {
		return c.checkLimited(source, declarations)
	}
	key := expressionKey{source, declarations.Key(), c.variables != nil, c.signature}
	if known := c.Environment.compiled[key]; known != nil {
		return known, nil
	}
	checker, err := c.Environment.checker(declarations, c.variables != nil)
	if err != nil {
		return nil, err
	}
	c.Environment.variables = c.variables
	checked, issues := checker.Parse(source)
	if issues.Err() == nil {
		checked, issues = c.Environment.base.check(checker, source, checked)
	}
	if issues.Err() != nil {
		return nil, errors.New("compilation failed: " + issues.String())
	}
	env := c.Environment.Env()
	plan := func() (cel.Program, error) { return newProgram(env, checked) }
	// Only planning finds some mistakes, such as a bad pattern given to find().
	if _, err := plan(); err != nil {
		return nil, fmt.Errorf("program instantiation failed: %w", err)
	}
	expression := &Expression{Source: source, AST: checked, env: env, program: sync.OnceValues(plan)}
	c.Environment.compiled[key] = expression
	return expression, nil
}

// Check parses and checks an expression. It reports a panic as an issue:
// cel-go's check of list literals panics on one such as [?object.x].
func Check(checker *cel.Env, source string) (*cel.Ast, *cel.Issues) {
	return recovering(source, func() (*cel.Ast, *cel.Issues) { return checker.Compile(source) })
}

func (b *baseEnv) check(checker *cel.Env, source string, parsed *cel.Ast) (*cel.Ast, *cel.Issues) {
	return recovering(source, func() (*cel.Ast, *cel.Issues) {
		if b.rewrite != nil {
			b.rewrite(parsed.NativeRep())
		}
		return checker.Check(parsed)
	})
}

func recovering(source string, check func() (*cel.Ast, *cel.Issues)) (checked *cel.Ast, issues *cel.Issues) {
	defer func() {
		if panicked := recover(); panicked != nil {
			errs := common.NewErrors(common.NewTextSource(source))
			errs.ReportError(common.NewLocation(1, 0), "the type checker cannot handle this expression: %v", panicked)
			checked, issues = nil, cel.NewIssues(errs)
		}
	}()
	return check()
}

// newProgram reports a panic as an error: cel-go panics as it folds a constant map with bytes for a key.
func newProgram(env *cel.Env, checked *cel.Ast) (program cel.Program, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			program, err = nil, fmt.Errorf("the planner cannot handle this expression: %v", panicked)
		}
	}()
	return env.Program(checked, cel.InterruptCheckFrequency(celconfig.CheckFrequency))
}

func checkResult(got *cel.Type, wanted []*cel.Type) error {
	switch {
	case len(wanted) == 0 || slices.ContainsFunc(wanted, got.IsExactType):
		return nil
	case len(wanted) == 1:
		return fmt.Errorf("must evaluate to %v but got %v", wanted[0], got)
	default:
		return fmt.Errorf("must evaluate to one of %v but got %v", wanted, got)
	}
}

// Identifier matches what CEL takes for a name.
var Identifier = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)

var reservedWords = strings.Fields("true false null in as break const continue else for function if import let loop package namespace return var void while")

// Variables compiles variables in order. Each is visible to all that is compiled after it.
func (c *Compiler) Variables(sources []registrationv1.Variable, path *field.Path, declarations Declarations) []Named {
	if c.variables == nil && len(sources) > 0 {
		c.variables = map[string]*cel.Type{}
	}
	variables := make([]Named, len(sources))
	for i, source := range sources {
		namePath := path.Index(i).Child("name")
		switch {
		case c.Lenient:
		case strings.TrimSpace(source.Name) == "":
			c.Errs = append(c.Errs, field.Required(namePath, ""))
		case !Identifier.MatchString(source.Name) || slices.Contains(reservedWords, source.Name):
			c.Errs = append(c.Errs, field.Invalid(namePath, source.Name, "must be a valid CEL identifier"))
		case c.variables[source.Name] != nil:
			c.Errs = append(c.Errs, field.Duplicate(namePath, source.Name))
		}
		expression := c.Compile(source.Expression, path.Index(i).Child("expression"), declarations)
		declared := cel.DynType
		if expression != nil {
			declared = variableType(expression.AST.OutputType())
			c.Expressions[len(c.Expressions)-1].Name = source.Name
		}
		if c.variables[source.Name] = declared; c.screen != nil {
			c.screen.variables[source.Name] = c.screen.last
		}
		c.signature = sha256.Sum256(fmt.Appendf(nil, "%x %s %s", c.signature, source.Name, declared))
		variables[i] = Named{source.Name, expression}
	}
	return variables
}

// variableType forgets what Kubernetes forgets of a variable's type: all but scalars, lists and maps.
func variableType(checked *cel.Type) *cel.Type {
	switch checked.Kind() {
	case types.ListKind:
		return cel.ListType(variableType(checked.Parameters()[0]))
	case types.MapKind:
		return cel.MapType(variableType(checked.Parameters()[0]), variableType(checked.Parameters()[1]))
	case types.AnyKind, types.BoolKind, types.BytesKind, types.DoubleKind, types.DurationKind, types.IntKind,
		types.NullTypeKind, types.StringKind, types.TimestampKind, types.UintKind:
		return checked
	default:
		return cel.DynType
	}
}

// Uses says which facts a policy's expressions can ask for.
type Uses struct {
	Namespace, Authorizer bool
}

// Uses covers all that has been compiled. A policy's match conditions never use the Namespace, which is null in them.
func (c *Compiler) Uses() (uses Uses) {
	for _, expression := range c.Expressions {
		uses.Namespace = uses.Namespace || !expression.condition && expression.References(plugincel.NamespaceVarName)
		uses.Authorizer = uses.Authorizer || expression.References(plugincel.AuthorizerVarName)
	}
	return uses
}

// Reads declares the facts.
func (u Uses) Reads() (reads []rules.Read) {
	if u.Namespace {
		reads = append(reads, rules.NamespaceRead())
	}
	if u.Authorizer {
		reads = append(reads, rules.Read{Access: true})
	}
	return reads
}

// Prefetch lists the queries that are known before the expressions run.
func (u Uses) Prefetch() []rules.Query {
	if !u.Namespace {
		return nil
	}
	return []rules.Query{rules.NamespaceQuery(rules.RequestNamespace)}
}
