package celenv

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
)

// The limits on what an author who is not trusted gives the parser and the type checker, which cannot be stopped.
const (
	maxExpressions     = 100
	maxExpressionBytes = 8 << 10
	maxNesting         = 32
	maxOptMaps         = 4
	maxOperations      = 300
	maxAllOperations   = 2000
	maxLiterals        = 2000
	maxQuotedLine      = 400
	maxTypeParts       = 12
	maxPatternCost     = 50_000
)

var errTooManyLiterals = fmt.Errorf("the limit for all expressions together is %d literals: keep long lists in a ConfigMap, and look it up", maxLiterals)

// screen refuses the expressions of one rule that would take long to compile.
type screen struct {
	base                              *limitedBase
	expressions, operations, literals int
	patternCost                       float64
	// variables has the size of each variable's type, and last that of the last expression's.
	variables map[string]int
	last      int
	err       error
}

// typeBound is the most that the type checker can make of a node, with or without lint's schemas.
type typeBound struct {
	parts int
	// open says that it may have a part that is yet to be inferred, as [] has.
	open bool
}

func (s *screen) refuse(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

func (s *screen) parse(source string) (*cel.Ast, error) {
	s.err, s.last = nil, 1
	switch s.expressions++; {
	case s.literals > maxLiterals:
		return nil, errTooManyLiterals
	case s.expressions > maxExpressions:
		return nil, fmt.Errorf("the limit is %d expressions: split the rule", maxExpressions)
	case len(source) > maxExpressionBytes:
		return nil, fmt.Errorf("the limit for an expression is %d bytes: move parts of it to variables", maxExpressionBytes)
	case strings.Count(source, "optMap")+strings.Count(source, "optFlatMap") > maxOptMaps:
		// The parser copies what each is called on.
		return nil, fmt.Errorf("the limit for an expression is %d uses of optMap and optFlatMap: move some to variables", maxOptMaps)
	}
	parsed, issues := s.base.parser.ParseSource(briefSource{common.NewTextSource(source)})
	if issues.Err() != nil {
		return nil, compilationFailure(issues)
	}
	before := s.operations
	bound := s.bound(parsed.NativeRep().Expr(), nil)
	if s.operations-before > maxOperations {
		s.refuse("the limit for an expression is %d operations: move parts of it to variables", maxOperations)
	} else if s.operations > maxAllOperations {
		s.refuse("the limit for all expressions together is %d operations: split the rule", maxAllOperations)
	}
	if s.literals > maxLiterals {
		return nil, errTooManyLiterals
	} else if s.err != nil {
		s.operations = before // It is not checked, and the next is not to blame.
		return nil, s.err
	}
	s.last = bound.parts
	return parsed, nil
}

// briefSource keeps long lines out of messages: cel-go takes quadratic time to point at a column.
type briefSource struct{ common.Source }

func (s briefSource) Snippet(line int) (string, bool) {
	text, found := s.Source.Snippet(line)
	return text, found && len(text) <= maxQuotedLine
}

// compilationFailure is cut short, since each of up to a hundred issues quotes its line.
func compilationFailure(issues *cel.Issues) error {
	return fmt.Errorf("compilation failed: %.2000s", issues.String())
}

// bound goes through a node. Locals are the variables of the loops around it.
func (s *screen) bound(node ast.Expr, locals map[string]int) typeBound {
	if node.Kind() == ast.LiteralKind {
		s.literals++
	} else {
		s.operations += 1 + len(node.AsStruct().Fields())
	}
	result := typeBound{parts: 1}
	switch operand, name, named := Selection(node); {
	case named && isVariables(operand):
		result.parts = max(1, s.variables[name])
	case isVariables(node):
		s.refuse("variables can be used only as variables.NAME")
	case node.Kind() == ast.IdentKind:
		result.parts = max(1, locals[node.AsIdent()])
	case node.Kind() == ast.ComprehensionKind:
		result = s.boundLoop(node.AsComprehension(), locals)
	default:
		result = s.boundOperation(node, locals)
	}
	if result.parts > maxTypeParts {
		s.refuse("lists, maps and optionals are nested in one another past the limit of %d parts in a type: wrap an inner one in dyn()", maxTypeParts)
		result.parts = 1
	}
	return result
}

func isVariables(node ast.Expr) bool {
	return strings.TrimPrefix(node.AsIdent(), ".") == plugincel.VariableVarName
}

func (s *screen) boundLoop(loop ast.ComprehensionExpr, outer map[string]int) typeBound {
	over, start := s.bound(loop.IterRange(), outer), s.bound(loop.AccuInit(), outer)
	// A variable of an open type can be inferred to be as large as any.
	binds := loop.AccuVar() != parser.HiddenAccumulatorName
	if binds && start.open || !binds && over.open {
		s.refuse("the type of what this goes through is not known, because of a [], {} or optional.none() in it: wrap it in dyn()")
	}
	locals := map[string]int{}
	maps.Copy(locals, outer)
	if locals[loop.AccuVar()] = start.parts; binds {
		return s.bound(loop.Result(), locals)
	}
	locals[loop.IterVar()], locals[loop.IterVar2()] = over.parts-1, over.parts-1
	s.bound(loop.LoopCondition(), locals)
	return s.bound(loop.LoopStep(), locals)
}

func (s *screen) boundOperation(node ast.Expr, locals map[string]int) typeBound {
	parts, function := operands(node), functionOf(node)
	// The other operand gives an empty literal its type.
	infers := (function == operators.Conditional || function == operators.Add || function == "orValue") &&
		slices.ContainsFunc(parts[max(0, len(parts)-2):], func(part ast.Expr) bool { return !isEmptyLiteral(part) })
	result, largeKey, opens := typeBound{parts: 1}, false, make([]bool, len(parts))
	for i, part := range parts {
		each := s.bound(part, locals)
		result = typeBound{max(result.parts, each.parts), result.open || each.open && (!infers || !isEmptyLiteral(part))}
		largeKey, opens[i] = largeKey || i%2 == 0 && each.parts > 1, each.open
	}
	if function == operators.Conditional && functionOf(parts[1]) == "optional.of" && functionOf(parts[2]) == "optional.none" {
		// As in optMap, the first branch gives the second its type.
		result.open = opens[1]
	}
	if takesPattern(function) {
		s.checkPatterns(parts)
	}
	switch {
	case node.Kind() == ast.MapKind && largeKey, function == "cel.@mapInsert":
		result.parts = 2*result.parts + 1
	case node.Kind() == ast.ListKind, node.Kind() == ast.MapKind:
		result = typeBound{result.parts + 1, result.open || len(parts) == 0}
	case function == "type", strings.HasPrefix(function, "optional."):
		result = typeBound{result.parts + 1, result.open || function == "optional.none"}
	case node.Kind() != ast.SelectKind && !s.base.generic.Has(function):
		result = typeBound{parts: 1}
	}
	return result
}

// functionOf is empty unless the node is a call. The parser takes optional.of for a method of a variable.
func functionOf(node ast.Expr) string {
	call := node.AsCall()
	if name := call.FunctionName(); call.IsMemberFunction() && slices.Contains([]string{"of", "ofNonZeroValue", "none"}, name) {
		return "optional." + name
	}
	return call.FunctionName()
}

// checkPatterns prices the text as well as the pattern, since the checker compiles the first argument of matches(a, b).
func (s *screen) checkPatterns(args []ast.Expr) {
	for i, arg := range args {
		source, isText := arg.AsLiteral().(types.String)
		if !isText {
			continue
		}
		cost, _, err := patternCost(string(source), maxPatternCost-s.patternCost)
		if s.patternCost += cost; s.patternCost > maxPatternCost {
			s.refuse("the regular expressions cost more than the limit of %d to compile: use fewer or smaller repeats and Unicode classes", maxPatternCost)
		} else if i == 1 {
			s.err = cmp.Or(s.err, err)
		}
	}
}
