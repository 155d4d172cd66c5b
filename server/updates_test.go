package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/server/servertest"
)

// mutatingRule takes further fields of the spec, each with a comma after it.
func mutatingRule(name, spec, settings string, mutations ...string) string {
	return fmt.Sprintf("---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: %s}, spec: {module: cel, %s settings: {%s mutations: [%s]}}}\n",
		name, spec, settings, strings.Join(mutations, ", "))
}

func podRule(name string, mutations ...string) string {
	return mutatingRule(name, "", "appliesTo: podSpec,", mutations...)
}

func merging(forEach, expression string) string {
	return fmt.Sprintf("{forEach: [%s], patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}", forEach, expression)
}

func patching(expression string) string {
	return fmt.Sprintf("{patchType: JSONPatch, jsonPatch: {expression: %q}}", expression)
}

func podWith(labels, spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {" + labels + "}}, spec: {" + spec + "}}"
}

func claimWith(labels, spec string) string {
	return strings.Replace(podWith(labels, spec), "Pod", "PersistentVolumeClaim", 1)
}

func holderOf(kind string) func(labels, spec string) string {
	return func(labels, spec string) string {
		return "{apiVersion: " + kind + ", metadata: {name: a, labels: {" + labels + "}}, spec: {template: {spec: {" + spec + "}}}}"
	}
}

var jobWith, deploymentWith = holderOf("batch/v1, kind: Job"), holderOf("apps/v1, kind: Deployment")

func expectObject(t *testing.T, got servertest.Result, want string) {
	t.Helper()
	var gotContent, wantContent map[string]any
	if err := yaml.Unmarshal([]byte(got.Object), &gotContent); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(want), &wantContent); err != nil {
		t.Fatal(err)
	}
	if difference := cmp.Diff(wantContent, gotContent); difference != "" || !got.Decision.GetAllowed() {
		t.Errorf("%v (-want +got):\n%s", got.Decision.GetFindings(), difference)
	}
}

var (
	mirrorRule   = podRule("mirror", merging("allContainers", "item.image.startsWith('m/') ? Object{} : Object{image: 'm/' + item.image}"))
	sidecarRule  = podRule("sidecar", merging("", "Object{spec: Object.spec{initContainers: [{'name': 's', 'image': 'm/s'}]}}"))
	hostnameRule = podRule("a-hostname", merging("", "Object{spec: Object.spec{hostname: 'h'}}"))
)

func tolerationRule(key string) string {
	return podRule("tolerate-"+key, merging("", fmt.Sprintf(
		"podSpec.?tolerations.orValue([]).exists(t, t.key == '%s') ? Object{} : Object{spec: Object.spec{tolerations: podSpec.?tolerations.orValue([]) + [{'key': '%[1]s'}]}}", key)))
}

func TestAnUnchangedManifestComesOutAsStored(t *testing.T) {
	const manifest = "containers: [{name: a, image: a, args: [run]}], tolerations: [{key: own}]"
	flag := func(name string) string {
		return podRule("flag-"+name, merging("containers", fmt.Sprintf("'%s' in item.?args.orValue([]) ? Object{} : Object{args: item.?args.orValue([]) + ['%[1]s', 'true']}", name)))
	}
	old := mirrorRule + sidecarRule + tolerationRule("old") + flag("b") + flag("d")
	// These have come since, and run before and after the others.
	newer := hostnameRule + flag("a") + flag("c") + flag("e") + tolerationRule("new") + tolerationRule("zzz") + podRule("a-tty", merging("allContainers", "Object{tty: true}")) +
		podRule("twice", patching("[JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 'a', 'image': 'm/a'}}]")) +
		podRule("a-strip", patching("[JSONPatch{op: 'remove', path: '/spec/tolerations/0'}]"))
	for kind, object := range map[string]func(labels, spec string) string{"Pod": podWith, "Job": jobWith, "Deployment": deploymentWith} {
		stored := servertest.Decide(t, servertest.New(t, old, cel.New()), servertest.Request{Object: object("", manifest)}).Object
		if !strings.Contains(stored, "m/a") || !strings.Contains(stored, "m/s") {
			t.Fatalf("created %s", stored)
		}
		for name, policies := range map[string]string{"the same rules": old, "newer rules": old + newer} {
			t.Run(kind+", "+name, func(t *testing.T) {
				decider := servertest.New(t, policies, cel.New())
				// A replace sends the manifest, and an apply what is stored with the manifest's own values.
				for _, written := range []string{object("", manifest), strings.Replace(stored, "m/a", "a", 1), stored} {
					expectObject(t, servertest.Decide(t, decider, servertest.Request{Object: written, OldObject: stored}), stored)
				}
			})
		}
	}
}

