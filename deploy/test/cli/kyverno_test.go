package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/kyverno"
)

// kyvernoFolder is a Kyverno user's, with a test whose expectations are model-labelled.
const kyvernoFolder = "testdata/kyverno"

var asKyverno = cliOptions{modules: []rules.Module{kyverno.New()}}

func TestTestRunsKyvernosTests(t *testing.T) {
	asKyverno.run(t, "test", kyvernoFolder).exits(0).says("ok    teams: known-team/Pod shop/stray", "11 cases: 11 passed, 0 failed").omits("warning")
}

func TestKyvernosTestFailsOrCannotRun(t *testing.T) {
	folder, err := filepath.Abs(kyvernoFolder + "/.kyverno-test")
	if err != nil {
		t.Fatal(err)
	}
	const web = "policy: owner, resources: [web], "
	for _, c := range []struct {
		test string
		exit int
		says string
	}{
		{"results: [{" + web + "result: skip}]", 1, "result: got pass, want skip"},
		{"results: [{" + web + "result: pass, patchedResources: @resources.yaml}]", 1, "the patched object differs at /metadata/labels/owner: want nothing"},
		{"results: [{" + web + "result: fail, patchedResources: @resources.yaml}]", 0, "1 passed"},
		{"results: [{" + web + "result: fail, patchedResources: @patched.yaml}]", 1, "got pass, want fail"},
		{"results: [{policy: owner, resources: [stray], result: fail, patchedResources: @patched.yaml}]", 0, "goes unchecked"},
		{"results: [{policy: owner, resources: [stray], result: pass, patchedResources: @patched.yaml, failOnMissingResources: true}]", 1, "has no Pod shop/stray"},
		{"results: [{" + web + "result: pass, patchedResources: @absent.yaml}]", 2, "absent.yaml: no such file"},
		{"results: [{policy: ownr, result: pass}]", 2, `the test loads no policy "ownr"; did you mean "owner"?`},
		{"results: [{policy: owner, resources: [web, wbe], result: pass}]", 0, `no object "wbe", so nothing is checked`},
		{"results: [{policy: owner, resources: [wbe], result: fail}]", 1, "held against every object"},
		{"results: [{" + web + "result: passes}]", 2, `Unsupported value: "passes"`},
		{"results: [{" + web + "result: pass, operation: PATCH}]", 2, `Unsupported value: "PATCH"`},
		{"results: [{" + web + "result: pass, patchedResorces: a}]", 0, `unknown field "patchedResorces"`},
		{"values: {globalValues: {request.operation: DELETE}}, results: [{" + web + "result: skip}]", 0, "1 passed"},
		{"targetResources: [a], results: [{" + web + "result: pass}]", 2, "targetResources: Gavel cannot check"},
		{"context: @absent.yaml, results: [{" + web + "result: pass}]", 2, "absent.yaml: no such file"},
		{"results: []", 2, "results: Required value"},
		{"results: pass", 2, "results: must not be of the type string"},
	} {
		test := "---\n{apiVersion: cli.kyverno.io/v1alpha1, kind: Test, policies: [@../policies.yaml], resources: [@resources.yaml], " + c.test + "}"
		asKyverno.run(t, "test", saved(t, "kyverno-test.yaml", strings.ReplaceAll(test, "@", folder+"/"))).exits(c.exit).says(c.says)
	}
	values := saved(t, "values.yaml", "namespaceSelector: [{name: default, labels: {tier: gold}}]")
	savedIn(t, filepath.Dir(values), "kyverno-test.yaml", fmt.Sprintf(`---
{apiVersion: cli.kyverno.io/v1alpha1, kind: Test, policies: [%s/../policies.yaml], resources: [%[1]s/resources.yaml], variables: values.yaml,
  userinfo: %[1]s/userinfo.yaml, results: [{policy: by-people, resources: [web], result: warn}]}`, folder))
	asKyverno.run(t, "test", filepath.Dir(values)).exits(0).says("1 passed")
	untyped := savedIn(t, t.TempDir(), ".kyverno-test/kyverno-test.yaml", "name: old\npolicies: [a]\nresults: []")
	asKyverno.run(t, "test", kyvernoFolder, filepath.Dir(filepath.Dir(untyped))).exits(2).says("kyverno-test.yaml: error: is not run")
}

