package patch_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/patch"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the differential tests")
	soak      = flag.Duration("soak", 0, "keep each differential test going for this long")
)

var files = []*rules.Object{parse(widgetCRD)}

// tally shows that the cases are not all failures, nor all left to the reference.
type tally struct{ cases, failed, changed, changedFast int }

func forEachSeed(t *testing.T, try func(generator, *tally)) {
	seeds, started := uint64(600), time.Now()
	if testing.Short() {
		seeds = 300
	}
	var counts tally
	for seed := *firstSeed; seed < *firstSeed+seeds || time.Since(started) < *soak; seed++ {
		if try(generator{Rand: rand.New(rand.NewPCG(seed, 0))}, &counts); t.Failed() {
			t.Fatalf("repeat with -seed %d", seed)
		}
	}
	t.Logf("%+v", counts)
	if 4*counts.changed < counts.cases || 10*counts.changedFast < 7*counts.changed || 20*counts.failed < counts.cases {
		t.Errorf("too few cases of one sort: %+v", counts)
	}
}

// object is as an API server would send it. Defaults that depend on others settle in a second round.
func (g generator) object(of kind) *rules.Object {
	content := objectOf(g.value(of.goType, 0)).Unstructured()
	content.SetGroupVersionKind(of.GroupVersionKind)
	if err := errors.Join(defaultWhole(of, content.Object), defaultWhole(of, content.Object)); err != nil {
		panic(err)
	}
	return objectOf(content.Object)
}

func (g generator) mutation(t reflect.Type, merges patch.Type, live any, path string) (mutation registrationv1.Mutation, expression string) {
	if g.oneIn(2) {
		expression = g.operations(t, live)
		return registrationv1.Mutation{PatchType: registrationv1.PatchTypeJSONPatch, JSONPatch: &registrationv1.JSONPatch{Expression: expression}}, expression
	}
	fields, _ := g.configuration(t, merges, live, path).(initializer)
	expression = g.cel(fields, "Object")
	return registrationv1.Mutation{PatchType: registrationv1.PatchTypeApplyConfiguration, ApplyConfiguration: &registrationv1.ApplyConfiguration{Expression: expression}}, expression
}

// outcome is what one way of running a mutation gave.
type outcome struct {
	object     *rules.Object
	err        error
	handedOver bool
}

func run(t *testing.T, compile func(rules.Environment) *rules.Rule, referenceOnly bool, of kind, object *rules.Object) (out outcome) {
	defer func() {
		if panicked := recover(); panicked != nil && !t.Failed() {
			// The engine fails a rule that panics, as Kubernetes' patchers can.
			if out.err = fmt.Errorf("panic: %v", panicked); !referenceOnly && !out.handedOver {
				t.Errorf("%v", out.err)
			}
		}
	}()
	options := rules.CELOptions{ReferenceOnly: referenceOnly, Evaluated: func(handedOver bool) { out.handedOver = out.handedOver || handedOver }}
	target := rules.Target{Kind: of.GroupVersionKind, Resource: of.GroupVersion().WithResource(of.resource)}
	request := &rules.Request{Operation: admissionv1.Create, Target: target, Requested: target, Namespace: "shop", Object: object}
	var result rules.Result
	if out.object, result, out.err = compile(rules.Environment{Objects: files, CEL: options}).Edit(t.Context(), request); len(result.Findings) > 0 {
		out.err = errors.New(result.Findings[0].Message)
	}
	return out
}

func compare(t *testing.T, name, expression string, before *rules.Object, got, want outcome) {
	t.Helper()
	switch {
	case t.Failed():
		return
	case (got.err == nil) != (want.err == nil):
		t.Errorf("%s: got the error %v, want %v", name, got.err, want.err)
	case got.err == nil && (!got.object.SameAt(want.object) || !must(rules.ParseObject(got.object.JSON())).SameAt(got.object)):
		t.Errorf("%s (-want +got):\n%s", name, cmp.Diff(want.object.Unstructured(), got.object.Unstructured()))
	}
	if t.Failed() {
		t.Logf("%s\non %s", expression, before.JSON())
	}
}

func (c *tally) count(before *rules.Object, got outcome) {
	if c.cases++; got.err != nil {
		c.failed++
	} else if got.object != before {
		if c.changed++; !got.handedOver {
			c.changedFast++
		}
	}
}

// Each mutation runs on the last one's output, so most run on a document that has been edited.
const mutationsInARow = 3

