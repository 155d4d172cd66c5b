package clitest

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/policy"
)

// timeout is that of any decision that has no deadline of its own.
const timeout = 30 * time.Second

const scoredAnnotation = policy.Group + "/scored"

type write struct {
	object    *rules.Object
	operation admissionv1.Operation
}

// judgement is what all of a test's policies make of a write.
type judgement struct {
	outcomes map[*policy.Policy]*policy.Outcome
	// mutated is the object after every mutation.
	mutated *rules.Object
}

func (r *testRun) request(w write) (*rules.Request, error) {
	resource, namespaced := resourceOf(w.object.Kind())
	target := rules.Target{Resource: resource, Kind: w.object.Kind()}
	request := &rules.Request{
		Operation: w.operation, Target: target, Requested: target, Name: w.object.Name(), User: r.user, Object: w.object, Now: r.options.Now, Facts: r.cluster,
	}
	if request.IsNamespace() {
		request.Namespace = request.Name
	} else if namespaced {
		request.Namespace = w.object.Namespace()
	}
	switch w.operation {
	case admissionv1.Update:
		request.OldObject = w.object
	case admissionv1.Delete:
		request.Object, request.OldObject = nil, w.object
	default:
	}
	return request, choice.Check(field.NewPath("operation"), w.operation, admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect).ToAggregate()
}

// judge mutates, and then validates the output.
func (r *testRun) judge(ctx context.Context, w write) (*judgement, error) {
	if known := r.judged[w]; known != nil {
		return known, nil
	}
	request, err := r.request(w)
	if err != nil {
		return nil, err
	}
	var namespace *rules.Object
	selected := w.object
	if !request.ClusterScoped() {
		if namespace, err = r.values.namespace(request.Namespace); err != nil {
			return nil, err
		}
		selected = namespace
	}
	namespaceLabels := labels.Merge(selected.Labels(), labels.Set{corev1.LabelMetadataName: request.Namespace})
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	j := &judgement{outcomes: map[*policy.Policy]*policy.Outcome{}, mutated: w.object}
	for _, mutating := range []bool{true, false} {
		for _, p := range r.policies {
			if p.Mutates != mutating {
				continue
			}
			outcome := &policy.Outcome{Result: policy.Skip, Skipped: "matchConstraints do not select the object"}
			if p.Selects(request, namespaceLabels) {
				outcome = p.Run(ctx, request, namespace)
			}
			if outcome.Result == policy.Fail && p.Source.Text("metadata", "annotations", scoredAnnotation) == "false" {
				outcome.Result = policy.Warn
			}
			if j.outcomes[p] = outcome; outcome.Object != nil {
				request, j.mutated = request.WithObject(outcome.Object), outcome.Object
			}
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.judged[w] = j
	return j, nil
}