func TestKyvernosTestPassesNothingUnchecked(t *testing.T) {
	const anyPod = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}`
	policy := func(kind, expression string) string {
		return fmt.Sprintf("{apiVersion: policies.kyverno.io/v1, kind: %s, metadata: {name: p}, spec: {%s, validations: [{expression: %q}]}}", kind, anyPod, expression)
	}
	run := func(resources string, policies ...string) cliRun {
		folder := filepath.Dir(saved(t, "policies.yaml", policies...))
		savedIn(t, folder, "resources.yaml", resources)
		return asKyverno.run(t, "test", savedIn(t, folder, "kyverno-test.yaml", `---
{apiVersion: cli.kyverno.io/v1alpha1, kind: Test, policies: [policies.yaml], resources: [resources.yaml], results: [{policy: p, result: pass}]}`))
	}
	run("# None yet.", policy("ValidatingPolicy", "false")).exits(2).says("resources: the files hold no object")
	run(podWith("name: a", goodContainer), policy("ValidatingPolicy", "true"), policy("NamespacedValidatingPolicy", "false")).exits(1).says("got fail, want pass")
}

func TestKyvernosTestKnowsCustomKindsWithoutTheirDefinitions(t *testing.T) {
	for kind, plural := range map[string]string{"Gateway": "gateways", "Sandbox": "sandboxes", "Mesh": "meshes", "Proxy": "proxies", "Class": "classes", "Wall": "walls"} {
		object := "{apiVersion: example.com/v1, kind: " + kind + ", metadata: {name: a}}"
		folder := filepath.Dir(saved(t, "resources.yaml", object))
		savedIn(t, folder, "context.yaml", "spec: {resources: ["+object+"]}")
		savedIn(t, folder, "policy.yaml", fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [%s], operations: [CREATE]}]},
  validations: [{expression: "resource.Get('example.com/v1', '%[1]s', '', 'a') != null && resource.Get('example.com/v1', '%[1]s', 'shop', 'a') == null"}]}}`, plural))
		asKyverno.run(t, "test", savedIn(t, folder, "kyverno-test.yaml", `---
{apiVersion: cli.kyverno.io/v1alpha1, kind: Test, policies: [policy.yaml], resources: [resources.yaml], context: context.yaml, results: [{policy: p, result: pass}]}`)).exits(0)
	}
}

func TestLintWarnsOfWhatAKyvernoPolicyWouldMiss(t *testing.T) {
	asKyverno.run(t, "lint", "-p", saved(t, "policy.yaml", `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: p}
spec:
  autogen: {podControllers: {controllers: [jobs, Deployment]}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
  validations: [{expression: "false"}]`)).exits(0).says(
		`policy.yaml:5: warning: ValidatingPolicy "p": spec.autogen.podControllers.controllers[1]: has no effect`,
		`policy.yaml:6: warning: ValidatingPolicy "p": spec.matchConstraints.resourceRules[0].operations: the rule matches nothing`)
}

func TestCommandsTakeAKyvernoFolderAsItIs(t *testing.T) {
	teams := saved(t, "teams.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: teams, namespace: platform}, data: {red: ''}}")
	// The test has an exception for this one, which must not count here.
	pod := saved(t, "pod.yaml", podWith("name: excused, namespace: shop, labels: {team: blue}", goodContainer))
	asKyverno.run(t, "lint", "--strict", "-p", kyvernoFolder).exits(0).says("4 run unchanged, 0 do not")
	asKyverno.run(t, "check", "-p", kyvernoFolder, "--state", teams, pod).exits(1).says("Policy known-team failed: blue is no team")
	asKyverno.run(t, "check", "-p", kyvernoFolder, "-o", "json", pod).exits(2).gives("unknown Pod shop/excused known-team")
	asKyverno.run(t, "check", "-p", kyvernoFolder, "--shadow", "kyverno", "--state", teams, pod).exits(0)
	asKyverno.run(t, "rbac", "-p", kyvernoFolder).exits(0).says("configmaps").omits("pods")
}

