package cel_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/cel-go/common/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/celgen"
)

// sharedNames has lookups and variables of which each expression uses few.
const sharedNames = `appliesTo: podSpec,
  lookups: [
    {name: owner, kind: {apiVersion: apps/v1, kind: Deployment}, ownerOf: object},
    {name: account, kind: {apiVersion: v1, kind: ServiceAccount}, byName: "podSpec.?serviceAccountName.orValue('')"},
    {name: next, kind: {apiVersion: v1, kind: ConfigMap}, byName: "lookups.account == null ? '' : 'a'"},
    {name: own, kind: {apiVersion: v1, kind: ConfigMap}, byName: "request.userInfo.?username.orValue('')"}],
  variables: [
    {name: meta, expression: object.metadata},
    {name: labels, expression: "variables.meta.?labels.orValue({})"},
    {name: count, expression: "size(podSpec.containers)"},
    {name: who, expression: request.userInfo},
    {name: whole, expression: request}]`

func TestDependsOn(t *testing.T) {
	const pod = "spec.template."
	request := creating(t, `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a, finalizers: [x]},
		spec: {replicas: 1, template: {spec: {containers: [{name: a, image: b}]}}}}`)
	for expression, want := range map[string]string{
		"podMetadata.?labels.?team.hasValue()":                                       pod + "metadata.labels.team",
		"has(podMetadata.labels) && 'example.com/team' in podMetadata.labels":        pod + "metadata.labels[example.com/team]",
		"object != null && object.spec.replicas > 1 && has(object.spec.paused)":      "spec.paused spec.replicas",
		"has(object.spec.template.spec) && podSpec.containers[0].image == ''":        pod + "spec.containers[0].image",
		"podSpec.containers[0].name == '' && variables.count > 1":                    pod + "spec.containers",
		"podSpec.containers[object.spec.replicas].name == ''":                        "spec.replicas " + pod + "spec.containers",
		"has(variables.labels.team)":                                                 "metadata.labels.team",
		"object.metadata.?labels.orValue({'team': 'a'}).team == ''":                  "metadata.labels",
		"size(variables.labels) > 0 && has(variables.labels.team)":                   "metadata.labels",
		"'a]b' in variables.labels":                                                  "metadata.labels",
		"'*' in variables.labels":                                                    "metadata.labels",
		"'keep' in object.metadata.finalizers":                                       "metadata.finalizers",
		"'0' in object.metadata.finalizers":                                          "metadata.finalizers",
		"object.metadata.finalizers.all(object, object == '')":                       "metadata.finalizers",
		"[1].all(object, .object.spec.replicas > object)":                            "spec.replicas",
		"lookups.owner != null":                                                      "metadata.ownerReferences",
		"lookups.next != null && object.kind == ''":                                  "kind " + pod + "spec.serviceAccountName",
		"request.operation == 'DELETE' || has(variables.labels.a)":                   "metadata.labels.a",
		"oldObject != null && oldObject.spec.replicas == object.spec.replicas":       "spec.replicas",
		"has(oldObject.metadata.labels.unlocked) || has(variables.labels.urgent)":    "",
		"size(object) == 0 && has(variables.labels.a)":                               "",
		"request.name == 'b'":                                                        "",
		"has(variables.labels.a) && now.getFullYear() > 0":                           "",
		"has(variables.labels.a) && variables.who.username == ''":                    "",
		"has(variables.labels.a) && lookups.own != null":                             "",
		"has(variables.labels.a) && dyn(variables).count > 0":                        "",
		"has(variables.labels.a) && authorizer.path('/a').check('get').allowed()":    "",
		"has(variables.labels.a) && authorizer.requestResource.check('a').allowed()": "",
	} {
		rule := compile(t, registrationv1.MatchResources{}, fmt.Sprintf("{%s, validations: [{expression: %q}]}", sharedNames, expression))
		result, err := rule.Validate(t.Context(), request)
		if err != nil || len(result.Findings) != 1 {
			t.Fatalf("%s: %+v, %v", expression, result, err)
		}
		if got := strings.Join(result.Findings[0].DependsOn, " "); got != want {
			t.Errorf("%s depends on %q, want %q", expression, got, want)
		}
	}
}

