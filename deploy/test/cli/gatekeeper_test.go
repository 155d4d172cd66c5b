package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
)

// gatorFolder is a Gatekeeper user's, with a Suite whose expectations are model-labelled.
const gatorFolder = "testdata/gatekeeper"

var asGator = cliOptions{modules: []rules.Module{gatekeeper.New()}}

func TestTestRunsASuite(t *testing.T) {
	asGator.run(t, "test", gatorFolder).exits(0).says("ok    claims: owners/taken", "skip  claims: later", "10 cases: 8 passed, 0 failed, 2 skipped").omits("warning")
	asGator.run(t, "test", "-o", "junit", gatorFolder).exits(0).says(`tests="10" failures="0" errors="0" skipped="2"`, "<skipped>")
	asGator.run(t, "test", "-p", cliPolicies, gatorFolder).exits(0).says("-p does not apply to a Suite")
}

// suiteWith has one test, of the folder's template. The argument is members of a flow mapping.
func suiteWith(t *testing.T, test string) string {
	folder, err := filepath.Abs(gatorFolder)
	if err != nil {
		t.Fatal(err)
	}
	return saved(t, "suite.yaml", "apiVersion: test.gatekeeper.sh/v1alpha1\nkind: Suite\ntests:\n"+
		strings.ReplaceAll("- {name: one, template: @template.yaml, "+test+"}", "@", folder+"/"))
}

func TestTestPassesOverWhatElseARepositoryHolds(t *testing.T) {
	folder := filepath.Dir(suiteWith(t, "constraint: @constraint.yaml"))
	write := func(name, text string) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	write("artifacthub-pkg.yml", "version: 1.0.0")
	write("package.json", `{"scripts": {"test": "jest"}}`)
	template := write("deployment.yaml", "apiVersion: apps/v1\n{{- if .Values.on }}\nkind: Deployment")
	asGator.run(t, "test", folder).exits(0).omits("error")
	asGator.run(t, "test", folder, template).exits(2).says("deployment.yaml")
	for _, broken := range []string{"kind: Suite\ntests: []", "apiVersion: test.gatekeeper.sh/v1alpha1\ntests: []", "spec: {cases: ["} {
		write("more.yaml", broken)
		asGator.run(t, "test", folder).exits(2).says("more.yaml")
	}
}

func TestASuiteFailsOrCannotRun(t *testing.T) {
	taken := func(assertions string) string {
		return "constraint: @constraint.yaml, cases: [{name: a, object: @samples/pod.yaml, inventory: [@samples/inventory.yaml], " + assertions + "}]"
	}
	valid := taken("assertions: [{}]")
	secret := saved(t, "secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2-hunter2}}")
	leaky := saved(t, "template.yaml", `{apiVersion: templates.gatekeeper.sh/v1beta1, kind: ConstraintTemplate, metadata: {name: unclaimed}, spec: {crd: {spec: {names: {kind: Unclaimed}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: "package a\nviolation[{\"msg\": input.review.object.stringData.key}] { true }"}]}}`)
	for _, c := range []struct {
		test string
		exit int
		says string
	}{
		{taken("assertions: [{violations: no}]"), 1, "assertions[0]: violations: got 1, want 0\n      violation: team is claimed by ConfigMap shop/owners"},
		{taken(`assertions: [{violations: "yes"}, {violations: 2}]`), 1, "assertions[1]: violations: got 1, want 2"},
		{taken("assertions: [{message: ^claimed}]"), 1, `violations that match "^claimed": got 0, want at least 1`},
		{"constraint: @constraint.yaml, invalid: true", 1, "the constraint is valid"},
		{taken("assertions: [{mesage: a}]"), 0, `:4: warning: Suite "": tests[0].cases[0].assertions[0].mesage: has no effect`},
		{taken("assertions: []"), 2, "there must be at least one"},
		{taken("assertions: [{violations: -1}]"), 2, "must be yes, no, or a whole number"},
		{taken("assertions: [{violations: maybe}]"), 2, "must be yes, no, or a whole number"},
		{taken("assertions: [{message: '('}]"), 2, "missing closing )"},
		{strings.Replace(valid, "pod.yaml", "absent.yaml", 1), 2, "absent.yaml: no such file"},
		{strings.Replace(valid, "pod.yaml", "inventory.yaml", 1), 2, "must be one object, not 3"},
		{strings.Replace(valid, "constraint.yaml", "template.yaml", 1), 2, "has no document of the group constraints.gatekeeper.sh"},
		{strings.Replace(valid, "constraint.yaml", "samples/invalid.yml.txt", 1), 2, "invalid.yml.txt:6: Unclaimed"},
		{"expansion: @samples/pod.yaml, " + valid, 2, "has no ExpansionTemplate"},
		{"cases: []", 2, "tests[0].constraint: name a file"},
	} {
		asGator.run(t, "test", suiteWith(t, c.test)).exits(c.exit).says(c.says)
	}
	asGator.run(t, "test", saved(t, "suite.yaml", "{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suites, tests: [{}]}")).exits(2).says(`Unsupported value: "Suites"`)
	asGator.run(t, "test", saved(t, "suite.yaml", fmt.Sprintf(`{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suite, tests: [{template: %s, constraint: %s,
  cases: [{object: %s, assertions: [{violations: 0}]}]}]}`, leaky, saved(t, "c.yaml", "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Unclaimed, metadata: {name: a}}"), secret))).
		exits(1).says("violation: [redacted]").omits("hunter2")
}

func TestCommandsTakeAGatekeeperFolderAsItIs(t *testing.T) {
	pod, state := gatorFolder+"/samples/pod.yaml", gatorFolder+"/samples/inventory.yaml"
	gold := saved(t, "namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}")
	asGator.run(t, "lint", "--strict", "-p", gatorFolder).exits(0)
	asGator.run(t, "check", "-p", gatorFolder, "-o", "json", "--state", state, pod).exits(1).gives("deny Pod shop/web Unclaimed/owners")
	asGator.run(t, "check", "-p", gatorFolder, "-o", "json", gold, pod).exits(2).gives("allow Namespace /shop", "unknown Pod shop/web Unclaimed/owners")
	asGator.run(t, "check", "-p", gatorFolder, "--state", state, gatorFolder+"/samples/deployment.yaml").exits(1).says("[Implied by deployments] team is claimed")
	asGator.run(t, "rbac", "-p", gatorFolder).exits(0).says("configmaps", "namespaces").omits("pods")
}