func TestPoliciesAgreeWithKubernetes(t *testing.T) {
	schemas := celenv.NewSchemas(rules.Environment{Objects: files})
	forEachSeed(t, func(g generator, counts *tally) {
		of := pick(g, workloads[0], pick(g, workloads...), pick(g, otherKinds...), widgets)
		merges, _ := schemas.MergeType(of.GroupVersionKind)
		object := g.object(of)
		for range mutationsInARow {
			mutation, expression := g.mutation(of.goType, merges, object.Unstructured().Object, "object")
			compile := func(environment rules.Environment) *rules.Rule { return policyOf(t, mutation, environment) }
			var want outcome
			want.object, want.err = byKubernetes(t, mutation.PatchType, expression, of, object)
			got := run(t, compile, false, of, object)
			compare(t, "compiled", expression, object, got, want)
			compare(t, "on the reference", expression, object, run(t, compile, true, of, object), want)
			if counts.count(object, got); t.Failed() || got.err == nil && !isSettled(of, got.object) {
				return
			} else if got.err == nil {
				object = got.object
			}
		}
	})
}

// isSettled is false of an object that a further round of defaults would change, or that does not fit its schema.
// Kubernetes merges into none of the latter, where Gavel reads only what a patch touches.
func isSettled(of kind, object *rules.Object) bool {
	content := object.Unstructured()
	_, err := converterOf(of).ObjectToTyped(content, typed.AllowDuplicates)
	if err == nil && of == widgets {
		err = widgetDefaults().Apply(content.Object)
	}
	return err == nil && defaultWhole(of, content.Object) == nil && objectOf(content.Object).SameAt(object)
}

func policyOf(t *testing.T, mutation registrationv1.Mutation, environment rules.Environment) *rules.Rule {
	policy := parse(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicy, metadata: {name: p}, spec: {reinvocationPolicy: Never,
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]}}}`).Unstructured().Object
	policy["spec"].(map[string]any)["mutations"] = []any{objectOf(mutation).Unstructured().Object}
	binding := parse("{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: p}}")
	bindings, problems := admissionpolicy.Compile([]*rules.Object{objectOf(policy), binding}, environment)
	for _, problem := range problems {
		t.Fatal(problem.Err)
	}
	return bindings[0].Rule
}

// A Rule's atomic fields, templates and items have no twin in Kubernetes, so its patchers and merge library are the reference.
func TestRulesAgreeWithTheReference(t *testing.T) {
	schemas := celenv.NewSchemas(rules.Environment{Objects: files})
	forEachSeed(t, func(g generator, counts *tally) {
		g.atomics = true
		of, settings := pick(g, workloads[0], pick(g, workloads...), widgets), map[string]any{"appliesTo": "podSpec"}
		object := g.object(of)
		for range mutationsInARow {
			kind, _ := workload.BuiltIn.ByKind(of.GroupKind())
			goType, merges, live, path, forEach := reflect.TypeFor[corev1.PodTemplateSpec](), patch.Template(), object.Unstructured().Object, "", ""
			for _, key := range kind.Template {
				live, _ = live[key].(map[string]any)
			}
			if of == widgets {
				settings["appliesTo"], goType, path = "object", of.goType, "object"
				merges, _ = schemas.MergeType(of.GroupVersionKind)
			}
			if list := pick(g, "containers", "parts", "ports", "volumes"); g.oneIn(2) && elementOf(elementOf(goType, "spec"), list) != nil {
				spec, _ := live["spec"].(map[string]any)
				live, path, forEach = nil, "", "spec."+list
				if items, _ := spec[list].([]any); len(items) > 0 {
					live, _ = items[0].(map[string]any)
				}
				goType, merges = elementOf(elementOf(goType, "spec"), list).Elem(), merges.Member("spec").Member(list).Item()
			}
			mutation, expression := g.mutation(goType, merges, live, path)
			written := objectOf(mutation).Unstructured().Object
			if settings["mutations"] = []any{written}; forEach != "" {
				written["forEach"] = forEach
			}
			compile := func(environment rules.Environment) *rules.Rule {
				match := rules.Match(rules.Writes(of.Group, []string{of.Version}, of.resource))
				return must(cel.New().Compile(rules.Settings{Values: objectOf(settings), Match: match, Environment: environment}))
			}
			got := run(t, compile, false, of, object)
			compare(t, "forEach: "+forEach, expression, object, got, run(t, compile, true, of, object))
			if counts.count(object, got); t.Failed() || got.err == nil && !isSettled(of, got.object) {
				return
			} else if got.err == nil {
				object = got.object
			}
		}
	})
}