func TestItemsDependOnTheirOwnPaths(t *testing.T) {
	request := creating(t, "{apiVersion: v1, kind: Pod, limit: 1, list: [{size: 2}, {}], map: {a.b: {}, 'c]': {}}, long: ["+strings.Repeat("{size: 2}, ", 1001)+"]}")
	result, err := compile(t, pods, "{validations: [{forEach: [list, map], expression: item.size < object.limit}, {forEach: long, expression: item.size < object.limit}]}").Validate(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, finding := range result.Findings {
		if finding.DependsOn != nil {
			got = append(got, finding.Field+": "+strings.Join(finding.DependsOn, " "))
		}
	}
	want := []string{"list[1]: limit list[1]", "map[a.b]: limit map[a.b]", "map[c]]: limit list map", ": limit long"}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestReadsUser(t *testing.T) {
	for part, want := range map[string]bool{
		`validations: [{expression: "request.operation == 'CREATE' && variables.whole.name != ''"}]`:                                                       false,
		`validations: [{expression: "podSpec.containers.all(request, request.userInfo == '')"}]`:                                                           false,
		`validations: [{expression: "request.userInfo.username != ''"}]`:                                                                                   true,
		`validations: [{expression: "dyn(request)['user' + 'Info'] != null"}]`:                                                                             true,
		`validations: [{expression: "variables.whole.userInfo.username != ''"}]`:                                                                           true,
		`validations: [{expression: "lookups.own != null"}]`:                                                                                               true,
		`validations: [{expression: "authorizer.requestResource.check('get').allowed()"}]`:                                                                 true,
		`validations: [{expression: "false", messageExpression: "string(variables.who.username)"}]`:                                                        true,
		`mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{hostname: request.userInfo.username}}"}}]`: true,
	} {
		if got := compile(t, registrationv1.MatchResources{}, "{"+sharedNames+", "+part+"}").ReadsUser; got != want {
			t.Errorf("%s: %v", part, got)
		}
	}
}

func TestObjectsThatAgreeAtThePathsGetOneResult(t *testing.T) {
	environment, err := celenv.New("")
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	generator := celgen.New(environment.Env(), random)
	compared := 0
	for range 400 {
		generator.Forget()
		generator.Roots, generator.Names = []string{"object.m", "object.lm[0]", "object.?m.orValue({})"}, nil
		computed := generator.Expression(generator.Type(), 2)
		generator.Roots = append(generator.Roots, "object", "variables.path")
		generator.Names = []string{"variables.computed", "dyn(variables).computed"}
		guard := fmt.Sprintf([]string{"'a' in %s.ls", "'s' in %s.x", "has(%s.m)", "%s.?x.hasValue()", "%s.x != null", "variables.computed == %s.x"}[random.IntN(6)],
			generator.Roots[random.IntN(len(generator.Roots))])
		expression := fmt.Sprintf("(%s) == (%s)", guard, generator.Expression(types.BoolType, random.IntN(4)))
		// One of the two always has a finding.
		rule, err := cel.New().Compile(rules.Settings{Match: pods, Values: parse(t, fmt.Sprintf(
			"{variables: [{name: path, expression: object.m}, {name: computed, expression: %q}], validations: [{expression: %q}, {expression: %q}]}",
			computed, expression, "!("+expression+")"))})
		if err != nil {
			continue
		}
		judge := func(content any) []rules.Finding {
			object, err := celenv.Encode(content)
			if err != nil {
				t.Fatal(err)
			}
			// A spent budget has no findings.
			result, _ := rule.Validate(t.Context(), (&rules.Request{}).WithObject(object))
			return result.Findings
		}
		for range 6 {
			object := celgen.Object(random)
			findings := judge(object)
			if len(findings) == 0 || findings[0].DependsOn == nil {
				continue
			}
			var paths []fieldpath.Path
			for _, text := range findings[0].DependsOn {
				path, err := fieldpath.Parse(text)
				if err != nil {
					t.Fatal(err)
				}
				paths = append(paths, path)
			}
			compared++
			other := agreeing(random, object, paths)
			if difference := cmp.Diff(findings, judge(other), cmpopts.IgnoreFields(rules.Finding{}, "DependsOn")); difference != "" {
				both, _ := json.Marshal([]any{object, other})
				t.Fatalf("%s, where computed is %s, depends on more than %q:\n%s\n%s", expression, computed, findings[0].DependsOn, difference, both)
			}
		}
	}
	if compared < 1000 {
		t.Errorf("only %d pairs were compared", compared)
	}
}

// agreeing returns data that has the same values at the paths, and the same maps and lists on the way to
// them, which is what guards test. All else is changed.
func agreeing(random *rand.Rand, data any, paths []fieldpath.Path) any {
	if len(paths) == 0 {
		return celgen.Mutate(random, data, 1)
	}
	below := map[string][]fieldpath.Path{}
	for _, path := range paths {
		if len(path) == 0 {
			return data
		}
		below[path[0]] = append(below[path[0]], path[1:])
	}
	switch data := data.(type) {
	case map[string]any:
		members := celgen.Object(random)
		for _, key := range slices.Sorted(maps.Keys(below)) {
			delete(members, key)
			if member, found := data[key]; found {
				members[key] = agreeing(random, member, below[key])
			}
		}
		return members
	case []any:
		items := make([]any, len(data))
		for i, item := range data {
			items[i] = agreeing(random, item, below[strconv.Itoa(i)])
		}
		return items
	default:
		return data
	}
}
