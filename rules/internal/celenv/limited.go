package celenv

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/sets"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
)

// limitedBase is what all rules under a cost limit share. There are thousands, and each is compiled alone.
type limitedBase struct {
	*planner
	parser *cel.Env
	// generic names the functions whose result's type depends on their arguments'.
	generic  sets.Set[string]
	checkers sync.Pool
}

func newLimitedBase(env *cel.Env, surcharge surchargeFunc) (_ *limitedBase, err error) {
	base := &limitedBase{generic: sets.New[string]()}
	base.checkers.New = func() any { return &checkerSet{byKey: map[string]*cel.Env{}} }
	for name, function := range env.Functions() {
		for _, overload := range function.OverloadDecls() {
			if isGeneric(overload.ResultType()) {
				base.generic.Insert(name)
			}
		}
	}
	if base.parser, err = env.Extend(cel.ParserRecursionLimit(maxNesting)); err != nil {
		return nil, err
	}
	base.planner, err = newPlanner(env, surcharge)
	return base, err
}

func isGeneric(t *cel.Type) bool {
	return t.Kind() == types.TypeParamKind || slices.ContainsFunc(t.Parameters(), isGeneric)
}

// For returns the environment that the options ask for. Under a cost limit, what it compiles needs an Input with a Meter.
func (l *Library) For(options rules.CELOptions) (*Environment, error) {
	e, err := l.New(options.KubernetesVersion)
	if err == nil && options.CostLimit > 0 {
		e.limited, err = e.base.limited()
	}
	return e, err
}

// checkLimited is check for an author who is not trusted.
func (c *Compiler) checkLimited(source string, declarations Declarations) (*Expression, error) {
	parsed, err := c.screen.parse(source)
	if err != nil {
		return nil, err
	}
	var checked *cel.Ast
	c.Environment.WithSharedCheckers(func() {
		var checker *cel.Env
		checker, err = c.Environment.NewChecker(declarations, cel.DynType, cel.DynType, c.variables != nil, func(structName, fieldName string) (*cel.Type, bool) {
			return c.variables[fieldName], structName == VariablesType
		})
		if err != nil {
			return
		}
		var issues *cel.Issues
		if checked, issues = c.Environment.base.check(checker, source, parsed); issues.Err() != nil {
			err = compilationFailure(issues)
		}
	})
	if err != nil {
		return nil, err
	}
	expression := &Expression{Source: source, AST: checked, planner: c.Environment.limited.planner}
	if expression.metered, err = expression.planner.plan(checked); err != nil {
		return nil, fmt.Errorf("program instantiation failed: %w", err)
	}
	return expression, nil
}

// RefuseAuthorizer reports each use of the authorizer so far as a mistake.
func (c *Compiler) RefuseAuthorizer() {
	for _, expression := range c.Expressions {
		if expression.References(plugincel.AuthorizerVarName) {
			c.Errs = append(c.Errs, strictjson.Mistake(expression.Path, "a namespace's policy cannot use authorizer: test request.userInfo, or ask the platform for a Rule"))
		}
	}
}

// checkerSet has checkers that one goroutine at a time may use, since they find fields through it.
type checkerSet struct {
	byKey  map[string]*cel.Env
	fields FieldFinder
}

// WithSharedCheckers lets NewChecker reuse those of other rules under a cost limit, as one takes longer to make than
// a rule to check. They are valid until use returns, and all find fields as the last one was told to.
func (e *Environment) WithSharedCheckers(use func()) {
	if e.limited == nil {
		use()
		return
	}
	e.lending.Lock()
	defer e.lending.Unlock()
	e.lent = e.limited.checkers.Get().(*checkerSet)
	use()
	e.lent.fields = nil
	e.limited.checkers.Put(e.lent)
	e.lent = nil
}

func (s *checkerSet) get(key string, fields FieldFinder, build func(FieldFinder) (*cel.Env, error)) (checker *cel.Env, err error) {
	const most = 32
	if s.fields = fields; s.byKey[key] == nil {
		if len(s.byKey) >= most {
			clear(s.byKey)
		}
		s.byKey[key], err = build(func(structName, fieldName string) (*cel.Type, bool) { return s.fields(structName, fieldName) })
	}
	return s.byKey[key], err
}

type sharedSchemas struct {
	environment rules.Environment
	*Schemas
}

var lastSchemas atomic.Pointer[sharedSchemas]

// SharedSchemas is NewSchemas for the many rules of one environment. None of them may call Stored.
func SharedSchemas(environment rules.Environment) *Schemas {
	last := lastSchemas.Load()
	if last == nil || last.environment.CEL.KubernetesVersion != environment.CEL.KubernetesVersion || !slices.Equal(last.environment.Objects, environment.Objects) {
		environment.Objects = slices.Clone(environment.Objects)
		last = &sharedSchemas{environment, NewSchemas(environment)}
		lastSchemas.Store(last)
	}
	return last.Schemas
}
