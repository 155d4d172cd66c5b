package rules

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
)

// Part is what a rule's mutations are written for. The zero Part has them apply as they are.
type Part int

const (
	// WholeObject leaves as it is stored an object that an update leaves alone, and a workload's untouched template.
	WholeObject Part = iota + 1
	// PodTemplate does so for a Pod or a template, and for each of its containers.
	PodTemplate
)

// An EditFunc returns the request's object as a mutation leaves it: the same pointer if nothing changes.
type EditFunc func(context.Context, *Request) (*Object, Result, error)

// MutateWith sets Mutate from a function that needs no copy of the object, which Edit then does not make.
// The function answers for its result being an object of the request's kind.
func (r *Rule) MutateWith(edit EditFunc) { r.edit, r.Mutate = edit, edit.mutate }

func (f EditFunc) mutate(ctx context.Context, request *Request, object *unstructured.Unstructured) (Result, error) {
	edited, result, err := f(ctx, request)
	if err == nil && edited != request.Object {
		object.Object = edited.Unstructured().Object
	}
	return result, err
}

// Edit runs the rule's mutation. After an error there is no object.
func (r *Rule) Edit(ctx context.Context, request *Request) (*Object, Result, error) {
	// A module that wraps another's rule may have replaced its Mutate.
	if r.edit != nil && reflect.ValueOf(r.Mutate).Pointer() == reflect.ValueOf(r.edit.mutate).Pointer() {
		return r.edit(ctx, request)
	}
	// The copy is untyped, since a typed one would drop the fields of a newer cluster.
	object := request.Object.Unstructured()
	result, err := r.Mutate(ctx, request, object)
	// With no object, as in a DELETE, an API server refuses any patch.
	if err != nil || request.Object == nil {
		return nil, result, err
	}
	edited, err := request.checked(object)
	if err != nil {
		return nil, result, fmt.Errorf("the mutated object: %w", err)
	}
	return edited, result, nil
}

func (r *Request) checked(mutated *unstructured.Unstructured) (*Object, error) {
	text, err := json.Marshal(mutated.Object)
	if err != nil {
		return nil, err
	}
	edited, err := ParseObject(string(text))
	if err != nil {
		return nil, err
	}
	if mistake := (defaults.Edit{Before: r.Object.root(), After: edited.root()}).CheckTypes(r.Target.Kind); mistake != nil {
		return nil, mistake
	}
	return edited, nil
}
