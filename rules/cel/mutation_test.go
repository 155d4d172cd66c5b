package cel_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

func merges(forEach, expression string) string {
	return fmt.Sprintf("{forEach: [%s], patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}", forEach, expression)
}

func patches(forEach, expression string) string {
	return fmt.Sprintf("{forEach: [%s], patchType: JSONPatch, jsonPatch: {expression: %q}}", forEach, expression)
}

func onPodSpec(mutations ...string) string {
	return "{appliesTo: podSpec, mutations: [" + strings.Join(mutations, ", ") + "]}"
}

func deploymentWith(spec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, spec: {template: {metadata: {labels: {a: x, b: z}}, spec: {" + spec + "}}}}"
}

// onBothEvaluators runs a test with the compiled evaluator and the fast patcher, and without.
func onBothEvaluators(t *testing.T, name, settings string, match registrationv1.MatchResources, test func(*testing.T, *rules.Rule)) {
	for _, referenceOnly := range []bool{false, true} {
		t.Run(fmt.Sprintf("%s/referenceOnly=%t", name, referenceOnly), func(t *testing.T) {
			environment := rules.Environment{CEL: rules.CELOptions{ReferenceOnly: referenceOnly}}
			rule, err := cel.New().Compile(rules.Settings{Values: parse(t, settings), Match: match, Environment: environment})
			if err != nil {
				t.Fatal(err)
			}
			test(t, rule)
		})
	}
}

func TestMutationsOfARule(t *testing.T) {
	const three = "initContainers: [{name: i, image: i}], containers: [{name: a, image: a, args: [x, v]}, {name: b, image: b}]"
	for name, c := range map[string]struct{ mutation, spec, want string }{
		"a merge starts at the item": {merges("allContainers", "Object{image: item.image + string(key)}"), three,
			"initContainers: [{name: i, image: i0}], containers: [{name: a, image: a0, args: [x, v]}, {name: b, image: b1}]"},
		"a path starts at the item": {patches("containers", "[JSONPatch{op: 'move', from: '/image', path: '/workingDir'}]"), three,
			"initContainers: [{name: i, image: i}], containers: [{name: a, workingDir: a, args: [x, v]}, {name: b, workingDir: b}]"},
		"a failed test spares one item": {
			patches("allContainers", "[JSONPatch{op: 'add', path: '/tty', value: true}, JSONPatch{op: 'test', path: '/name', value: 'b'}]"), three,
			"initContainers: [{name: i, image: i}], containers: [{name: a, image: a, args: [x, v]}, {name: b, image: b, tty: true}]"},
		"removing an item moves no other": {patches("tolerations", "item.key < 'c' ? [JSONPatch{op: 'remove', path: ''}] : []"),
			"tolerations: [{key: a}, {key: b}, {key: c}, {key: a}]", "tolerations: [{key: c}]"},
		"a scalar is replaced": {patches(`"containers[*].args"`, "[JSONPatch{op: 'replace', path: '', value: '-' + item}]"),
			"containers: [{name: a, args: [x, v]}, {name: b}]", "containers: [{name: a, args: [-x, -v]}, {name: b}]"},
		"a test comes before the item's removal": {patches("containers", "[JSONPatch{op: 'test', path: '/name', value: 'a'}, JSONPatch{op: 'remove', path: ''}]"),
			"containers: [{name: a}, {name: b}]", "containers: [{name: b}]"},
		"or its replacement": {patches(`"containers[*].args"`, "[JSONPatch{op: 'test', path: '', value: 'v'}, JSONPatch{op: 'replace', path: '', value: 'z'}]"),
			"containers: [{name: a, args: [x, v]}]", "containers: [{name: a, args: [x, z]}]"},
		"an entry of a map": {patches("nodeSelector", "key == 'a.b/c' ? [JSONPatch{op: 'remove', path: ''}] : []"),
			"nodeSelector: {a.b/c: x, d: x}", "nodeSelector: {d: x}"},
		"an item of an atomic list keeps its other fields": {merges("tolerations", "Object{tolerationSeconds: 5}"),
			"tolerations: [{key: a}]", "tolerations: [{key: a, tolerationSeconds: 5}]"},
		"so does an atomic item": {merges("imagePullSecrets", "Object{}"), "imagePullSecrets: [{name: a}]", "imagePullSecrets: [{name: a}]"},
		"items with one key are each patched": {merges(`"containers[*].env"`, "Object{value: 'v'}"),
			"containers: [{name: a, env: [{name: e}, {name: e}]}]", "containers: [{name: a, env: [{name: e, value: v}, {name: e, value: v}]}]"},
		"an absent list has no items": {merges("volumes", "Object{name: object.missing}"), three, three},
		"an atomic list is replaced": {merges("", "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', args: ['z']}]}}"),
			"containers: [{name: a, image: a, args: [x, v]}]", "containers: [{name: a, image: a, args: [z]}]"},
		"maps and lists nest": {merges("containers", "Object{resources: {'limits': {'cpu': '1'}}, env: [{'name': 'e'}]}"),
			"containers: [{name: a}]", "containers: [{name: a, resources: {limits: {cpu: '1'}}, env: [{name: e}]}]"},
		"a field of a newer cluster stays": {merges("containers", "Object{image: 'b'}"), "future: 1, containers: [{name: a, future: 2}]",
			"future: 1, containers: [{name: a, image: b, future: 2}]"},
		"an empty list is never null": {merges("", "Object{spec: Object.spec{volumes: []}}"), "hostname: a", "hostname: a, volumes: []"},
	} {
		onBothEvaluators(t, name, onPodSpec(c.mutation), registrationv1.MatchResources{}, func(t *testing.T, rule *rules.Rule) {
			got, _, err := rule.Edit(t.Context(), creating(t, deploymentWith(c.spec)))
			if difference := cmp.Diff(parse(t, deploymentWith(c.want)).Unstructured(), got.Unstructured()); err != nil || difference != "" {
				t.Errorf("%v (-want +got):\n%s", err, difference)
			}
		})
	}
}

