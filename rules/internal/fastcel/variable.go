package fastcel

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
)

// variable is one of a policy's variables. The reference evaluates and charges it once, however
// often it is read. So reading it is free here, and Run.withinLimits adds its cost afterwards.
type variable struct {
	*Expression
	reader *node
}

// Define declares variables.NAME for the expressions that are compiled later. Names must differ.
func (s *Scope) Define(name string, checked *cel.Ast) {
	v := &variable{Expression: s.translate(checked)}
	v.reader = v.root
	if v.root.access != constant {
		v.reader = s.compiler.reader(v.root)
	}
	// The reference takes a double underscore for an escape.
	if !strings.Contains(name, "__") {
		s.variables[name] = v
	}
}

// reader returns a shared node that costs nothing, so that no memo includes the cost of a variable.
func (c *Compiler) reader(definition *node) *node {
	c.use(definition, true)
	n := c.intern(fmt.Sprint("variable ", definition.id), &node{compute: func(r *Run) Value {
		before := r.cost
		v := definition.eval(r)
		if !r.exhausted() {
			r.cost = before
		}
		return v
	}}, []*node{definition})
	c.use(n, true)
	return n
}

// cost is that of evaluating the variable, if anything has had to.
func (v *variable) cost(r *Run) uint64 {
	if v.root.access == constant {
		return v.fixedCost
	}
	if m := r.cached(v.root); m != nil {
		return v.fixedCost + m.cost
	}
	return 0
}

func (t *translation) selectsVariable(e ast.SelectExpr) bool {
	const name = "variables"
	return e.Operand().Kind() == ast.IdentKind && e.Operand().AsIdent() == name && t.local(name) == nil
}

func (t *translation) variable(e ast.SelectExpr) *node {
	v, defined := t.variables[e.FieldName()]
	if !defined {
		return t.unsupported()
	}
	t.reads(v)
	t.reads(v.variables...)
	if !e.IsTestOnly() {
		return v.reader
	}
	return t.add("defined", &node{decide: func(r *Run) truth {
		if v.reader.eval(r).failed() {
			return neither
		}
		return yes
	}}, v.reader)
}
