package celenv

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/internal/patch"
)

// Dialect is whose meaning a mutation has.
type Dialect bool

const (
	// AsKubernetes accepts and refuses exactly what an API server does.
	AsKubernetes Dialect = false
	// AsRule may also set atomic fields. Its result is held to a custom resource's types too.
	AsRule Dialect = true
)

// Mutator applies the results of one policy's mutations.
type Mutator struct {
	schemas *Schemas
	dialect Dialect
	options patch.Options
}

// NewMutator returns a mutator that leaves all to Kubernetes' patchers if the options turn the compiled evaluator off.
func NewMutator(schemas *Schemas, options rules.CELOptions, dialect Dialect) *Mutator {
	m := &Mutator{schemas, dialect, patch.Options{Lenient: dialect == AsRule, ReferenceOnly: options.ReferenceOnly}}
	if options.Evaluated != nil {
		m.options.HandedOver = func() { options.Evaluated(true) }
	}
	return m
}

// EvalMutation runs a mutation's expression.
func (s *Scope) EvalMutation(mutation Mutation) (fastcel.Value, error) {
	outcome, err := s.Eval(mutation.Expression)
	if err != nil {
		return fastcel.Value{}, err
	}
	if outcome.Err != nil {
		return fastcel.Value{}, outcome.Err
	}
	return fastcel.Of(outcome.Value), nil
}

// Edit is one mutation's work on a request's object.
type Edit struct {
	// Workload, when set, makes its pod template the object that results are written for.
	Workload *workload.Kind

	*Mutator
	mutation Mutation
	input    *Input
	before   *jsondoc.Document
	draft    *jsondoc.Draft
	// definition is set for a custom resource that the files define, or whose schema has been needed.
	definition *definition
}

// Edit starts on the input's object, which must not be nil.
func (m *Mutator) Edit(mutation Mutation, input *Input) *Edit {
	before := (*jsondoc.Document)(input.Request.Object)
	return &Edit{
		Mutator: m, mutation: mutation, input: input, before: before, draft: jsondoc.NewDraft(before.Root()),
		definition: m.schemas.inFiles[input.Request.Target.Kind],
	}
}

// Apply applies a result to the object, or else to the item at a path in it. No item may be patched twice.
// An error is a *StatusError if an API server would refuse whatever the failure policy.
func (e *Edit) Apply(ctx context.Context, result fastcel.Value, item fieldpath.Path) error {
	return e.input.patchFailure(e.mutation.Expression, e.apply(ctx, result, item))
}

func (e *Edit) apply(ctx context.Context, result fastcel.Value, item fieldpath.Path) error {
	target := patch.Target{Draft: e.draft, IsItem: len(item) > 0, Size: e.before.Size()}
	if e.Workload != nil {
		if target.Draft = e.draft.Get(e.Workload.Template...); target.Draft.Kind() != jsondoc.Object {
			return errors.New("the pod template is no object")
		}
	}
	inList := make([]bool, len(item))
	for i, step := range item {
		if inList[i] = target.Draft.Kind() == jsondoc.Array; inList[i] {
			index, _ := strconv.Atoi(step) // The path leads to a value.
			target.Draft = target.Draft.Item(index)
		} else {
			target.Draft = target.Draft.Member(step)
		}
	}
	if e.input.Meter != nil {
		return e.applyMetered(ctx, result, target, item, inList)
	}
	return e.applyPatch(ctx, patch.New(result, target, e.options), item, inList)
}

// applyPatch is told for each step of the item's path whether it is into a list.
func (e *Edit) applyPatch(ctx context.Context, p *patch.Patch, item fieldpath.Path, inList []bool) error {
	if e.mutation.Type == registrationv1.PatchTypeJSONPatch {
		return p.Apply(ctx)
	}
	merges, err := e.mergeType(p.OnlyMetadata() && len(item) == 0 || len(item) > 0 && item[0] == "metadata")
	if err != nil {
		return err
	}
	for i, step := range item {
		if inList[i] {
			merges = merges.Item()
		} else {
			merges = merges.Member(step)
		}
	}
	return p.Merge(ctx, merges)
}

