package fastcel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apiserver/pkg/cel/mutation"
)

// object is what an initializer such as Object.spec{...} or JSONPatch{...} built. It is never changed.
// It can be put in lists, optionals and other objects. Any other use gives up, since the reference
// compares such values by their representation in Go.
type object struct {
	*objectType
	// values go with the type's fields. That of an optional field that was left out is the zero Value.
	values []Value
}

type objectType struct {
	name     string
	fields   []string
	provider types.Provider
}

// holding is an optional that holds an *object or a *list.
type holding struct{ Value }

func (t *translation) initializer(e ast.StructExpr) *node {
	t.fixedCost += common.StructCreateBaseCost
	of := &objectType{name: e.TypeName(), provider: t.provider}
	var values []*node
	var optional []bool
	for _, untyped := range e.Fields() {
		entry := untyped.AsStructField()
		if slices.Contains(of.fields, entry.Name()) || of.isOperation() && !slices.Contains(operationFields, entry.Name()) {
			return t.unsupported()
		}
		of.fields, values, optional = append(of.fields, entry.Name()), append(values, t.compile(entry.Value())), append(optional, entry.IsOptional())
	}
	if root, _, _ := strings.Cut(of.name, "."); root != mutation.ObjectTypeName && !of.isOperation() {
		return t.unsupported()
	}
	return t.add(fmt.Sprintf("initializer %s %q %v", of.name, of.fields, optional), &node{compute: func(r *Run) Value {
		built := &object{of, make([]Value, len(values))}
		for i, value := range values {
			v, state := value.entry(r, optional[i])
			if _, isText := v.text(); state == yes && !isText && of.isOperation() && of.fields[i] != operationValue {
				return r.giveUp()
			} else if state == neither {
				return Value{}
			}
			built.values[i] = v
		}
		return Value{boxed: built}
	}}, values...)
}

const operationValue = "value"

var operationFields = []string{"op", "path", "from", operationValue}

func (t *objectType) isOperation() bool { return t.name == mutation.JSONPatchTypeName }

func (r *Run) exportObject(built *object) ref.Val {
	if !r.exportsObjects {
		r.giveUp()
		return types.NoSuchOverloadErr()
	}
	fields := map[string]ref.Val{}
	for i, value := range built.values {
		if !value.failed() && r.tryCharge(1) {
			fields[built.fields[i]] = r.export(value)
		}
	}
	return built.provider.NewValue(built.name, fields)
}

// Export returns a result as the reference holds it, unless copying it would pass the limit on cost.
func (v Value) Export() (exported ref.Val, ok bool) {
	r := &Run{exportsObjects: true}
	exported = r.export(v)
	return exported, !r.exhausted()
}