func TestAnUpdateMutatesWhatItsWriterChanged(t *testing.T) {
	const (
		two, bumped = "containers: [{name: a, image: a}, {name: b, image: b}]", "containers: [{name: a, image: a2}, {name: b, image: b}]"
		onlyFirst   = "containers: [{name: a, image: m/a2}, {name: b, image: b}]"
		onWorkloads = `match: {resourceRules: [{apiGroups: ["", apps], apiVersions: [v1], resources: [pods, deployments], operations: [CREATE, UPDATE]}]},`
	)
	stamp := merging("", "Object{metadata: Object.metadata{labels: {'seen': 'x'}}}")
	inTemplate := func(value string) string {
		return merging("", "Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{?hostname: "+value+"}}}}")
	}
	for name, c := range map[string]struct{ policies, old, written, want, subresource string }{
		"a Pod's new image": {mirrorRule + sidecarRule + hostnameRule, podWith("", two), podWith("", bumped), podWith("", onlyFirst), ""},
		"a debug container": {mirrorRule + sidecarRule, podWith("", two), podWith("", two+", ephemeralContainers: [{name: d, image: d}]"),
			podWith("", two+", ephemeralContainers: [{name: d, image: m/d}]"), "ephemeralcontainers"},
		"a resize": {podRule("cap", merging("containers", "Object{resources: {'limits': {'cpu': '2', 'memory': '1'}}}")),
			podWith("", "containers: [{name: a, resources: {limits: {cpu: '1'}}}, {name: b}]"), podWith("", "containers: [{name: a, resources: {limits: {cpu: '9'}}}, {name: b}]"),
			podWith("", "containers: [{name: a, resources: {limits: {cpu: '2'}}}, {name: b}]"), "resize"},
		"a debug container's mount of a volume that the Pod lacks": {
			podRule("ca", merging("", "Object{spec: Object.spec{volumes: [{'name': 'ca'}]}}"), merging("allContainers", "Object{tty: true, volumeMounts: [{'name': 'ca', 'mountPath': '/ca'}]}")),
			podWith("", two), podWith("", two+", ephemeralContainers: [{name: d}]"), podWith("", two+", ephemeralContainers: [{name: d, tty: true}]"), "ephemeralcontainers"},
		"what follows from a resize": {podRule("equal", merging("containers", "Object{resources: {'limits': item.resources.requests}}")),
			podWith("", "containers: [{name: a, resources: {requests: {cpu: '1'}, limits: {cpu: '1'}}}]"), podWith("", "containers: [{name: a, resources: {requests: {cpu: '2'}, limits: {cpu: '1'}}}]"),
			podWith("", "containers: [{name: a, resources: {requests: {cpu: '2'}, limits: {cpu: '2'}}}]"), "resize"},
		"what follows from a Pod's label, but for its spec": {
			podRule("scrape", merging("", "has(podMetadata.labels.scrape) ? Object{metadata: Object.metadata{labels: {'port': 'x'}}, spec: Object.spec{hostname: 'h'}} : Object{}")),
			podWith("a: b", two), podWith("scrape: z", two), podWith("scrape: z, port: x", two), ""},
		"a Pod's label": {podRule("labels", merging("", "Object{metadata: Object.metadata{labels: {'team': 'a', 'newer': 'x'}}}")) + mirrorRule,
			podWith("team: a", two), podWith("team: b", two), podWith("team: a", two), ""},
		"a Pod's new toleration": {podRule("cap", merging("tolerations", "Object{tolerationSeconds: 5}")),
			podWith("", "tolerations: [{key: a}]"), podWith("", "tolerations: [{key: a}, {key: b}]"), podWith("", "tolerations: [{key: a}, {key: b, tolerationSeconds: 5}]"), ""},
		"a Pod on which a mutation fails": {podRule("broken", merging("", "Object{spec: Object.spec{hostname: podSpec.missing}}")),
			podWith("", two), podWith("a: b", bumped), podWith("a: b", bumped), ""},
		"a changed template, but for its untouched container": {mirrorRule + hostnameRule, deploymentWith("", two), deploymentWith("", bumped), deploymentWith("", "hostname: h, "+onlyFirst), ""},
		"a change that its pods would not get again": {
			mutatingRule("once", `matchConditions: [{name: new, expression: "!has(object.spec.template.spec.hostname)"}],`, "appliesTo: podSpec,",
				merging("allContainers", "Object{tty: true}"), merging("", "Object{spec: Object.spec{hostname: 'h'}}")),
			deploymentWith("", two), deploymentWith("", bumped), deploymentWith("", "hostname: h, containers: [{name: a, image: a2, tty: true}, {name: b, image: b, tty: true}]"), ""},
		"a rule that selects the workload, and not its pods": {
			mutatingRule("selected", "match: {objectSelector: {matchLabels: {a: b}}},", "appliesTo: podSpec,", merging("allContainers", "Object{tty: true}")),
			deploymentWith("a: b", two), deploymentWith("a: b", bumped), deploymentWith("a: b", "containers: [{name: a, image: a2, tty: true}, {name: b, image: b, tty: true}]"), ""},
		"an untouched container that validation would refuse": {
			mirrorRule + "---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: mirrored}, spec: {module: cel, settings: {appliesTo: podSpec, " +
				"validations: [{forEach: allContainers, expression: \"item.image.startsWith('m/')\"}]}}}\n",
			deploymentWith("", two), deploymentWith("", bumped), deploymentWith("", "containers: [{name: a, image: m/a2}, {name: b, image: m/b}]"), ""},
		"a volume that goes with its mounts": {
			podRule("strip", patching("[JSONPatch{op: 'add', path: '/spec/volumes', value: []}, JSONPatch{op: 'add', path: '/spec/containers/0/volumeMounts', value: []}]")),
			deploymentWith("", "volumes: [{name: v}], containers: [{name: a, volumeMounts: [{name: v}]}]"),
			deploymentWith("", "hostname: h, volumes: [{name: v}], containers: [{name: a, volumeMounts: [{name: v}]}]"),
			deploymentWith("", "hostname: h, volumes: [], containers: [{name: a, volumeMounts: []}]"), ""},

		"a whole object that has changed": {mutatingRule("stamp", onWorkloads, "", stamp), podWith("", two), podWith("a: b", two), podWith("a: b, seen: x", two), ""},
		"a whole object that has not":     {mutatingRule("stamp", onWorkloads, "", stamp), podWith("", two), podWith("", two), podWith("", two), ""},
		"unless existing violations are denied": {mutatingRule("stamp", onWorkloads+"existingViolations: deny,", "", stamp),
			podWith("", two), podWith("", two), podWith("seen: x", two), ""},
		"a whole object's untouched template": {mutatingRule("host", onWorkloads, "", stamp, inTemplate("optional.of('h')")),
			deploymentWith("", two), deploymentWith("a: b", two), deploymentWith("a: b, seen: x", two), ""},
		"unless the writer's change asks for it": {mutatingRule("host", onWorkloads, "", inTemplate("object.metadata.labels.?host")),
			deploymentWith("", two), deploymentWith("host: h", two), deploymentWith("host: h", "hostname: h, "+two), ""},
		"a whole object's untouched field, which may be immutable": {
			mutatingRule("class", `match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [UPDATE]}]},`, "",
				stamp, merging("", "Object{spec: Object.spec{storageClassName: 'fast', volumeName: object.spec.volumeName.upperAscii()}}")),
			claimWith("", "volumeName: V"), claimWith("a: b", "volumeName: w"), claimWith("a: b, seen: x", "volumeName: W"), ""},
		"a whole Pod's fixed spec": {mutatingRule("host", onWorkloads, "", stamp, merging("", "Object{spec: Object.spec{hostname: 'h'}}")),
			podWith("", two), podWith("", bumped), podWith("seen: x", bumped), ""},
	} {
		t.Run(name, func(t *testing.T) {
			request := servertest.Request{Object: c.written, OldObject: c.old}
			if c.subresource != "" {
				request.Target = &gavelv1.Target{Version: "v1", Resource: "pods", Subresource: c.subresource}
			}
			expectObject(t, servertest.Decide(t, servertest.New(t, c.policies, cel.New()), request), c.want)
		})
	}
}

