package cli

import (
	"fmt"
	"strings"
	"testing"
)

func celRule(group, version, resource, settings string) string {
	return fmt.Sprintf(`{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: cel, settings: {%s},
  match: {resourceRules: [{apiGroups: [%q], apiVersions: [%s], resources: [%s], operations: [CREATE, UPDATE]}]}}}`, settings, group, version, resource)
}

func TestLintKnowsWhatEachReleaseServes(t *testing.T) {
	for _, test := range []struct{ group, version, resource, servedIn, notIn, why string }{
		{"scheduling.k8s.io", "v1beta1", "podgroups", "1.37", "1.36", "has this kind from Kubernetes 1.37, but --kubernetes-version is 1.36"},
		{"scheduling.k8s.io", "v1alpha2", "workloads", "1.36", "1.37", "removed in Kubernetes 1.37; use scheduling.k8s.io/v1beta1"},
		{"certificates.k8s.io", "v1", "clustertrustbundles", "1.37", "1.34", "use certificates.k8s.io/v1beta1"},
		{"flowcontrol.apiserver.k8s.io", "v1beta3", "flowschemas", "1.31", "1.32", "removed in Kubernetes 1.32"},
		{"resource.k8s.io", "v1", "resourceclaims", "1.34", "1.33", "from Kubernetes 1.34"},
		{"storage.k8s.io", "v1", "csinodes/status", "1.37", "1.36", "no such subresource"},
	} {
		policy := saved(t, "policy.yaml", celRule(test.group, test.version, test.resource, requiring("object.metadata.name != 'a'")))
		withCEL.run(t, "lint", "-p", policy, "--kubernetes-version", test.servedIn).exits(0).omits("matches nothing")
		withCEL.run(t, "lint", "-p", policy, "--kubernetes-version", test.notIn).exits(0).says("matches nothing", test.why)
	}
}

func TestCheckJudgesTheKindsOfANewerRelease(t *testing.T) {
	policy := saved(t, "policy.yaml", celRule("scheduling.k8s.io", "v1beta1", "podgroups", requiring("false")))
	group := saved(t, "group.yaml", "{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: a}}")
	withCEL.run(t, "check", "-p", policy, group, "--kubernetes-version", "1.37").exits(1).omits("warning")
	withCEL.run(t, "check", "-p", policy, group).exits(1).says("from Kubernetes 1.37")
}

// The results for releases other than 1.34 are model-labelled, from their source.
func TestCheckAppliesTheDefaultsOfTheRelease(t *testing.T) {
	pod := func(own, first, second string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {resources: {%s}, containers: [{name: a, resources: {%s}}, {name: b, resources: {%s}}]}}", own, first, second)
	}
	const oneCPU = "limits: {cpu: 1}"
	for _, test := range []struct{ group, resource, manifest, holds, releases string }{
		{"apps", "statefulsets", "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}}", "object.spec.updateStrategy.rollingUpdate.?maxUnavailable.orValue(0) == 1", "1.37"},
		{"", "pods", pod("limits: {cpu: 3}", oneCPU, oneCPU), "object.spec.resources.?requests.cpu.orValue('') == '2'", "1.34 1.36 1.37"},
		{"", "pods", pod("requests: {memory: 1Gi}", oneCPU, oneCPU), "object.spec.resources.?limits.orValue({}) == {'cpu': '2'}", "1.37"},
		{"", "pods", pod("requests: {cpu: 3}", oneCPU, oneCPU), "object.spec.resources.?limits.cpu.orValue('') == '3'", "1.37"},
		{"", "pods", pod("requests: {cpu: 3}", oneCPU, ""), "has(object.spec.resources.limits)", ""},
	} {
		policy := saved(t, "policy.yaml", celRule(test.group, "v1", test.resource, requiring(test.holds)))
		for _, release := range []string{"1.33", "1.34", "1.36", "1.37"} {
			exit := 1
			if strings.Contains(test.releases, release) {
				exit = 0
			}
			t.Run(release, func(t *testing.T) {
				withCEL.run(t, "check", "-p", policy, saved(t, "a.yaml", test.manifest), "--kubernetes-version", release).exits(exit)
			})
		}
	}
}
