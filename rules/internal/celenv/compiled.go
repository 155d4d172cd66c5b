package celenv

import (
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

// Evaluator is the compiled evaluator of expressions that share their work on a request.
// A nil one leaves everything to the reference, which is Kubernetes' own evaluator.
type Evaluator struct {
	*fastcel.Machine
	evaluated func(handedOver bool)
}

// Run calls compiled, and hands over to reference unless that is sure of its result.
func (e *Evaluator) Run(compiled func() (sure bool), reference func()) {
	sure := e != nil && compiled()
	if e != nil && e.evaluated != nil {
		e.evaluated(!sure)
	}
	if !sure {
		reference()
	}
}

// Evaluator returns an evaluator and a source of scopes, one for each policy, that compile for it.
// They know object, oldObject and request. Both results are nil if the options turn it off, or set a cost limit.
func (e *Environment) Evaluator(options rules.CELOptions) (evaluator *Evaluator, newScope func() *fastcel.Scope) {
	if options.ReferenceOnly || e.limited != nil {
		return nil, nil
	}
	compiler := fastcel.NewCompiler()
	return &Evaluator{compiler.Machine(), options.Evaluated}, func() *fastcel.Scope {
		scope := compiler.NewScope(e.Env(), e.base.added...)
		scope.PerRequest(plugincel.ObjectVarName, plugincel.OldObjectVarName, plugincel.RequestVarName)
		return scope
	}
}

// RequestInputs gives the compiled evaluator object, oldObject and request.
type RequestInputs struct {
	Request *rules.Request
	// InCondition is as for RequestView.
	InCondition bool
}

// Bytes is the size of the request's objects.
func (i *RequestInputs) Bytes() int {
	return (*jsondoc.Document)(i.Request.Object).Size() + (*jsondoc.Document)(i.Request.OldObject).Size()
}

// Input returns the value of one of the three names.
func (i *RequestInputs) Input(name string) fastcel.Value {
	switch name {
	case plugincel.ObjectVarName:
		return CompiledValue(i.Request.Object)
	case plugincel.OldObjectVarName:
		return CompiledValue(i.Request.OldObject)
	}
	view, err := RequestView(i.Request, i.InCondition)
	if err != nil {
		return fastcel.Value{}
	}
	return CompiledValue(view)
}

// CompiledValue is Value for the compiled evaluator, which reads JSON in place.
func CompiledValue(object *rules.Object) fastcel.Value {
	return fastcel.JSON((*jsondoc.Document)(object).Root())
}