func TestAnUpdateThatMakesAMutationFailIsDenied(t *testing.T) {
	decider := servertest.New(t, podRule("parse", merging("containers", "Object{image: image(item.image).repository()}")), cel.New())
	got := servertest.Decide(t, decider, servertest.Request{OldObject: podWith("", "containers: [{name: a, image: aa}]"), Object: podWith("", "containers: [{name: a, image: 'N O'}]")})
	if findings := got.Decision.GetFindings(); got.Decision.GetAllowed() || len(findings) != 1 || findings[0].GetRule() != "parse" {
		t.Errorf("got %v", got.Decision)
	}
}

func TestOrderComesBeforeName(t *testing.T) {
	var policies string
	for name, order := range map[string]string{"a": "order: 1,", "b": "", "c": "order: 0,", "d": "order: -5,"} {
		policies += mutatingRule(name, order, "appliesTo: podSpec,", merging("", "Object{spec: Object.spec{hostname: podSpec.hostname + '"+name+"'}}"))
	}
	expectObject(t, servertest.Decide(t, servertest.New(t, policies, cel.New()), servertest.Request{Object: podWith("", "hostname: x")}), podWith("", "hostname: xdbca"))
}

func TestConditionsCanParseImages(t *testing.T) {
	decider := servertest.New(t, mutatingRule("hub", `matchConditions: [{name: hub, expression: "image(object.spec.containers[0].image).registry() == 'index.docker.io'"}],`,
		"appliesTo: podSpec,", merging("", "Object{spec: Object.spec{hostname: 'h'}}")), cel.New())
	for image, added := range map[string]string{"nginx": "hostname: h, ", "r.example/nginx": ""} {
		spec := "containers: [{image: " + image + "}]"
		expectObject(t, servertest.Decide(t, decider, servertest.Request{Object: podWith("", spec)}), podWith("", added+spec))
	}
}

