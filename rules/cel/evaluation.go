package cel

import (
	"context"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/podspec"
)

// evaluation is one run of a program on one request. All its expressions share a cost budget.
type evaluation struct {
	*program
	celenv.RequestInputs
	// workload is set when the program applies to the pod spec.
	workload workload.Kind
	// pod is the whole object unless it does.
	pod   jsondoc.Value
	input celenv.Input
	scope *celenv.Scope
	// evaluate is the scope's, or else the compiled evaluator's.
	evaluate func(*celenv.Expression) (celenv.Outcome, error)
	// values has the names that are worked out once, on first use.
	values map[string]ref.Val
	item   item
}

func (p *program) start(ctx context.Context, request *rules.Request, access *celenv.Access, meter *celenv.Meter) (e *evaluation, err error) {
	e = &evaluation{program: p, RequestInputs: celenv.RequestInputs{Request: request}, values: map[string]ref.Val{}}
	e.input = celenv.Input{Request: request, Variables: p.variables, Access: access, Extra: e.resolve, Meter: meter}
	if p.uses.Namespace {
		if e.input.Namespace, err = celenv.NamespaceView(request); err != nil {
			return nil, err
		}
	}
	if e.pod = (*jsondoc.Document)(request.Object).Root(); p.onPodSpec {
		e.workload, _ = p.kinds.ByResource(request.Target.Resource.GroupResource())
		if e.pod, err = podspec.Pod(e.workload, request.Object); err != nil {
			return nil, err
		}
	}
	e.scope = e.input.Scope(ctx, celenv.Budget)
	e.evaluate = e.scope.Eval
	return e, nil
}

func (e *evaluation) resolve(name string) (ref.Val, bool) {
	switch name {
	case itemName:
		// A loop may ask on every turn, and Kubernetes does not count converting as cost.
		if e.item.converted == nil {
			e.item.converted = e.convert(e.item.value)
		}
		return e.item.converted, true
	case keyName:
		return e.item.key, true
	}
	if e.values[name] == nil {
		e.values[name] = e.compute(name)
	}
	return e.values[name], e.values[name] != nil
}

func (e *evaluation) compute(name string) ref.Val {
	switch name {
	case nowName:
		return types.Timestamp{Time: e.Request.Now.UTC()}
	case podSpecName:
		return e.convert(e.pod.Member("spec"))
	case podMetadataName:
		if metadata := e.pod.Member("metadata"); metadata.IsSet() {
			return e.convert(metadata)
		}
		return types.NewStringInterfaceMap(types.DefaultTypeAdapter, map[string]any{})
	}
	for _, lookup := range e.lookups {
		if lookup.name == strings.TrimPrefix(name, lookupPrefix) {
			value, err := lookup.run(e)
			if err != nil {
				return types.NewErr("lookup %q failed: %v", lookup.name, err)
			}
			return value
		}
	}
	return nil
}

func (e *evaluation) convert(part jsondoc.Value) ref.Val {
	if err := e.input.Meter.SpendToConvert(part); err != nil {
		return types.WrapErr(err)
	}
	return celenv.Part(part)
}

// eval joins an expression's own failure and the end of the budget, for callers that treat them alike.
func (e *evaluation) eval(expression *celenv.Expression) (ref.Val, error) {
	outcome, err := e.evaluate(expression)
	if err != nil {
		return nil, err
	}
	return outcome.Value, outcome.Err
}
