package fastcel

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Constant declares an input that is known now. What is computed from it alone is computed now.
func (s *Scope) Constant(name string, document *jsondoc.Document) {
	key := fmt.Sprintf("document %x", sha256.Sum256([]byte(document.Text())))
	s.inputs[name] = s.compiler.intern(key, constantNode(JSON(document.Root())), nil)
}

// PerRequest declares inputs that the Request supplies, on first use.
func (s *Scope) PerRequest(names ...string) {
	for _, name := range names {
		n := &node{needs: requestLevel.bit(), compute: func(r *Run) Value { return r.request.Input(name) }}
		s.inputs[name] = s.compiler.intern("request "+name, n, nil)
		s.compiler.use(s.inputs[name], true)
	}
}

// Input is a name whose value may differ from one run to the next.
type Input struct{ node *node }

// PerRun declares an input that each run sets. Reading it when it is not set gives up.
func (s *Scope) PerRun(name string) Input {
	n := s.compiler.intern("run "+name, &node{needs: runLevel.bit(), compute: (*Run).giveUp}, nil)
	s.compiler.use(n, true)
	s.inputs[name] = n
	return Input{n}
}

// Set gives an input its value. It must come before any expression since Start or ResetInputs.
func (r *Run) Set(input Input, v Value) { r.store(input.node, v, 0) }

// local is a loop variable in sight.
type local struct {
	name string
	node *node
}

func (t *translation) local(name string) *node {
	for _, candidate := range slices.Backward(t.locals) {
		if candidate.name == name {
			return candidate.node
		}
	}
	return nil
}

// declare brings a loop variable into sight, at the next level.
func (t *translation) declare(name string) level {
	t.level++
	n := &node{access: bound, needs: t.level.bit()}
	t.locals = append(t.locals, local{name, t.add(fmt.Sprint("local ", t.level), n)})
	return t.level
}

// undeclare undoes declare, back to the given level.
func (t *translation) undeclare(outer level) {
	t.locals = t.locals[:len(t.locals)-int(t.level-outer)]
	t.level = outer
}

func (t *translation) identifier(e ast.Expr) *node {
	t.fixedCost += readCost
	name := e.AsIdent()
	if t.checked.GetType(e.ID()).Kind() == types.TypeKind {
		if named, found := t.provider.FindIdent(name); found {
			return t.compiler.intern("type "+name, constantNode(Of(named)), nil)
		}
		return t.unsupported()
	}
	if n := t.local(name); n != nil {
		return n
	}
	if n := t.inputs[name]; n != nil {
		return n
	}
	return t.unsupported()
}
