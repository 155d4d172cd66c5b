package cel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

func parse(t *testing.T, text string) *rules.Object {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	object, err := rules.ParseObject(string(converted))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

var pods = rules.Match(rules.Writes("", []string{"v1"}, "pods"))

func compile(t *testing.T, match registrationv1.MatchResources, settings string) *rules.Rule {
	t.Helper()
	rule, err := cel.New().Compile(rules.Settings{Values: parse(t, settings), Match: match})
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func creating(t *testing.T, text string) *rules.Request {
	t.Helper()
	object := parse(t, text)
	resource, _ := kinds.ByKind(object.Kind())
	target := rules.Target{Kind: object.Kind(), Resource: object.Kind().GroupVersion().WithResource(resource.Name)}
	return &rules.Request{Operation: admissionv1.Create, Target: target, Requested: target, Namespace: "shop", Object: object}
}

// expect compares findings written as "code field: message".
func expect(t *testing.T, rule *rules.Rule, request *rules.Request, want ...string) []rules.Finding {
	t.Helper()
	result, err := rule.Validate(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, finding := range result.Findings {
		got = append(got, fmt.Sprintf("%s %s: %s", finding.Code, finding.Field, finding.Message))
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("findings (-want +got):\n%s", difference)
	}
	return result.Findings
}

// holding wraps a pod's fields in a workload.
func holding(workload workload.Kind, pod string) string {
	for i := len(workload.Template) - 1; i >= 0; i-- {
		pod = workload.Template[i] + ": {" + pod + "}"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", workload.GroupVersion(), workload.Kind, pod)
}

func TestOneRuleCoversEveryWorkload(t *testing.T) {
	rule := compile(t, registrationv1.MatchResources{}, `{appliesTo: podSpec, validations: [
		{expression: "!has(podSpec.hostPID)", field: hostPID, message: host},
		{expression: "has(podMetadata.labels)", field: metadata.labels, message: labels, code: Required},
		{forEach: "allContainers[*].ports", field: hostPort, expression: "!has(item.hostPort)", messageExpression: "'port ' + string(key)"}]}`)
	for _, workload := range workload.BuiltIn {
		prefix := workload.Field("")
		expect(t, rule, creating(t, holding(workload, "spec: {hostPID: true, containers: [{}, {ports: [{}, {hostPort: 1}]}], ephemeralContainers: [{ports: [{hostPort: 1}]}]}")),
			"Forbidden "+prefix+"spec.hostPID: host",
			"Required "+prefix+"metadata.labels: labels",
			"Forbidden "+prefix+"spec.containers[1].ports[1].hostPort: port 1",
			"Forbidden "+prefix+"spec.ephemeralContainers[0].ports[0].hostPort: port 0")
	}
	expect(t, rule, creating(t, "{apiVersion: v1, kind: ReplicationController, spec: {}}"))
}

func TestOneBrokenItemLeavesTheOthersJudged(t *testing.T) {
	rule := compile(t, pods, `{validations: [
		{forEach: spec.containers, expression: "item.image != 'bad'", message: bad, messageExpression: item.absent},
		{forEach: metadata.labels, expression: "key != 'a.b/c'", message: key},
		{expression: object.kind}]}`)
	findings := expect(t, rule, creating(t, "{apiVersion: v1, kind: Pod, metadata: {labels: {a.b/c: x}}, spec: {containers: [{}, {image: bad}]}}"),
		"Error spec.containers[0]: expression 'item.image != 'bad'' resulted in error: no such key: image",
		"Forbidden spec.containers[1]: bad",
		"Forbidden metadata.labels[a.b/c]: key",
		"Error : expression 'object.kind' must give a bool, not a string")
	if !findings[0].Failed || findings[1].Failed {
		t.Errorf("only the error should fall under the failure policy: %+v", findings)
	}
}

func TestTemplateIsMutatedAsAPod(t *testing.T) {
	rule := compile(t, registrationv1.MatchResources{}, `{appliesTo: podSpec, mutations: [
		{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'b', workingDir: object.kind}]}}"}},
		{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: podSpec.containers[1].workingDir}]"}}]}`)
	for _, workload := range workload.BuiltIn {
		request := creating(t, holding(workload, "spec: {containers: [{name: a}, {name: b}]}"))
		object := request.Object.Unstructured()
		if _, err := rule.Mutate(t.Context(), request, object); err != nil {
			t.Fatal(err)
		}
		want := parse(t, holding(workload, fmt.Sprintf("spec: {hostname: %[1]s, containers: [{name: a}, {name: b, workingDir: %[1]s}]}", workload.Kind)))
		if difference := cmp.Diff(want.Unstructured(), object); difference != "" {
			t.Errorf("%s (-want +got):\n%s", workload.Kind, difference)
		}

		request.Operation = admissionv1.Update
		for _, request.OldObject = range []*rules.Object{request.Object, parse(t, holding(workload, "spec: {containers: [{name: a}]}"))} {
			result, err := rule.Mutate(t.Context(), request, request.Object.Unstructured())
			if untouched := request.OldObject == request.Object; err != nil || (result.Skipped != "") != untouched {
				t.Errorf("updating a %s: %+v, %v", workload.Kind, result, err)
			}
		}
	}
}

func TestEvidenceShowsTheTurnThatFailed(t *testing.T) {
	rule := compile(t, pods, `{validations: [{message: m,
		expression: "object.kind == 'Node' || object.spec.containers.all(c, c.name != 'x' && c.image.startsWith(request.namespace))"}]}`)
	for kind, want := range map[string][]rules.Evidence{
		"Pod":    {{Expression: "object.kind", Value: `"Pod"`}, {Expression: "c.image", Value: `"other"`}, {Expression: "request.namespace", Value: `"shop"`}},
		"Secret": nil,
	} {
		request := creating(t, "{apiVersion: v1, kind: "+kind+", spec: {containers: [{name: a, image: shop}, {name: b, image: other}, {name: c, image: last}]}}")
		request.Explain = true
		evidence := expect(t, rule, request, "Forbidden : m")[0].Evidence
		if want == nil && strings.Contains(fmt.Sprint(evidence), "other") || want != nil && !cmp.Equal(evidence, want) {
			t.Errorf("%s: %v", kind, evidence)
		}
	}
}

func TestMistakesInSettings(t *testing.T) {
	const passing = `validations: [{expression: "true"}]`
	owner := func(name, of string) string {
		return "{name: " + name + ", kind: {apiVersion: v1, kind: Pod}, ownerOf: " + of + "}, "
	}
	for want, settings := range map[string]string{
		"at least one validation":           "{}",
		"appliesTo: Unsupported value":      "{appliesTo: pod, " + passing + "}",
		"undeclared reference to 'item'":    "{validations: [{expression: item.x}]}",
		"undeclared reference to 'lookups'": "{validations: [{expression: lookups.x == null}]}",
		"allContainers needs":               `{validations: [{forEach: allContainers, expression: "true"}]}`,
		"must name one field":               `{validations: [{field: "spec.containers[*]", expression: "true"}]}`,
		"exactly one of":                    "{lookups: [{name: x, kind: {apiVersion: v1, kind: Pod}}], " + passing + "}",
		`did you mean apiVersion "apps/v1"`: "{lookups: [{name: x, kind: {apiVersion: v1, kind: Deployment}, ownerOf: object}], " + passing + "}",
		"lookups[3]: Forbidden: at most 3":  "{lookups: [" + owner("a", "object") + owner("b", "lookups.a") + owner("c", "lookups.b") + owner("d", "lookups.c") + "], " + passing + "}",
		"lookups.x.kind":                    "{lookups: [{name: x, kind: {apiVersion: v1, kind: Pod}, byName: lookups.x.kind}], " + passing + "}",
	} {
		if _, err := cel.New().Compile(rules.Settings{Values: parse(t, settings), Match: pods}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := cel.New().Compile(rules.Settings{Values: parse(t, "{"+passing+"}")}); err == nil || !strings.Contains(err.Error(), "resourceRules") {
		t.Errorf("with no scope: %v", err)
	}
}

func TestLintFindsTypos(t *testing.T) {
	for want, settings := range map[string]string{
		`did you mean "hostPID"`:    `validations: [{expression: "!has(podSpec.hostPid)"}]`,
		`did you mean "image"`:      `validations: [{forEach: allContainers, expression: "item.imag != ''"}]`,
		`did you mean "containers"`: `validations: [{forEach: contaners, expression: "true"}]`,
		`did you mean "resources"`:  `validations: [{forEach: allContainers, field: resorces.limits, expression: "true"}]`,
		`did you mean "replicas"`:   `lookups: [{name: o, kind: {apiVersion: apps/v1, kind: ReplicaSet}, ownerOf: object}], validations: [{expression: lookups.o.spec.replica > 1}]`,
		"spec.paused is read, but not listed": `lookups: [{name: o, kind: {apiVersion: apps/v1, kind: Deployment}, ownerOf: object, fields: [spec.template.metadata]}],
			validations: [{expression: "lookups.o.spec.?paused.orValue(false) || lookups.o.spec.template.metadata.name == lookups.o.metadata.labels['a']"}]`,
		`did you mean "Ingress"`: `lookups: [{name: o, kind: {apiVersion: networking.k8s.io/v1, kind: Ingres}, ownerOf: object}], validations: [{expression: lookups.o == null}]`,
		`is served in ["v1"]`:    `lookups: [{name: o, kind: {apiVersion: apps/v1beta1, kind: ReplicaSet}, ownerOf: object}], validations: [{expression: lookups.o == null}]`,
	} {
		if warnings := compile(t, registrationv1.MatchResources{}, "{appliesTo: podSpec, "+settings+"}").Lint(); len(warnings) != 1 || !strings.Contains(warnings[0].Detail, want) {
			t.Errorf("got %v, want one warning with %s", warnings, want)
		}
	}
}
