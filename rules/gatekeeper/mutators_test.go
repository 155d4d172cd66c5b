package gatekeeper_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/moduletest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

const (
	toPods    = "applyTo: [{groups: [''], versions: [v1], kinds: [Pod]}]"
	plainPod  = "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: {containers: [{name: app, image: app}]}}"
	goldShop  = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}"
	widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true}]}}`
)

// mutatorOf takes Kind/name, and a spec on one line.
func mutatorOf(name, spec string) string {
	kind, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("---\napiVersion: mutations.gatekeeper.sh/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind, name, spec)
}

func labelling(name, match string) string {
	return mutatorOf("AssignMetadata/"+name, fmt.Sprintf("{location: metadata.labels.%s, match: {%s}, parameters: {assign: {value: x}}}", name, match))
}

func fileText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func objectIn(t testing.TB, text string) *rules.Object {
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

func expectMutated(t *testing.T, result servertest.Result, want string) {
	t.Helper()
	if findings := result.Decision.GetFindings(); len(findings) > 0 {
		t.Errorf("got the findings %v", findings)
	}
	if diff := cmp.Diff(objectIn(t, want).Unstructured(), objectIn(t, result.Object).Unstructured()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMutatorCases(t *testing.T) {
	var file struct {
		Cases []struct {
			Name, Fails             string
			Mutators                map[string]map[string]json.RawMessage
			Before, After, Metadata json.RawMessage
		}
	}
	if err := yaml.UnmarshalStrict([]byte(fileText(t, "testdata/mutators.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	widget := func(metadata, spec json.RawMessage) string {
		if metadata == nil {
			metadata = []byte(`{"labels": {"app": "web"}}`)
		}
		return fmt.Sprintf(`{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "web", "namespace": "shop", %s, "spec": %s}`, metadata[1:], spec)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			policies := "---\n" + widgetCRD + "\n"
			for name, spec := range c.Mutators {
				if spec["applyTo"] == nil && !strings.HasPrefix(name, "AssignMetadata/") {
					spec["applyTo"] = []byte(`[{"groups": ["example.com"], "versions": ["v1"], "kinds": ["Widget"]}]`)
				}
				policies += mutatorOf(name, string(moduletest.Encode(t, spec)))
			}
			result := servertest.Decide(t, servertest.New(t, policies, gatekeeper.New()), servertest.Request{Object: widget(nil, c.Before), State: goldShop})
			if c.Fails == "" {
				if c.After == nil {
					c.After = c.Before
				}
				expectMutated(t, result, widget(c.Metadata, c.After))
				return
			}
			findings := result.Decision.GetFindings()
			if result.Decision.GetAllowed() || len(findings) != 1 || !strings.HasPrefix(findings[0].GetRule()+": "+findings[0].GetMessage(), c.Fails) || findings[0].GetReason() != "InternalError" {
				t.Errorf("got %v, want the failure %q", result.Decision, c.Fails)
			}
		})
	}
}

func TestTheLibrarysMutators(t *testing.T) {
	folder := testcluster.External(t, "conformance/gatekeeper-mutators")
	var file struct {
		Cases []struct {
			Name, Object, Expected string
			Mutators               []string
			Changed                bool
		}
	}
	if err := yaml.Unmarshal([]byte(fileText(t, folder, "cases.yaml")), &file); err != nil || len(file.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			var policies string
			for _, mutator := range c.Mutators {
				policies += "\n---\n" + fileText(t, folder, mutator)
			}
			result := servertest.Decide(t, servertest.New(t, policies, gatekeeper.New()), servertest.Request{Object: fileText(t, folder, c.Object)})
			expectMutated(t, result, fileText(t, folder, c.Expected))
			if changed := result.Decision.GetJsonPatch() != ""; changed != c.Changed {
				t.Errorf("got the patch %q", result.Decision.GetJsonPatch())
			}
		})
	}
}

func TestWhatMutatorsAreSent(t *testing.T) {
	config := func(process string) string {
		return "---\n{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: config}, spec: {match: [{excludedNamespaces: [sh*], processes: [" + process + "]}]}}\n"
	}
	onUpdate := mutatorOf("Assign/a", "{applyTo: [{groups: [''], versions: [v1], kinds: [Pod], operations: [UPDATE]}], location: spec.hostname, parameters: {assign: {value: a}}}")
	for _, c := range []struct {
		name, policies string
		request        servertest.Request
		changes        bool
	}{
		{"an update that changes nothing", labelling("a", ""), servertest.Request{Object: plainPod, OldObject: plainPod}, true},
		{"a deletion", labelling("a", ""), servertest.Request{OldObject: plainPod}, false},
		{"the operation of applyTo", onUpdate, servertest.Request{Object: plainPod, OldObject: plainPod}, true},
		{"another operation", onUpdate, servertest.Request{Object: plainPod}, false},
		{"a subresource", onUpdate, servertest.Request{Object: plainPod, OldObject: plainPod, Target: &gavelv1.Target{Version: "v1", Resource: "pods", Subresource: "resize"}}, false},
		{"only the old object matches", labelling("a", "name: old"), servertest.Request{Object: plainPod, OldObject: strings.Replace(plainPod, "web", "old", 1)}, false},
		{"a namespace that the Config excludes", labelling("a", "") + config("mutation-webhook"), servertest.Request{Object: plainPod}, false},
		{"one that it excludes from validation", labelling("a", "") + config("webhook"), servertest.Request{Object: plainPod}, true},
		{"Gatekeeper's own kind", labelling("a", ""), servertest.Request{
			Object: "{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: config}}",
			Target: &gavelv1.Target{Group: "config.gatekeeper.sh", Version: "v1alpha1", Resource: "configs"},
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			decision := servertest.Decide(t, servertest.New(t, c.policies, gatekeeper.New()), c.request).Decision
			if !decision.GetAllowed() || (decision.GetJsonPatch() != "") != c.changes {
				t.Errorf("got %v, want a change: %t", decision, c.changes)
			}
		})
	}
}

// chain takes three passes: c's label makes b match, and b's makes a match.
var chain = labelling("a", "labelSelector: {matchLabels: {b: x}}") + labelling("b", "labelSelector: {matchLabels: {c: x}}") + labelling("c", "")

func TestAnExceptionSparesOneMutatorInEveryPass(t *testing.T) {
	const exception = "---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: spare}, spec: {rules: [AssignMetadata/b], owner: a, reason: a, expires: '2999-01-01T00:00:00Z'}}"
	result := servertest.Decide(t, servertest.New(t, chain+labelling("d", "")+exception, gatekeeper.New()), servertest.Request{Object: plainPod})
	if diff := cmp.Diff(map[string]string{"c": "x", "d": "x"}, objectIn(t, result.Object).Labels()); diff != "" {
		t.Error(diff)
	}
	if findings := result.Decision.GetFindings(); len(findings) != 1 || findings[0].GetRule() != "AssignMetadata/b" || findings[0].GetException() != "spare" {
		t.Errorf("got %v, want one excused finding", findings)
	}
}

func TestAnExplanationNamesEachMutator(t *testing.T) {
	response, err := servertest.New(t, chain, gatekeeper.New()).Decide(t.Context(), &gavelv1.DecideRequest{
		Explain: true, Admission: &gavelv1.Admission{Object: &gavelv1.Object{Form: &gavelv1.Object_Json{Json: objectIn(t, plainPod).JSON()}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, step := range response.GetDecision().GetSteps() {
		got = append(got, step.GetRule()+": "+step.GetDetail()+step.GetNotIdempotent())
	}
	if diff := cmp.Diff([]string{
		"AssignMetadata/a: match.labelSelector does not select the object",
		"AssignMetadata/b: match.labelSelector does not select the object",
		"AssignMetadata/c: /metadata/labels",
		"AssignMetadata/b: /metadata/labels/b",
		"AssignMetadata/a: /metadata/labels/a",
	}, got); diff != "" {
		t.Error(diff)
	}
}

// expectProblems checks all that lint says. Each is wanted as "LINE: error: ... PART", or with "warning".
func expectProblems(t *testing.T, policies string, want ...string) {
	t.Helper()
	var got []string
	for _, problem := range server.Lint(servertest.Options(t, policies, gatekeeper.New()), time.Now()) {
		got = append(got, fmt.Sprintf("%d: %s: %s", problem.Line, map[bool]string{true: "warning", false: "error"}[problem.Warning], problem.Message))
	}
	if !slices.EqualFunc(got, want, func(got, want string) bool {
		start, rest, _ := strings.Cut(want, " ... ")
		return strings.HasPrefix(got, start) && strings.Contains(got, rest)
	}) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMistakesInMutators(t *testing.T) {
	const value = "parameters: {assign: {value: a}}"
	tests := func(conditions string) string {
		return "location: spec.a.b, parameters: {assign: {value: a}, pathTests: [" + conditions + "]}"
	}
	for _, c := range []struct{ kind, spec, want string }{
		{"Assign", "location: metadata.labels.a, " + value, "only an AssignMetadata may change metadata"},
		{"Assign", "location: 'spec.a[name: *]', " + value, "may not end in *"},
		{"Assign", "location: 'spec.a[name: *].name', " + value, "may not change the key"},
		{"Assign", "location: 'spec.a[name: b]', parameters: {assign: {value: {name: c}}}", `must be a mapping whose "name" is "b"`},
		{"Assign", "location: 'spec.a[name: b]', parameters: {assign: {fromMetadata: {field: name}}}", "must be a mapping"},
		{"Assign", "location: 'spec.a[0]', " + value, "at character 8"},
		{"Assign", value, "spec.location: Required"},
		{"Assign", "location: spec.a, parameters: {assign: {value: null}}", "exactly one of"},
		{"Assign", "location: spec.a, parameters: {assign: {value: a, fromMetadata: {field: name}}}", "exactly one of"},
		{"Assign", "location: spec.a, parameters: {assign: {fromMetadata: {field: uid}}}", "fromMetadata.field"},
		{"Assign", "location: spec.a, parameter: {}", `did you mean "parameters"?`},
		{"Assign", "location: spec.a, match: {namespaces: ['a*b']}, " + value, "spec.match.namespaces[0]"},
		{"Assign", tests("{subPath: spec.b, condition: MustExist}"), "must be a prefix"},
		{"Assign", tests("{subPath: spec.a.b.c, condition: MustExist}"), "must be a prefix"},
		{"Assign", tests("{subPath: spec.a, condition: Exists}"), "pathTests[0].condition"},
		{"Assign", tests("{subPath: spec.a, condition: MustNotExist}, {subPath: spec.a.b, condition: MustExist}"), "pathTests[1]: MustExist on spec.a.b contradicts"},
		{"Assign", tests("{subPath: spec.a, condition: MustExist}, {subPath: spec.a, condition: MustNotExist}"), "contradicts"},
		{"AssignMetadata", "location: metadata.name, " + value, "must be metadata.labels.KEY"},
		{"AssignMetadata", "location: metadata.labels.a.b, " + value, "with quotes"},
		{"AssignMetadata", "location: metadata.labels.a, parameters: {assign: {value: true}}", "must be a string"},
		{"ModifySet", "location: 'spec.a[name: b]', parameters: {values: {fromList: [a]}}", "must end in a field"},
		{"ModifySet", "location: spec.a, parameters: {operation: remove, values: {fromList: [a]}}", "parameters.operation"},
		{"ModifySet", "location: spec.a, parameters: {values: {fromList: a}}", "must be a list"},
		{"AssignImage", "location: spec.a", "at least one of"},
		{"AssignImage", "location: spec.a, parameters: {assignDomain: mirror}", "assignDomain"},
		{"AssignImage", "location: spec.a, parameters: {assignPath: example.com/a}", "read as a domain"},
		{"AssignImage", "location: spec.a, parameters: {assignPath: 'a:1'}", "assignPath"},
		{"AssignImage", "location: spec.a, parameters: {assignTag: latest}", "assignTag"},
	} {
		t.Run(c.spec, func(t *testing.T) {
			if c.kind != "AssignMetadata" {
				c.spec += ", " + toPods
			}
			expectProblems(t, labelling("sound", "")+mutatorOf(c.kind+"/a", "{"+c.spec+"}"), "10: error: ... "+c.want)
		})
	}
	t.Run("no applyTo", func(t *testing.T) {
		expectProblems(t, mutatorOf("Assign/a", "{location: spec.a, "+value+"}"), "5: error: ... spec.applyTo: Required")
	})
	t.Run("external data, at its line", func(t *testing.T) {
		expectProblems(t, mutatorOf("AssignMetadata/a", "\n  location: metadata.labels.a\n  parameters:\n    assign:\n      externalData:\n        provider: p"),
			"9: error: ... externalData: external data is not supported")
	})
}

func TestWarningsOfMutators(t *testing.T) {
	assign := func(name, more string) string {
		return mutatorOf("Assign/"+name, "{parameters: {assign: {value: a}}, "+more+"}") + labelling("beside-"+name, "")
	}
	expectProblems(t, assign("a", toPods+", location: 'spec.a[name: *].b'")+assign("b", toPods+", location: spec.a.b"),
		`5: warning: ... takes spec.a of kind Pod for a list with the key "name", and Assign/b takes it for a map`, "15: warning: ... and Assign/a takes it for a list")
	expectProblems(t, assign("a", "location: 'spec.containers[name: *].imagePullPolcy', "+toPods), `5: warning: ... has no effect on a Pod: spec.containers[0].imagePullPolcy`)
	expectProblems(t, assign("a", "location: 'spec.containers[name: a].resources.limits.cpu', "+toPods))
	expectProblems(t, assign("a", "location: spec.a, applyTo: [{groups: ['*'], versions: [v1], kinds: [Pod]}]"), "5: warning: ... applyTo has no wildcards")
	expectProblems(t, assign("a", "location: spec.a, match: {kinds: [{kinds: [Service]}]}, "+toPods), "5: warning: ... match.kinds names none of its kinds")
	expectProblems(t, assign("a", "location: spec.a, applyTo: [{groups: [''], versions: [v1], kinds: [Pod], operations: [DELETE]}]"), "5: warning: ... only CREATE and UPDATE")
	expectProblems(t, assign("a", "location: spec.a, applyTo: [{groups: [''], versions: [v1], kinds: [pod]}]"), "5: warning: ... matches nothing")
}

func BenchmarkMutators(b *testing.B) {
	var policies string
	for _, field := range []string{"allowPrivilegeEscalation", "privileged", "readOnlyRootFilesystem", "runAsNonRoot"} {
		policies += mutatorOf("Assign/"+strings.ToLower(field), fmt.Sprintf("{%s, location: 'spec.containers[name: *].securityContext.%s', parameters: {assign: {value: false}}}", toPods, field))
	}
	policies += mutatorOf("AssignImage/mirror", "{"+toPods+", location: 'spec.containers[name: *].image', parameters: {assignDomain: mirror.example.com}}")
	engine := servertest.New(b, policies, gatekeeper.New())
	for _, c := range []struct{ name, object string }{
		{"all five change a Pod", objectIn(b, plainPod).JSON()},
		{"none changes it again", servertest.Decide(b, engine, servertest.Request{Object: plainPod}).Object},
		{"another kind", objectIn(b, goldShop).JSON()},
	} {
		b.Run(c.name, func(b *testing.B) {
			request := &gavelv1.DecideRequest{Phase: gavelv1.Phase_PHASE_MUTATE, Admission: &gavelv1.Admission{Object: &gavelv1.Object{Form: &gavelv1.Object_Json{Json: c.object}}}}
			b.ReportAllocs()
			for b.Loop() {
				if response, err := engine.Decide(b.Context(), request); !response.GetDecision().GetAllowed() {
					b.Fatal(response, err)
				}
			}
		})
	}
}
