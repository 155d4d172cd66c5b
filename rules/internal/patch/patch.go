package patch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	kubernetes "k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

// Options say what a policy language allows, and which patcher runs.
type Options struct {
	// Lenient lets an apply configuration set atomic values, and nest lists and maps.
	Lenient bool
	// ReferenceOnly leaves every patch to Kubernetes' patchers.
	ReferenceOnly bool
	// HandedOver, when set, is told of each patch that is left to them although this package was tried.
	HandedOver func()
}

// Target is what one result is applied to. Its draft must not have been edited.
type Target struct {
	Draft *jsondoc.Draft
	// IsItem says that it is no object or pod template, but a part of one.
	IsItem bool
	// Size is that of the whole object. A patch can be no larger than that and all that it may grow by.
	Size int
}

// Patch is the result of a mutation's expression.
type Patch struct {
	Options
	Target
	result fastcel.Value
	// json is absent if declined says why.
	json     jsondoc.Value
	declined error
}

// New reads a result.
func New(result fastcel.Value, target Target, options Options) *Patch {
	p := &Patch{Options: options, Target: target, result: result}
	writing := fastcel.PatchOptions{Lenient: options.Lenient, MaxBytes: p.room()}
	text, err := result.Patch(writing)
	if err != nil && !isPastLimit(err) {
		// Kubernetes' conversion of an initializer makes plain data of more, such as an optional.
		if exported, ok := result.Export(); ok {
			text, err = fastcel.Of(exported).Patch(writing)
		}
	}
	if p.declined = err; err == nil {
		document, err := jsondoc.Parse(text)
		p.json, p.declined = document.Root(), err
	}
	return p
}

func (p *Patch) room() int { return p.Size + jsondoc.MaxGrowth }

// OnlyMetadata reports whether an apply configuration sets nothing but the metadata.
func (p *Patch) OnlyMetadata() bool {
	return p.declined == nil && (p.json.Len() == 0 || p.json.Len() == 1 && p.json.At(0).Key() == "metadata")
}

// Merge applies an apply configuration to a target of the given type.
func (p *Patch) Merge(ctx context.Context, t Type) error {
	if !t.IsKnown() || p.IsItem && t.atom().Map == nil {
		return errors.New("an ApplyConfiguration needs an item that is an object with a schema: use a JSONPatch")
	}
	if p.IsItem && t.IsAtomic() {
		// The patch names the item, so its fields are set one by one.
		t = t.separable()
	}
	return p.apply(ctx, func() error { return p.merge(t) }, func(live jsondoc.Value) (any, error) {
		if !p.Lenient || p.declined != nil {
			return p.byKubernetes(ctx, kubernetes.NewApplyConfigurationPatcher, live, t)
		}
		configuration, _ := p.json.Untyped().(map[string]any)
		maps.DeleteFunc(configuration, func(key string, _ any) bool { return !p.IsItem && isTypeMeta(key) })
		return byLibrary(configuration, live, t)
	})
}

func (p *Patch) merge(t Type) error {
	if err := check(p.json, t, !p.Lenient); err != nil {
		return err
	}
	if p.Draft.Kind() != jsondoc.Object {
		return errWrongType
	}
	return mergeMembers(p.Draft, p.json, t, t.atom().Map, !p.IsItem)
}

// Apply applies a list of operations, or none of them if one is a test that fails. Under an item,
// the empty path stands for the item itself, which the last operation can replace or remove.
func (p *Patch) Apply(ctx context.Context) error {
	operations := jsonpatch.Read(p.json)
	if last := len(operations) - 1; p.IsItem && last >= 0 && operations[last].Path == "" {
		return p.applyToItem(operations[:last], operations[last])
	}
	if p.IsItem && p.declined == nil && len(operations) == 0 {
		return nil
	}
	return p.apply(ctx, func() error {
		err := jsonpatch.Apply(p.Draft, operations, p.room())
		if errors.Is(err, jsonpatch.ErrTestFailed) {
			p.Draft.Reset()
			return nil
		}
		return err
	}, func(live jsondoc.Value) (any, error) {
		return p.byKubernetes(ctx, kubernetes.NewJSONPatcher, live, Type{})
	})
}

func (p *Patch) applyToItem(tests []jsonpatch.Operation, last jsonpatch.Operation) error {
	if slices.ContainsFunc(tests, func(test jsonpatch.Operation) bool { return test.Op != "test" }) ||
		last.Op != "remove" && (last.Op != "replace" || last.Value.Kind() == jsondoc.Absent) {
		return errors.New("the patch does not apply: the empty path is for a remove, or a replace with a value, after nothing but tests")
	}
	for i, test := range tests {
		var err error
		if test.Path != "" {
			err = jsonpatch.Apply(p.Draft, tests[i:i+1], 0)
		} else if !test.Value.Equal(p.Draft.Base()) {
			err = jsonpatch.ErrTestFailed
		}
		if errors.Is(err, jsonpatch.ErrTestFailed) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the patch does not apply: %w", err)
		}
	}
	if last.Op == "remove" {
		last.Value = jsondoc.Value{}
	}
	p.Draft.Set(last.Value)
	return nil
}

func isPastLimit(err error) bool {
	return errors.Is(err, jsondoc.ErrTooLarge) || errors.Is(err, jsondoc.ErrTooWide) || errors.Is(err, jsondoc.ErrTooDeep)
}

func (p *Patch) apply(ctx context.Context, fast func() error, reference func(live jsondoc.Value) (any, error)) error {
	declined := p.declined
	if declined == nil && !p.ReferenceOnly {
		if declined = fast(); declined == nil {
			return nil
		}
	}
	if isPastLimit(declined) {
		return declined
	}
	p.Draft.Reset()
	live := p.Draft.Base()
	size := live.Size() + p.json.Size()
	if declined != nil && (size > MaxReferenceBytes || live.Kind() != jsondoc.Object) {
		return fmt.Errorf("the patch does not apply: %w", declined)
	}
	if !p.ReferenceOnly && p.HandedOver != nil {
		p.HandedOver()
	}
	return WithRoom(ctx, size, func() error {
		content, err := reference(live)
		if err != nil && p.Lenient && p.declined != nil {
			// Kubernetes might blame what a lenient patch may do.
			return fmt.Errorf("the patch does not apply: %w", p.declined)
		} else if err != nil {
			return err
		}
		patched, err := parse(content)
		if err != nil {
			return err
		}
		// Taking only the differences lets the result share the rest.
		return jsonpatch.Apply(p.Draft, jsonpatch.Diff(live, patched), 0)
	})
}
