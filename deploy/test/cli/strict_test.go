package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnotherEnginesPolicyIsRefusedUnlessItIsParams(t *testing.T) {
	pod := saved(t, "pod.yaml", podWith("name: a", goodContainer))
	for kind, engine := range map[string]string{
		"kyverno.io/v1, kind: ClusterPolicy":                         "Kyverno",
		"policies.kyverno.io/v1, kind: ValidatingPolicy":             "Kyverno",
		"templates.gatekeeper.sh/v1, kind: ConstraintTemplate":       "Gatekeeper",
		"constraints.gatekeeper.sh/v1beta1, kind: K8sRequiredLabels": "Gatekeeper",
		"policies.kubewarden.io/v1, kind: ClusterAdmissionPolicy":    "Kubewarden",
		"policy.jspolicy.com/v1beta1, kind: JsPolicy":                "jsPolicy",
		"policy/v1beta1, kind: PodSecurityPolicy":                    "Kubernetes before 1.25",
	} {
		foreign := "{apiVersion: " + kind + ", metadata: {name: a}}"
		policies := saved(t, "p.yaml", ruleOn(onPodCreates), foreign)
		withCEL.run(t, "check", "-p", policies, pod).exits(2).says(policies+":3: ", "a policy for "+engine)
		withCEL.run(t, "lint", "-p", policies).exits(2).says(policies + ":3: error: ")
		// What an operator runs on the set that a server serves must go on working.
		withCEL.run(t, "rbac", "-p", policies).exits(0)
		runCLI(t, "lint", "--strict", "-p", saved(t, "p.yaml", boundPolicy(onPodCreates, requiring("true")+", paramKind: {apiVersion: "+kind+"}", ""), foreign)).exits(0)
	}
	lintCases{
		"no policy":                 {ruleOn(onPodCreates) + "\n---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}}", "has no effect: it is no policy"},
		"params in another version": {boundPolicy(onPodCreates, requiring("true")+", paramKind: {apiVersion: a.io/v1, kind: A}", "") + "\n---\n{apiVersion: a.io/v2, kind: A, metadata: {name: a}}", "as params in v1"},
	}.run(t)
}

func TestRulesThatNeedOneRequestInTwoVersionsAreRefused(t *testing.T) {
	const mutates = `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/a', value: 'b'}]"}}]`
	validates := requiring("true")
	in := func(versions, group, resource string) string {
		return strings.Replace(including(onResources(group, resource, "CREATE")), "'*'", versions, 1)
	}
	scalers := func(versions string) string { return in(versions, "autoscaling", "horizontalpodautoscalers") }
	widgets := func(versions string) string { return in(versions, "example.com", "widgets") }
	const teamA, teamB = ", namespaceSelector: {matchLabels: {team: a}}", ", namespaceSelector: {matchLabels: {team: b}}"
	for name, c := range map[string]struct {
		// rules has a match and settings for each.
		rules []string
		exit  int
	}{
		"in the first of two phases":       {[]string{scalers("v1"), validates + ", " + mutates, scalers("v2"), mutates}, 2},
		"in different phases":              {[]string{scalers("v1"), validates, scalers("v2"), mutates}, 0},
		"through a wildcard":               {[]string{in("v1", `"*"`, `"*"`), validates, scalers("v2"), validates}, 2},
		"through a custom group's":         {[]string{widgets("v2"), validates, in("v1", "example.com", `"*"`), validates}, 2},
		"with no version that all have":    {[]string{widgets("v1, v2"), validates, widgets("v2, v3"), validates, widgets("v1, v3"), validates}, 2},
		"with one that all have":           {[]string{widgets("v1, v2"), validates, widgets("v2, v3"), validates, widgets("v2"), validates}, 0},
		"with one that is not served":      {[]string{scalers("v1, v2beta1"), validates, scalers("v2, v2beta1"), validates}, 2},
		"in namespaces that never overlap": {[]string{in("v1", `"*"`, `"*"`) + teamA, validates, scalers("v2") + teamB, validates}, 0},
		"exact in one":                     {[]string{scalers("v1"), validates, scalers("v2") + ", matchPolicy: Exact", validates}, 1},
		"exact in both":                    {[]string{scalers("v1") + ", matchPolicy: Exact", validates, scalers("v2") + ", matchPolicy: Exact", validates}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var documents []string
			for i := 0; i < len(c.rules); i += 2 {
				documents = append(documents, celRuleOn(fmt.Sprint("r", i), c.rules[i], c.rules[i+1]))
			}
			if run := withCEL.run(t, "lint", "--strict", "-p", saved(t, "p.yaml", documents...)).exits(c.exit); c.exit > 0 {
				run.says("Gavel cannot convert")
			}
		})
	}
}