func TestAMutationThatGivesNoValidObjectFails(t *testing.T) {
	const pod, widget = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}]}}", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}"
	add := func(path, value string) string {
		return patches("", fmt.Sprintf("[JSONPatch{op: 'add', path: %q, value: %s}]", path, value))
	}
	for name, c := range map[string]struct{ object, mutation, want string }{
		"a wrong type":            {pod, add("/spec/containers/0/image", "1"), "gives no valid Pod: spec.containers[0].image: must be a string"},
		"a wrong quantity":        {pod, merges("spec.containers", "Object{resources: {'limits': {'cpu': 'much'}}}"), "resources.limits.cpu: must be a quantity"},
		"a quantity of no end":    {pod, add("/spec/overhead", "{'cpu': '1e-999999999'}"), "exponent"},
		"an unknown field":        {pod, add("/spec/hostnam", "'a'"), `spec.hostnam: unknown field; did you mean "hostname"?`},
		"another kind":            {pod, add("/kind", "'Secret'"), "kind: cannot be changed"},
		"another custom kind":     {widget, add("/apiVersion", "'example.com/v2'"), "apiVersion: cannot be changed"},
		"a custom kind's labels":  {widget, add("/metadata/labels", "{'a': 1}"), "metadata.labels.a: must be a string"},
		"the pod from an item":    {pod, merges("spec.containers", "Object{spec: Object.spec{hostname: 'a'}}"), "spec.containers[0]: error applying patch"},
		"a missing path":          {pod, patches("spec.containers", "[JSONPatch{op: 'remove', path: '/image'}]"), "spec.containers[0]: JSON Patch: "},
		"a null":                  {pod, merges("", "Object{spec: Object.spec{hostname: null, tolerations: []}}"), "holds a null"},
		"a value repeated":        {pod, add("/spec/hostname", "[0,1,2,3,4,5,6,7].map(a, [0,1,2,3,4,5,6,7].map(b, variables.large))"), "limit of 3 MiB"},
		"copies that each double": {widget, patches("", "variables.large.substring(0, 60).split('').transformList(i, x, JSONPatch{op: 'copy', from: '/metadata', path: '/metadata/x' + string(i)})"), "limit"},
	} {
		settings := fmt.Sprintf(`{mutations: [%s], variables: [{name: large, expression: "'%s'"}]}`, c.mutation, strings.Repeat("x", 90_000))
		onBothEvaluators(t, name, settings, pods, func(t *testing.T, rule *rules.Rule) {
			if got, _, err := rule.Edit(t.Context(), creating(t, c.object)); got != nil || err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %.200s and %.300v, want %q", got.JSON(), err, c.want)
			}
		})
	}
}

