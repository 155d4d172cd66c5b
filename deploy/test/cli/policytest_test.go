package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

// testFile is a Test of cliPolicies. Spec is whole lines, and each case is members of a flow mapping.
func testFile(t *testing.T, spec string, cases ...string) string {
	policies, err := filepath.Abs(cliPolicies)
	if err != nil {
		t.Fatal(err)
	}
	return "apiVersion: gavel.dev/v1\nkind: Test\nmetadata: {name: pods}\nspec:\n  policies: [" + policies + "]\n" + spec +
		"  cases:\n  - {" + strings.Join(cases, "}\n  - {") + "}"
}

func TestTestRunsEveryFormOfCase(t *testing.T) {
	folder := t.TempDir()
	foreign, privileged := podWith("name: web", foreignContainer), podWith("name: web", privilegedContainer)
	savedIn(t, folder, "objects/foreign.yaml", foreign)
	savedIn(t, folder, "objects/lab.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {images: any}}}")
	agent := podWith("name: agent, labels: {app: vendor-agent}", foreignContainer)
	request := "request: {operation: CREATE, namespace: shop, kind: {version: v1, kind: Pod}, resource: {version: v1, resource: pods}, object: " + foreign
	savedIn(t, folder, "pods.yaml", testFile(t, "  state: [objects/lab.yaml]\n  now: 2029-01-01\n",
		"name: inline, object: "+foreign+", expect: {verdict: deny, findings: [{rule: images, message: must use, actions: [deny]}], changed: false}",
		"name: by file, object: objects/foreign.yaml, namespace: lab, expect: {verdict: allow, findings: []}",
		"name: own state, object: objects/foreign.yaml, state: [{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {images: any}}}], expect: {verdict: allow}",
		"name: state does not leak, object: objects/foreign.yaml, expect: {verdict: deny}",
		"name: update, object: "+privileged+", oldObject: "+privileged+", expect: {verdict: allow, findings: [{rule: baseline, actions: []}]}",
		"name: delete, oldObject: "+privileged+", expect: {verdict: allow}",
		"name: excepted, object: "+agent+", expect: {verdict: allow, findings: []}",
		`name: expired, object: `+agent+`, now: "2030-01-01T00:00:00Z", expect: {verdict: deny}`,
		"name: request, "+request+"}, expect: {verdict: deny}",
		"name: one phase, phase: mutate, "+request+"}, expect: {verdict: allow}",
		"name: subresource, "+request+", subResource: binding}, expect: {verdict: allow}",
		"name: recorded fact, "+request+`}, expect: {verdict: deny, findings: [{rule: images, failed: true, message: forbidden}]},
     facts: [{query: {objects: {kind: {apiVersion: v1, kind: Namespace}, name: shop}}, unavailable: {reason: REASON_FORBIDDEN}}]`,
	))
	runCLI(t, "test", folder).exits(0).says("12 cases: 12 passed, 0 failed")
}

func TestTestLiesBesideItsPolicies(t *testing.T) {
	folder := t.TempDir()
	savedIn(t, folder, "policy.yaml", probeRule, validatingPolicy("", "pods", requiring("'ops' in request.userInfo.groups")))
	savedIn(t, folder, "test.yaml", `{apiVersion: gavel.dev/v1, kind: Test, metadata: {name: owners}, spec: {user: {username: ada, groups: [ops]}, cases: [
  {name: labelled, object: `+podWith("name: web", goodContainer)+`, expect: {object: `+podWith("name: web, labels: {owner: shop}", goodContainer)+`}},
  {name: outsider, user: {username: bob}, object: `+podWith("name: web", goodContainer)+`, expect: {verdict: deny, changed: true}}]}}`)
	addsOwner.run(t, "test", folder).exits(0).says("2 passed")
	addsOwner.run(t, "lint", "-p", folder).exits(0)
	addsOwner.run(t, "test", "-p", cliPolicies, folder).exits(1).says("2 failed")
}

func TestTestShowsHowACaseFails(t *testing.T) {
	good, foreign := "object: "+podWith("name: web", goodContainer), "object: "+podWith("name: web", foreignContainer)
	brokenFact := ", facts: [{query: {objects: {kind: {apiVersion: v1, kind: Namespace}, name: default}}, unavailable: {}}]"
	for name, test := range map[string]struct{ testCase, says string }{
		"verdict":            {foreign + ", expect: {verdict: allow}", "expected allow, got deny\n      + {rule: images"},
		"missing finding":    {good + ", expect: {findings: [{rule: images}]}", "- {rule: images}"},
		"unexpected finding": {foreign + ", expect: {findings: []}", "+ {rule: images"},
		"one finding twice":  {foreign + ", expect: {findings: [{rule: images}, {rule: images}]}", "- {rule: images}"},
		"other message":      {foreign + ", expect: {findings: [{rule: images, message: signed}]}", `- {rule: images, message: "signed"}`},
		"unknown rule":       {good + ", expect: {verdict: allow, findings: [{rule: imagse}]}", `unknown rule "imagse"; did you mean "images"?`},
		"no change":          {good + ", expect: {changed: true}", "expected a change"},
		"an unnamed denial":  {foreign + ", expect: {changed: false}", "got deny"},
		"an error's denial":  {good + brokenFact + ", expect: {verdict: deny}", "could not run"},
		"object": {
			good + ", expect: {object: " + podWith("name: web", "image: registry.example.com/app:2") + "}",
			"-     image: registry.example.com/app:2\n      +     image: registry.example.com/app:1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := saved(t, "test.yaml", testFile(t, "", "name: one, "+test.testCase))
			runCLI(t, "test", file).exits(1).says("FAIL  pods: one  "+file+":7", test.says)
			runCLI(t, "test", "-o", "junit", file).exits(1).says(`tests="1" failures="1"`, "<failure ")
		})
	}
}

func TestTestRefusesMistakesInItsFiles(t *testing.T) {
	good := "name: one, object: " + podWith("name: web", goodContainer)
	valid := testFile(t, "", good+", expect: {verdict: allow}")
	for says, text := range map[string]string{
		`:7: error: Test "pods": spec.cases[0].expect.verdit: unknown field "verdit"; did you mean "verdict"?`: testFile(t, "", good+", expect: {verdit: allow}"),
		`did you mean "allow"?`:     testFile(t, "", good+", expect: {verdict: allowed}"),
		"nothing is expected":       testFile(t, "", good),
		"the key is repeated":       testFile(t, "", good+", expect: {verdict: deny, verdict: allow}"),
		"needs either request":      testFile(t, "", "name: one, expect: {verdict: allow}"),
		"a name of its own":         testFile(t, "", good+", expect: {verdict: allow}", good+", expect: {verdict: allow}"),
		"missing.yaml":              testFile(t, "", "name: one, object: missing.yaml, expect: {verdict: allow}"),
		"must be a time":            testFile(t, "  now: soon\n", good+", expect: {verdict: allow}"),
		`did you mean "Test"?`:      strings.Replace(valid, "kind: Test", "kind: Tests", 1),
		`you mean "gavel.dev/v1"?`:  strings.Replace(valid, "gavel.dev/v1", "gavel.io/v1", 1),
		"spec.policies: ":           strings.Replace(valid, "policies]", "missing]", 1),
		"there are no cases":        "{apiVersion: gavel.dev/v1, kind: Test, metadata: {name: none}, spec: {cases: []}}",
		"no tests in":               probeRule,
		"1 passed, 0 failed; 1 err": valid + "\n---\nkind: [broken",
	} {
		runCLI(t, "test", saved(t, "test.yaml", text)).exits(2).says(says)
	}
}