func (e *Edit) mergeType(onlyMetadata bool) (_ patch.Type, err error) {
	kind := e.input.Request.Target.Kind
	if e.Workload != nil {
		return patch.Template(), nil
	}
	if e.definition == nil {
		if builtIn, found := patch.BuiltIn(kind); found {
			return builtIn, nil
		}
		if onlyMetadata {
			return patch.Metadata(), nil
		}
		if e.definition, err = e.schemas.definitionOf(e.input.Request); err != nil {
			return patch.Type{}, err
		}
	}
	merges, err := e.definition.merges()
	if err != nil {
		return merges, fmt.Errorf("the schema of %s %s: %w", kind.GroupVersion(), kind.Kind, err)
	}
	return merges, nil
}

// Patched is Finish with no checks and no defaults, as within a webhook.
func (e *Edit) Patched() (*rules.Object, error) {
	after, err := e.before.With(e.draft)
	return (*rules.Object)(after), e.input.patchFailure(e.mutation.Expression, err)
}

// Finish does to the patched object what an API server does before the next mutation sees it.
// It returns the same pointer if nothing changed. Its errors are like Apply's.
func (e *Edit) Finish(ctx context.Context) (*rules.Object, error) {
	after, err := e.finish(ctx)
	if err != nil {
		return nil, e.input.patchFailure(e.mutation.Expression, err)
	}
	if after.Root().Equal(e.before.Root()) {
		after = e.before
	}
	return (*rules.Object)(after), nil
}

func (e *Edit) finish(ctx context.Context) (*jsondoc.Document, error) {
	after, err := e.before.With(e.draft)
	if err != nil || after == e.before {
		return after, err
	}
	kind, edit, defaulted := e.input.Request.Target.Kind, defaults.Edit{Before: e.before.Root(), After: after.Root()}, jsondoc.NewDraft(after.Root())
	var mistake *defaults.Error
	switch {
	case e.Workload != nil && e.Workload.IsCustom():
		// Its template may have fields that a Pod lacks, and has none of a Pod's defaults.
		mistake = defaults.Edit{Before: e.Workload.Pod(edit.Before), After: e.Workload.Pod(edit.After)}.CheckTemplate()
	case e.definition == nil && defaults.IsBuiltIn(kind):
		if mistake = edit.CheckTypes(kind); mistake == nil {
			mistake = edit.CheckFields(kind)
		}
		if mistake == nil {
			edit.SetDefaults(kind, defaulted)
		}
	default:
		if mistake, err = e.finishCustom(edit, defaulted); err != nil {
			return nil, err
		}
	}
	if mistake != nil {
		return nil, e.refusal(ctx, after, mistake)
	}
	return after.With(defaulted)
}

// finishCustom leaves the types in a Kubernetes policy's result to the API server's validation, as that does.
func (e *Edit) finishCustom(edit defaults.Edit, defaulted *jsondoc.Draft) (mistake *defaults.Error, _ error) {
	if mistake = edit.CheckKind(); mistake == nil && e.dialect == AsRule {
		mistake = edit.CheckTypes(e.input.Request.Target.Kind)
	}
	if mistake != nil || e.definition == nil {
		return mistake, nil
	}
	crd, err := e.definition.defaults()
	if err != nil {
		return nil, err
	}
	if e.dialect == AsRule {
		mistake = crd.CheckTypes(edit)
	}
	crd.SetDefaultsAfter(edit, defaulted)
	return mistake, nil
}

var strictDecoder = json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme.Scheme, scheme.Scheme, json.SerializerOptions{Strict: true})

// refusal words a mistake in the result. After a JSONPatch, an API server has its decoder's words, and no failure policy applies.
func (e *Edit) refusal(ctx context.Context, after *jsondoc.Document, mistake *defaults.Error) error {
	kind := e.input.Request.Target.Kind
	refusal := fmt.Errorf("the mutation gives no valid %s: %w", kind.Kind, mistake)
	if e.dialect == AsRule || e.mutation.Type != registrationv1.PatchTypeJSONPatch {
		return refusal
	}
	if after.Size() <= patch.MaxReferenceBytes && scheme.Scheme.Recognizes(kind) && !mistake.IsCostly() {
		if err := patch.WithRoom(ctx, after.Size(), func() error {
			_, _, err := strictDecoder.Decode([]byte(after.Text()), nil, nil)
			return err
		}); err != nil {
			refusal = err
		}
	}
	return apierrors.NewInternalError(refusal)
}