func TestEveryKindThatIsSentToAdmissionMerges(t *testing.T) {
	rule := compile(t, pods, "{mutations: ["+merges("", "Object{metadata: Object.metadata{annotations: {'a': 'b'}}}")+"]}")
	objects := []string{"{apiVersion: apiregistration.k8s.io/v1, kind: APIService}", "{apiVersion: metrics.example.com/v1, kind: Aggregated, items: [1]}"}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if _, hasMetadata := goType.FieldByName("ObjectMeta"); hasMetadata {
			objects = append(objects, fmt.Sprintf("{apiVersion: %s, kind: %s}", kind.GroupVersion(), kind.Kind))
		}
	}
	for _, object := range objects {
		if got, _, err := rule.Edit(t.Context(), creating(t, object)); got.Annotations()["a"] != "b" {
			t.Errorf("%s gave %s, %v", object, got.JSON(), err)
		}
	}
	for object, expression := range map[string]string{
		"{apiVersion: v1, kind: PodExecOptions, command: [sh]}":                             "Object{container: 'marked'}",
		"{apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {audiences: []}}": "Object{spec: Object.spec{audiences: ['marked']}}",
		"{apiVersion: v1, kind: Binding, target: {name: a}}":                                "Object{target: Object.target{name: 'marked'}}",
	} {
		onBothEvaluators(t, object, "{mutations: ["+merges("", expression)+"]}", pods, func(t *testing.T, rule *rules.Rule) {
			if got, _, err := rule.Edit(t.Context(), creating(t, object)); !strings.Contains(got.JSON(), "marked") {
				t.Errorf("got %s, %v", got.JSON(), err)
			}
		})
	}
}

func TestPathsOfOneMutationMustNotOverlap(t *testing.T) {
	for forEach, overlaps := range map[string]bool{"allContainers, containers": true, `containers, "containers[*].env"`: true, "containers, initContainers": false} {
		_, err := cel.New().Compile(rules.Settings{Values: parse(t, onPodSpec(merges(forEach, "Object{}")))})
		if (err != nil) != overlaps || overlaps && !strings.Contains(err.Error(), "mutations[0].forEach") {
			t.Errorf("%s: %v", forEach, err)
		}
	}
}

func TestLintFollowsWhereAPatchStarts(t *testing.T) {
	for mutation, want := range map[string]string{
		merges("allContainers", "Object{image: item.image, resources: Object.resources{limits: {'cpu': '1'}}}"): "",
		merges("allContainers", "Object{imag: 'a'}"):                                                            `did you mean "image"?`,
		merges("contaners", "Object{}"):                                                                         `did you mean "containers"?`,
		merges("", "Object{spec: Object.spec{hostname: 'a'}}"):                                                  "",
		merges("", "Object{spec: Object.spec{replicas: 1}}"):                                                    "undefined field 'replicas'",
	} {
		got := fmt.Sprint(compile(t, registrationv1.MatchResources{}, onPodSpec(mutation)).Lint().ToAggregate())
		if !strings.Contains(got, want) || want == "" && got != "<nil>" {
			t.Errorf("%s: got %s, want %q", mutation, got, want)
		}
	}
}

