package cli

import (
	"fmt"
	"strings"
	"testing"
)

const webDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {hostname: web, containers: [{name: app, image: "app:1"}]}}}}`

func patchingRule(name, operations string, more ...string) string {
	return celRuleOn(name, "", fmt.Sprintf("appliesTo: podSpec, mutations: [{patchType: JSONPatch, jsonPatch: {expression: %q}}]", operations), more...)
}

func patchingPolicy(conditions, operations string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicy, metadata: {name: r}, spec: {reinvocationPolicy: Never,
  matchConstraints: {%s}, mutations: [{patchType: JSONPatch, jsonPatch: {expression: %q}}], %s}}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: r}}`,
		including(onResources("''", "pods", "CREATE")), operations, conditions)
}

const appendsProxy = "[JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 'proxy', 'image': 'p:1'}}]"

func TestCheckWarnsOfAMutationThatCannotRunTwice(t *testing.T) {
	mirror := celRuleOn("mirror", "", `appliesTo: podSpec, mutations: [{forEach: allContainers, patchType: ApplyConfiguration,
	  applyConfiguration: {expression: "item.image.startsWith('m/') ? Object{} : Object{image: 'm/' + item.image}"}}]`)
	const again = `"r" changes its own output again, at /spec/`
	for name, c := range map[string]struct{ policies, want string }{
		"it appends":                    {patchingRule("r", appendsProxy), again + "template/spec/containers/"},
		"it only warns so far":          {patchingRule("r", appendsProxy, "mode: warn"), again},
		"it adds a prefix":              {patchingRule("r", "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'a' + podSpec.hostname}]"), again + "template/spec/hostname"},
		"it removes a field":            {patchingRule("r", "[JSONPatch{op: 'remove', path: '/spec/hostname'}]"), `"r" fails on its own output: `},
		"another rule changes its part": {mirror + "\n---\n" + patchingRule("r", appendsProxy, "order: -1"), again},
		"it comes before what it should change": {mirror + "\n---\n" + patchingRule("r", "podSpec.containers.exists(c, c.name == 'proxy') ? [] : "+appendsProxy),
			`"mirror" changes the output of later rules again, at /spec/template/spec/containers/1/image`},
		"it is one of Kubernetes'":       {patchingPolicy("", appendsProxy), again + "containers/"},
		"it tests first":                 {patchingRule("r", "podSpec.containers.exists(c, c.name == 'proxy') ? [] : "+appendsProxy), ""},
		"its condition tests first":      {patchingPolicy(onlyIf("size(object.spec.containers) == 1"), appendsProxy), ""},
		"it sets what gets a new format": {patchingRule("r", "[JSONPatch{op: 'add', path: '/spec/containers/0/resources', value: {'limits': {'cpu': '0.5'}}}]"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			manifests := saved(t, "app.yaml", webDeployment, strings.Replace(webDeployment, "{name: web}", "{name: other}", 1))
			run := withCEL.run(t, "check", "--strict", "--pods", "-p", saved(t, "p.yaml", c.policies), manifests)
			if c.want == "" {
				run.exits(0)
			} else if run.exits(2).says("app.yaml:1: warning: " + c.want); strings.Count(run.stderr, "can run twice") != 1 {
				t.Errorf("want one warning:\n%s", run.stderr)
			}
		})
	}
}

func TestTestWarnsOfAMutationThatCannotRunTwice(t *testing.T) {
	tests := fmt.Sprintf("{apiVersion: gavel.dev/v1, kind: Test, metadata: {name: t}, spec: {cases: [\n{name: a, object: %s, expect: {changed: true}}]}}", webDeployment)
	withCEL.run(t, "test", saved(t, "p.yaml", tests, patchingRule("r", appendsProxy))).exits(0).says(`p.yaml:2: warning: "r" changes its own output again`, "1 passed")
}

func TestTheWarningOfAMutationHoldsNoSecret(t *testing.T) {
	rule := celRuleOn("r", including(onResources("''", "secrets", "CREATE")), `mutations: [{patchType: JSONPatch, jsonPatch: {expression:
	  "has(object.metadata.labels) ? [JSONPatch{op: 'remove', path: '/' + object.data.key}] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {'a': 'b'}}]"}}]`)
	withCEL.run(t, "check", "-p", saved(t, "p.yaml", rule), saved(t, "secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {key: c3dvcmRmaXNoMTIz}}")).
		says("fails on its own output").omits("c3dvcmRmaXNoMTIz")
}

func TestRecipesWorkTogether(t *testing.T) {
	namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: checkout}}}"
	withCEL.run(t, "check", "--strict", "--pods", "-p", "../../examples/recipes", saved(t, "app.yaml", namespace, webDeployment)).exits(0).
		says("team: checkout", "image: mirror.example.com/registry.example.com/shipper:2.1", "example.com/spot")
}