// wrapping is someone's module that adds to what the cel module does.
type wrapping struct {
	rules.Module
	hostname any
}

func (w wrapping) Compile(settings rules.Settings) (*rules.Rule, error) {
	rule, err := w.Module.Compile(settings)
	inner := rule.Mutate
	rule.Mutate = func(ctx context.Context, request *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
		defer func() { object.Object["spec"].(map[string]any)["hostname"] = w.hostname }()
		return inner(ctx, request, object)
	}
	return rule, err
}

func TestAModulesOwnMutateRunsAndIsChecked(t *testing.T) {
	request := servertest.Request{Object: podWith("", "containers: [{image: a}]")}
	expectObject(t, servertest.Decide(t, servertest.New(t, mirrorRule, wrapping{cel.New(), "h"}), request), podWith("", "hostname: h, containers: [{image: m/a}]"))
	for want, hostname := range map[string]any{"spec.hostname: must be a string": 1, "limit of 32 MiB": strings.Repeat("x", gavelv1.MaxMessageBytes)} {
		got := servertest.Decide(t, servertest.New(t, mirrorRule, wrapping{cel.New(), hostname}), request).Decision
		if findings := got.GetFindings(); got.GetJsonPatch() != "" || len(findings) != 1 || findings[0].GetRule() != "mirror" || !strings.Contains(findings[0].GetMessage(), want) {
			t.Errorf("got %.500v, want %q", got, want)
		}
	}
}