func TestLintCountsWhatRunsUnchanged(t *testing.T) {
	kind := func(apiVersion, kind, name, spec string) string {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s", apiVersion, kind, name, spec)
	}
	validating := func(name, expression string) string {
		return kind("policies.kyverno.io/v1", "ValidatingPolicy", name,
			`matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}`+"\n  validations:\n  - expression: "+expression)
	}
	folder := t.TempDir()
	savedIn(t, folder, "all.yaml", validating("broken", "1 +"), validating("good", "'true'"), validating("calls", "http.Get('a') == http.Get('b')"),
		kind("kyverno.io/v1", "ClusterPolicy", "good", "rules: []"), kind("kyverno.io/v1", "Policy", "old", "rules: []"))
	savedIn(t, folder, ".chainsaw-test/all.yaml", kind("chainsaw.kyverno.io/v1alpha1", "Test", "a", "steps: []"), validating("good", "'false'"), podWith("name: a", goodContainer))
	asKyverno.run(t, "lint", "-p", folder).exits(2).says(`all.yaml:7: error: ValidatingPolicy "broken": spec.validations[0].expression: compilation failed`,
		"4 errors, 0 warnings\nKyverno's policies and exceptions: 1 run unchanged, 4 do not\n     2  kyverno.io kinds\n     1  mistakes\n     1  network calls\n")
	asKyverno.run(t, "test", folder).says("skip  a: a test for Chainsaw")
}

func TestCompareWithKyvernosReports(t *testing.T) {
	teams := "{apiVersion: v1, kind: ConfigMap, metadata: {name: teams, namespace: platform}, data: {red: ''}}"
	pod := func(place, team string) string {
		namespace, name, _ := strings.Cut(place, "/")
		return podWith(fmt.Sprintf("name: %s, namespace: %s, labels: {team: %s}", name, namespace, team), goodContainer)
	}
	// The sources and names are as Kyverno's CLI writes them.
	report := func(apiVersion, place string, results ...string) string {
		namespace, name, _ := strings.Cut(place, "/")
		return fmt.Sprintf("{apiVersion: %s, metadata: {name: %s, namespace: %s}, scope: {apiVersion: v1, kind: Pod, name: %[2]s, namespace: %[3]s}, results: [{%s}]}",
			apiVersion, name, namespace, strings.Join(results, "}, {"))
	}
	const (
		older, newer = "wgpolicyk8s.io/v1alpha2, kind: PolicyReport", "openreports.io/v1alpha1, kind: Report"
		team         = "source: KyvernoValidatingPolicy, policy: known-team, timestamp: {seconds: 1}, "
	)
	compare := func(documents ...string) cliRun {
		return asKyverno.run(t, "audit", "--compare", "kyverno", "-o", "json", "-p", kyvernoFolder, "--state", saved(t, "state.yaml", append(documents, teams)...))
	}
	agreeing := []string{
		pod("shop/a", "blue"), pod("bank/b", "red"),
		report(older, "shop/a", team+"result: fail, message: blue is no team", "source: gavel, policy: known-team, result: fail, message: own",
			"source: kyverno, policy: shop/old, rule: check, result: fail", "source: KyvernoMutatingPolicy, policy: owner, result: fail",
			"source: KyvernoValidatingPolicy, policy: by-people, result: pass"),
		report(newer, "bank/b", team+"result: pass", "source: kyverno, policy: bank/closed, result: fail, message: closed"),
	}
	compare(agreeing...).exits(0).compares("agree bank/closed 1", "agree by-people 0", "agree known-team 1")
	compare(append(agreeing, pod("shop/c", "red"), report(older, "shop/c", team+"result: error, message: timeout"), pod("kube/d", "blue"))...).
		exits(1).compares("agree bank/closed 1", "agree by-people 0", "disagree known-team 1 gavel:d other:c").says("Kyverno has no result for the object")
	compare(pod("shop/a", "blue"), report(older, "shop/a", "source: gavel, policy: known-team, result: fail")).exits(2).says("nothing to compare with")
}
