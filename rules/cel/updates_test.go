package cel_test

import (
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

// An update is excused what it leaves unchanged at a finding's field, so the field must hold all that was judged.
func TestPodSpecIsTheFieldOnlyWhereNothingElseIsRead(t *testing.T) {
	request := creating(t, "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {hostPID: true}}}}")
	for settings, want := range map[string]string{
		`validations: [{message: m, expression: "!podSpec.hostPID"}]`:                                                                            "spec.template.spec",
		`validations: [{message: m, expression: "!podSpec.hostPID || has(podMetadata.labels)"}]`:                                                 "",
		`validations: [{message: m, expression: "now.getFullYear() > 3000"}]`:                                                                    "",
		`variables: [{name: v, expression: "has(object.metadata)"}], validations: [{message: m, expression: "!podSpec.hostPID || variables.v"}]`: "",
	} {
		expect(t, compile(t, registrationv1.MatchResources{}, "{appliesTo: podSpec, "+settings+"}"), request, "Forbidden "+want+": m")
	}
}

func TestResizeIsNoBypass(t *testing.T) {
	rule := compile(t, registrationv1.MatchResources{}, `{appliesTo: podSpec, validations: [{expression: "true"}]}`)
	if !slices.ContainsFunc(rule.Match.ResourceRules, func(matched registrationv1.NamedRuleWithOperations) bool {
		return slices.Contains(matched.Resources, "pods/resize") && slices.Contains(matched.Operations, registrationv1.Update)
	}) {
		t.Errorf("matches %v", rule.Match)
	}
}

func TestMutationStartsNoRollout(t *testing.T) {
	rule := compile(t, registrationv1.MatchResources{}, `{appliesTo: podSpec, mutations: [
		{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'x'}]"}}]}`)
	workload := func(kind, metadata, image string) string {
		return "{apiVersion: apps/v1, kind: " + kind + ", metadata: {" + metadata + "}, spec: {template: {spec: {containers: [{name: a, image: " + image + "}]}}}}"
	}
	for name, c := range map[string]struct {
		old, object string
		mutated     bool
	}{
		"a Deployment's ReplicaSet": {"", workload("ReplicaSet", "ownerReferences: [{kind: Deployment, controller: true}]", "a"), false},
		"a ReplicaSet of its own":   {"", workload("ReplicaSet", "ownerReferences: [{kind: ConfigMap}]", "a"), true},
		"relabelled":                {workload("Deployment", "", "a"), workload("Deployment", "labels: {a: b}", "a"), false},
		"a new image":               {workload("Deployment", "", "a"), workload("Deployment", "", "b"), true},
	} {
		request := creating(t, c.object)
		if c.old != "" {
			request.Operation, request.OldObject = admissionv1.Update, parse(t, c.old)
		}
		object := request.Object.Unstructured()
		if _, err := rule.Mutate(t.Context(), request, object); err != nil {
			t.Fatal(err)
		}
		if text, _ := object.MarshalJSON(); strings.Contains(string(text), "hostname") != c.mutated {
			t.Errorf("%s: %s", name, text)
		}
	}
}

func TestDeleteHasNoObject(t *testing.T) {
	deletes := rules.Match(rules.Writes("", []string{"v1"}, "pods"))
	deletes.ResourceRules[0].Operations = []registrationv1.OperationType{registrationv1.Delete}
	for _, settings := range []string{
		`{validations: [{forEach: spec.volumes, expression: "false"}]}`,
		`{mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/spec'}]"}}]}`,
	} {
		if _, err := cel.New().Compile(rules.Settings{Values: parse(t, settings), Match: deletes}); err == nil || !strings.Contains(err.Error(), "only DELETE") {
			t.Errorf("%s: %v", settings, err)
		}
	}
	request := creating(t, "{apiVersion: v1, kind: Pod}")
	request.Operation, request.Object, request.OldObject = admissionv1.Delete, nil, request.Object
	result, err := compile(t, deletes, `{validations: [{expression: "object.kind == 'Pod'"}]}`).Validate(t.Context(), request)
	if err != nil || len(result.Findings) != 1 || !strings.Contains(result.Findings[0].Message, "should read oldObject") {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestFindingsOfOneValidationAreBounded(t *testing.T) {
	// The errors come first, and must not hide the violations.
	request := creating(t, "{apiVersion: v1, kind: Pod, list: ["+strings.Repeat("{}, ", 1500)+strings.Repeat("{ok: false}, ", 1500)+"]}")
	result, err := compile(t, pods, "{validations: [{forEach: list, expression: item.ok, code: Bad}]}").Validate(t.Context(), request)
	if err != nil || len(result.Findings) != 2002 {
		t.Fatalf("%d findings, %v", len(result.Findings), err)
	}
	failures, violations := result.Findings[1000], result.Findings[2001]
	if !failures.Failed || violations.Failed || violations.Code != "Bad" || violations.Field != "" || !strings.Contains(violations.Message, "more than 1000") {
		t.Errorf("the rest are summed up as %+v and %+v", failures, violations)
	}
}

func TestItemIsConvertedOnce(t *testing.T) {
	settings := parse(t, `{validations: [{forEach: list, expression: "item.all(x, size(item) > 0)"}]}`)
	rule, err := cel.New().Compile(rules.Settings{Values: settings, Match: pods, Environment: rules.Environment{CEL: rules.CELOptions{ReferenceOnly: true}}})
	if err != nil {
		t.Fatal(err)
	}
	allocations := func(length int) float64 {
		request := creating(t, "{apiVersion: v1, kind: Pod, list: [["+strings.Repeat("abc, ", length)+"]]}")
		return testing.AllocsPerRun(1, func() { expect(t, rule, request) })
	}
	if short, long := allocations(100), allocations(1000); long > 20*short {
		t.Errorf("%v allocations for 100 elements, and %v for 1,000", short, long)
	}
}