func podOf(t *testing.T, containers int) *rules.Request {
	request := creating(t, "{apiVersion: v1, kind: Pod}")
	items := make([]string, containers)
	for i := range items {
		items[i] = fmt.Sprintf(`{"name":"c%d","image":"a","env":[{"name":"a","value":"b"}]}`, i)
	}
	var err error
	if request.Object, err = rules.ParseObject(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"containers":[` + strings.Join(items, ",") + `]}}`); err != nil {
		t.Fatal(err)
	}
	return request
}

func TestMemoryFollowsWhatAMutationChanges(t *testing.T) {
	allocated := func(mutation string, containers int) uint64 {
		rule, request := compile(t, registrationv1.MatchResources{}, onPodSpec(mutation)), podOf(t, containers)
		var before, after runtime.MemStats
		// Some runs also refill pools.
		least := ^uint64(0)
		for range 8 {
			runtime.ReadMemStats(&before)
			if got, _, err := rule.Edit(t.Context(), request); err != nil || got == request.Object {
				t.Fatalf("nothing changed: %v", err)
			}
			runtime.ReadMemStats(&after)
			least = min(least, after.TotalAlloc-before.TotalAlloc)
		}
		return least
	}
	for mutation, factor := range map[string]uint64{
		merges("", "Object{metadata: Object.metadata{labels: {'a': 'b'}}}"):                                                              2,
		patches("", "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'a'}]"):                                                        2,
		merges("allContainers", "Object{image: 'b'}"):                                                                                    150,
		merges("", "Object{spec: Object.spec{containers: podSpec.containers.map(c, Object.spec.containers{name: c.name, image: 'b'})}}"): 150,
	} {
		if small, large := allocated(mutation, 50), allocated(mutation, 5000); large > factor*small {
			t.Errorf("%s: %d bytes for 50 containers, and %d for 5,000", mutation, small, large)
		}
	}
}

func TestAMutationStopsWhenItsCallerHasGone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	onBothEvaluators(t, "", onPodSpec(merges("allContainers", "Object{image: 'b'}")), registrationv1.MatchResources{}, func(t *testing.T, rule *rules.Rule) {
		if _, _, err := rule.Edit(ctx, podOf(t, 3)); err == nil || !strings.Contains(err.Error(), context.Canceled.Error()) {
			t.Errorf("got %v", err)
		}
	})
}

func TestImageReferences(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	const describe = `isImage(item.image) ? [image(item.image)].map(i, [i.registry(), i.repository(), i.tag(), i.digest(), i.identifier(),
  string(parseImageReference(item.image).containsDigest())].join('|'))[0] : 'no image'`
	onBothEvaluators(t, "", onPodSpec(merges("containers", "Object{image: "+describe+"}")), registrationv1.MatchResources{}, func(t *testing.T, rule *rules.Rule) {
		for reference, want := range map[string]string{
			"nginx":                           "index.docker.io|library/nginx|latest||latest|false",
			"docker.io/shop/web:1":            "index.docker.io|shop/web|1||1|false",
			"localhost:5000/a/b/c:v2":         "localhost:5000|a/b/c|v2||v2|false",
			"r.example/a:1@" + digest:         "r.example|a||" + digest + "|" + digest + "|true",
			"Not An Image":                    "no image",
			"":                                "no image",
			strings.Repeat("a.", 600) + "b/c": "no image",
		} {
			got, _, err := rule.Edit(t.Context(), creating(t, fmt.Sprintf("{apiVersion: v1, kind: Pod, spec: {containers: [{image: %q}]}}", reference)))
			if !strings.Contains(got.JSON(), `"image":"`+want+`"`) {
				t.Errorf("%q gave %s, %v", reference, got.JSON(), err)
			}
		}
	})
}

func TestEverydayMutationsStayCompiled(t *testing.T) {
	var handOvers []bool
	options := rules.CELOptions{Evaluated: func(handedOver bool) { handOvers = append(handOvers, handedOver) }}
	rule, err := cel.New().Compile(rules.Settings{Environment: rules.Environment{CEL: options}, Values: parse(t, onPodSpec(
		merges("allContainers", "Object{?image: image(item.image).registry() == 'a' ? optional.none() : optional.of('a/' + item.image)}"),
		merges("allContainers", "Object{?securityContext: optional.of(Object.securityContext{capabilities: {'drop': ['ALL']}})}"),
		patches("", "[JSONPatch{op: 'add', path: '/metadata/labels', value: {}}] + [JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('a/b'), value: 'c'}]"),
	))})
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := rule.Edit(t.Context(), podOf(t, 2)); err != nil || !cmp.Equal(handOvers, []bool{false, false, false}) {
		t.Errorf("hand-overs: %v, %v", handOvers, err)
	}
}
