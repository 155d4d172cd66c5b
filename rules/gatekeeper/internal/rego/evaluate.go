package rego

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

// Constraint is a program with one Constraint's parameters. It is immutable.
type Constraint struct {
	program    *Program
	name       string
	parameters *ast.Term
	inventory  *Inventory
}

// Bind takes the Constraint's name, and its parameters, which may be absent.
func (p *Program) Bind(name string, parameters jsondoc.Value, inventory *Inventory) *Constraint {
	c := &Constraint{program: p, name: name, parameters: ast.ObjectTerm(), inventory: inventory}
	if parameters.IsSet() {
		c.parameters = converter(nil).convert(parameters, wholeValue)
	}
	return c
}

var (
	reviewTerm, parametersTerm = ast.StringTerm("review"), ast.StringTerm("parameters")
	msgTerm, detailsTerm       = ast.StringTerm("msg"), ast.StringTerm("details")

	errMessageType = errors.New("the template gave a violation whose msg is not a string")
)

// Evaluate returns a finding for each violation, with only its message set, or a failed one for an error in the
// program. The namespace is the review's namespaceObject, or nil.
func (c *Constraint) Evaluate(ctx context.Context, request *rules.Request, namespace *rules.Object) ([]rules.Finding, error) {
	review, err := c.program.reviewOf(request, namespace)
	if err != nil {
		return nil, err
	}
	run := &evaluation{ctx: ctx, constraint: c, request: request}
	run.store = store{Inventory: c.inventory, request: request}
	err = topdown.NewQuery(c.program.query).WithCompiler(c.program.compiler).WithStore(&run.store).
		WithInput(ast.ObjectTerm(ast.Item(reviewTerm, review), ast.Item(parametersTerm, c.parameters))).
		WithTime(request.Now).WithSeed(run).WithCancel(run).WithMetrics(metrics.NoOp()).Iter(ctx, run.collect)
	switch {
	case run.store.err != nil || ctx.Err() != nil:
		return nil, cmp.Or(run.store.err, ctx.Err())
	case errors.Is(err, errMessageType):
		return nil, err
	case err != nil:
		// The lines after the first quote values, which may be a Secret's.
		summary, _, _ := strings.Cut(err.Error(), "\n")
		return []rules.Finding{{Message: strings.TrimSuffix(summary, ":"), Failed: true}}, nil
	default:
		return run.findings, nil
	}
}

// evaluation is one run of a Constraint.
type evaluation struct {
	ctx        context.Context
	constraint *Constraint
	request    *rules.Request
	store      store
	random     *rand.ChaCha8
	// reported has the message and the details of each finding.
	reported ast.Set
	findings []rules.Finding
}

func (e *evaluation) collect(bindings topdown.QueryResult) error {
	result := bindings[violation.Value.(ast.Var)]
	if _, isObject := result.Value.(ast.Object); !isObject || result.Get(msgTerm) == nil {
		return nil
	}
	message, isString := result.Get(msgTerm).Value.(ast.String)
	if !isString {
		return errMessageType
	}
	if e.reported == nil {
		e.reported = ast.NewSet()
	}
	if shown := ast.ArrayTerm(result.Get(msgTerm), cmp.Or(result.Get(detailsTerm), ast.ObjectTerm())); !e.reported.Contains(shown) {
		e.reported.Add(shown)
		e.findings = append(e.findings, rules.Finding{Message: string(message)})
	}
	return nil
}

// Read is the source of rand.intn and uuid.rfc4122. It gives the same for the same request and Constraint.
func (e *evaluation) Read(into []byte) (int, error) {
	if e.random == nil {
		e.random = rand.NewChaCha8(sha256.Sum256([]byte(e.request.UID + "\x00" + e.constraint.name)))
	}
	return e.random.Read(into)
}

// Cancelled is asked at each step, so no goroutine need watch the context.
func (e *evaluation) Cancelled() bool { return e.ctx.Err() != nil } //nolint:misspell // The name is OPA's.

func (*evaluation) Cancel() {}
