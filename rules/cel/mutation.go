package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/internal/podspec"
)

const noPodReason = "the object has no pod template"

type mutationSpec struct {
	registrationv1.Mutation `json:",inline"`

	// ForEach makes the patch start at the item.
	ForEach paths `json:"forEach"`
}

type mutation struct {
	celenv.Mutation
	forEach []fieldpath.Path
}

func (b *builder) compileMutation(spec mutationSpec, path *field.Path) {
	m := &mutation{forEach: b.compileForEach(spec.ForEach, path.Child("forEach"))}
	declarations := b.declarations()
	if len(spec.ForEach) > 0 {
		items := b.declareItems(m.forEach, declarations, path)
		b.typedNames = append(b.typedNames, cellint.TypedName{Name: cellint.Patched, From: b.fieldRef(items...), Within: path})
	} else if b.onPodSpec {
		b.typedNames = append(b.typedNames, cellint.TypedName{Name: cellint.Patched, From: b.fieldRef(), Within: path})
	}
	for i, collection := range m.forEach {
		if slices.ContainsFunc(m.forEach[:i], collection.Overlaps) {
			b.addErrors(strictjson.Mistake(path.Child("forEach"), "two of the paths can lead to the same value: give each a mutation of its own"))
			break
		}
	}
	m.Mutation = b.Mutation(spec.Mutation, path, declarations)
	b.mutations = append(b.mutations, m)
}

// declareItems adds item and key to the declarations of the expressions below a path, and returns the items' paths.
func (b *builder) declareItems(collections []fieldpath.Path, declarations celenv.Declarations, path *field.Path) []fieldpath.Path {
	items := joinPaths(collections, fieldpath.Path{fieldpath.Wildcard})
	declarations.Extra[itemName], declarations.Extra[keyName] = celgo.DynType, celgo.DynType
	b.typedNames = append(b.typedNames, cellint.TypedName{Name: itemName, From: b.fieldRef(items...), Within: path})
	b.paths = append(b.paths, settingsPath{b.fieldRef(items...), path.Child("forEach")})
	return items
}

// mutate applies the mutations in order. Each sees the last one's output, and computes the variables anew.
func (c *compiledProgram) mutate(ctx context.Context, request *rules.Request) (*rules.Object, rules.Result, error) {
	if why := c.whyNotMutable(request); why != "" {
		return request.Object, rules.Result{Skipped: why}, nil
	}
	meter, seen := celenv.NewMeter(ctx, c.costLimit), request.Object
	for _, m := range c.mutations {
		if request.Object != seen {
			seen = request.Object
			if err := meter.SpendToConvert((*jsondoc.Document)(seen).Root()); err != nil {
				return nil, rules.Result{}, err
			}
		}
		var mutated *rules.Object
		var err error
		c.evaluator.Run(func() bool {
			mutated, err = c.mutateCompiled(ctx, request, m)
			return !errors.Is(err, errHandedOver)
		}, func() { mutated, err = c.mutateByReference(ctx, request, m, meter) })
		if err != nil {
			return nil, rules.Result{}, err
		}
		if mutated != request.Object {
			request = request.WithObject(mutated)
		}
	}
	return request.Object, rules.Result{}, nil
}

func (p *program) mutateByReference(ctx context.Context, request *rules.Request, m *mutation, meter *celenv.Meter) (mutated *rules.Object, err error) {
	accessErr := celenv.WithAccess(request, func(access *celenv.Access) {
		var e *evaluation
		if e, err = p.start(ctx, request, access, meter); err == nil {
			mutated, err = e.apply(ctx, m, func() (fastcel.Value, error) { return e.scope.EvalMutation(m.Mutation) })
		}
	})
	return mutated, cmp.Or(accessErr, err)
}

// apply evaluates every item on the object as the mutation found it.
func (e *evaluation) apply(ctx context.Context, m *mutation, evaluate func() (fastcel.Value, error)) (mutated *rules.Object, err error) {
	if err := e.payForItems(m.forEach); err != nil {
		return nil, err
	}
	edit := e.mutator.Edit(m.Mutation, &e.input)
	if e.onPodSpec && !e.workload.Is(workload.Pod) {
		edit.Workload = &e.workload
	}
	for e.item, err = range itemsOf(e.pod, m.forEach) {
		var result fastcel.Value
		if err = cmp.Or(err, ctx.Err()); err == nil {
			result, err = evaluate()
		}
		if err == nil {
			err = edit.Apply(ctx, result, e.item.path())
		}
		if err != nil {
			return nil, e.mutationFailure(m, err)
		}
	}
	e.item = item{}
	if mutated, err = edit.Finish(ctx); err != nil {
		return nil, e.mutationFailure(m, err)
	}
	return mutated, nil
}

func (e *evaluation) mutationFailure(m *mutation, err error) error {
	if errors.Is(err, errHandedOver) {
		return err
	}
	text := e.explainFailure(m.Expression, err)
	if at := e.item.field(""); at != "" {
		return fmt.Errorf("%s: %s", e.workload.Field(at), text)
	}
	return errors.New(text)
}

func (p *program) whyNotMutable(request *rules.Request) string {
	kind, _ := p.kinds.ByResource(request.Target.Resource.GroupResource())
	object, old := request.Object, request.OldObject
	switch pod, err := podspec.Pod(kind, object); {
	case object == nil:
		return "there is no object to change"
	case !p.onPodSpec || err != nil:
		return ""
	case !pod.IsSet():
		return noPodReason
	case kind.Is(workload.ReplicaSet) && hasController(object):
		// A Deployment that finds no ReplicaSet with its own template makes another, without end.
		return "the template of a ReplicaSet must stay the same as its controller's"
	case request.Operation != admissionv1.Update || !kind.SameTemplate((*jsondoc.Document)(object).Root(), (*jsondoc.Document)(old).Root()):
		return ""
	case !kind.Is(workload.Pod):
		return "the update leaves the template alone, and changing it would restart the pods"
	case object.SameAt(old, "metadata", "labels") && object.SameAt(old, "metadata", "annotations"):
		return "the update leaves the pod's spec, labels and annotations alone"
	default:
		return ""
	}
}

func hasController(object *rules.Object) bool {
	for _, owner := range (*jsondoc.Document)(object).Root().Get("metadata", "ownerReferences").Children() {
		if owner.Member("controller").Bool() {
			return true
		}
	}
	return false
}
