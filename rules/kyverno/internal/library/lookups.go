package library

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/unsupported"
)

// Lookups are the calls of resource's methods in one policy or exception.
type Lookups struct {
	// Namespace is that of a Namespaced policy, whose calls name none.
	Namespace string
	// Large lets a list be as long as a fact can be.
	Large bool
	// Reads declares the calls.
	Reads []rules.Read

	kinds map[schema.GroupVersionResource]schema.GroupVersionKind
}

// KindFinder gives the kind that a resource serves.
type KindFinder func(schema.GroupVersionResource) (_ schema.GroupVersionKind, found bool)

// ResourceType is the type of resource.
func (l *Lookups) ResourceType() *cel.Type {
	if l.Namespace != "" {
		return namespacedType
	}
	return clusterType
}

// ReadsSecrets reports whether an error might quote one.
func (l *Lookups) ReadsSecrets() bool {
	return slices.ContainsFunc(l.Reads, func(read rules.Read) bool { return read.Kind.GroupKind() == schema.GroupKind{Kind: "Secret"} })
}

// Declare adds the calls in a compiler's expressions, and refuses those that cannot be declared.
func (l *Lookups) Declare(expressions []celenv.Located, findKind KindFinder) (errs field.ErrorList) {
	d := declarer{Lookups: l, findKind: findKind, variables: map[string]ast.Expr{}}
	for _, expression := range expressions {
		root := expression.AST.NativeRep().Expr()
		ast.PostOrderVisit(root, ast.NewExprVisitor(func(node ast.Expr) {
			if why := d.declare(node.AsCall()); why != "" {
				errs = append(errs, strictjson.Mistake(expression.Path, why))
			}
		}))
		if expression.Name != "" {
			d.variables[expression.Name] = d.resolve(root)
		}
	}
	return errs
}

type declarer struct {
	*Lookups
	findKind  KindFinder
	variables map[string]ast.Expr
}

func resourceOf(apiVersion, plural string) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion().WithResource(plural)
}

func isMethod(call ast.CallExpr, method string) bool {
	return call.IsMemberFunction() && slices.Contains(spellings(method), call.FunctionName())
}

// resolve looks through variables, and through conversions that change no string.
func (d *declarer) resolve(node ast.Expr) ast.Expr {
	if operand, name, named := celenv.Selection(node); named && operand.AsIdent() == plugincel.VariableVarName && d.variables[name] != nil {
		return d.variables[name]
	}
	if call := node.AsCall(); call.FunctionName() == overloads.TypeConvertDyn || call.FunctionName() == overloads.TypeConvertString {
		return d.resolve(call.Args()[0])
	}
	return node
}

// constant is empty unless the argument is always the same string.
func (d *declarer) constant(args []ast.Expr, i int) string {
	if i >= len(args) {
		return ""
	}
	text, _ := d.resolve(args[i]).AsLiteral().(types.String)
	return string(text)
}

func (d *declarer) declare(call ast.CallExpr) (whyNot string) {
	subject, args := "resource."+call.FunctionName(), call.Args()
	if isMethod(call, post) {
		if resourceOf(d.constant(args, 0), d.constant(args, 1)) != accessReviews {
			return unsupported.Generating.Message(subject + " of anything but " + accessReviews.Resource)
		}
		d.Add(rules.Read{Access: true})
	}
	if !isMethod(call, get) && !isMethod(call, list) {
		return ""
	}
	read := rules.Read{Namespace: d.Namespace}
	if read.Kind, args, whyNot = d.kindOf(subject, args); whyNot != "" {
		return whyNot
	}
	if d.Namespace == "" && len(args) > 0 {
		read.Namespace, args = d.constant(args, 0), args[1:]
	}
	if read.Large = d.Large; isMethod(call, get) {
		read.Name, read.Large = d.constant(args, 0), false
	}
	d.Add(read)
	return ""
}

// kindOf takes the resource off the arguments.
func (d *declarer) kindOf(subject string, args []ast.Expr) (kind schema.GroupVersionKind, rest []ast.Expr, whyNot string) {
	named := d.resolve(args[0]).AsCall()
	byKind, pair := isMethod(named, toGVR), args
	if byKind {
		pair = named.Args()
	}
	apiVersion, name := d.constant(pair, 0), d.constant(pair, 1)
	if apiVersion == "" || name == "" {
		return kind, nil, unsupported.ComputedResource.Message(subject + " of a resource that is computed")
	}
	if byKind {
		kind = schema.FromAPIVersionAndKind(apiVersion, name)
		if err := kinds.Misspelt(kind); err != nil {
			return kind, nil, err.Error()
		}
		return kind, args[1:], ""
	}
	resource := resourceOf(apiVersion, name)
	kind, found := d.findKind(resource)
	if !found {
		return kind, nil, unsupported.UnknownResource.Message(fmt.Sprintf("%s of %q in %q", subject, name, apiVersion))
	}
	if d.kinds == nil {
		d.kinds = map[schema.GroupVersionResource]schema.GroupVersionKind{}
	}
	d.kinds[resource] = kind
	return kind, args[2:], ""
}

// Add declares each read once.
func (l *Lookups) Add(reads ...rules.Read) {
	for _, read := range reads {
		if !slices.ContainsFunc(l.Reads, func(known rules.Read) bool { return reflect.DeepEqual(known, read) }) {
			l.Reads = append(l.Reads, read)
		}
	}
}
