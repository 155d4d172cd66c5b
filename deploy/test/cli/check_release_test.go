package cli

import (
	"strings"
	"testing"
)

func TestCheckShowsEachManifestTheEarlierOnes(t *testing.T) {
	policy := validatingPolicy("", "pods", "paramKind: {apiVersion: v1, kind: ConfigMap}, "+requiring("params.data.open == 'yes'"))
	policy = strings.Replace(policy, "validationActions", "paramRef: {name: gate, parameterNotFoundAction: Deny}, validationActions", 1)
	policies := saved(t, "policies.yaml", policy, validatingPolicy("", "configmaps", requiring("!has(object.data.bad)")))
	gate := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}, data: {" + data + "}}"
	}
	pod := podWith("name: web", goodContainer)
	const allowed, denied, stored = "allow Pod shop/web", "deny Pod shop/web pods", "allow ConfigMap shop/gate"
	check := []string{"check", "-n", "shop", "-o", "json", "-p", policies}

	release := saved(t, "release.yaml", pod, gate("open: 'yes', bad: x"), pod, gate("open: 'yes'"), pod, gate("open: 'no'"), pod)
	runCLI(t, append(check, "--state", saved(t, "empty.yaml"), release)...).exits(1).
		gives(denied, "deny ConfigMap shop/gate configmaps", denied, stored, allowed, stored, denied)
	runCLI(t, append(check, saved(t, "release.yaml", pod, gate("open: 'yes'"), pod))...).exits(2).gives("unknown Pod shop/web pods", stored, allowed)
	runCLI(t, append(check, "--state", saved(t, "state.yaml", gate("open: 'yes'")), saved(t, "pod.yaml", pod))...).exits(0)
}

func TestCheckChangesAStoredNamespaceOnlyInItsTurn(t *testing.T) {
	namespace := func(labels string) string {
		return "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {" + labels + "}}}"
	}
	policies := saved(t, "policies.yaml", strings.Replace(baselineRule, "module:", "match: {namespaceSelector: {matchLabels: {tier: prod}}}, module:", 1),
		validatingPolicy("", "namespaces", requiring("!('bad' in object.metadata.labels)")))
	release := saved(t, "release.yaml", podWith("name: a", privilegedContainer), namespace("bad: x"), podWith("name: b", privilegedContainer),
		namespace(""), podWith("name: c", privilegedContainer))
	for _, flag := range []string{"--state", "--old"} {
		runCLI(t, "check", "-n", "shop", "-o", "json", "-p", policies, flag, saved(t, "live.yaml", namespace("tier: prod")), release).exits(1).
			gives("deny Pod shop/a baseline", "deny Namespace /shop namespaces", "deny Pod shop/b baseline", "allow Namespace /shop", "allow Pod shop/c")
	}
}

func TestCheckWarnsOfAnObjectThatIsGivenTwice(t *testing.T) {
	pod := podWith("name: a", goodContainer)
	runCLI(t, "check", "--strict", "-p", saved(t, "rule.yaml", baselineRule), saved(t, "app.yaml", pod, pod)).exits(2).says("app.yaml:3: warning: ", "app.yaml:1; a cluster would take this for an update")
	runCLI(t, "check", "--strict", "-p", saved(t, "rule.yaml", baselineRule), saved(t, "app.yaml", pod, podWith("name: a, namespace: other", goodContainer))).exits(0)
}

func TestCheckLetsAReleaseMoveAValueAndChangeAQuota(t *testing.T) {
	policies, live := saved(t, "rules.yaml", quotaRule, hostsRule), saved(t, "live.yaml", ingressWith("name: a", "shop.example.com"))
	runCLI(t, "check", "-p", policies, "--state", live, "--old", live,
		saved(t, "release.yaml", ingressWith("name: a", "old.example.com"), ingressWith("name: b", "shop.example.com"))).exits(0)

	pods := podWith("name: a", goodContainer) + "\n---\n" + podWith("name: b", goodContainer)
	want := []string{"allow ClusterResourceQuota /team", "allow Pod default/a", "deny Pod default/b quota"}
	check := []string{"check", "--strict", "-o", "json", "-p", policies, "--state"}
	runCLI(t, append(check, saved(t, "empty.yaml"), saved(t, "release.yaml", podQuota("default", 1), pods))...).exits(1).gives(want...)
	full := strings.TrimSuffix(podQuota("default", 3), "}") + `, status: {total: {used: {pods: "3"}}}}`
	runCLI(t, append(check, saved(t, "state.yaml", full), saved(t, "release.yaml", podQuota("default", 4), pods))...).exits(1).gives(want...)
}

func TestCheckLeavesAloneWhatAClusterNeverSends(t *testing.T) {
	refusesAll := probeModule{validate: findingOf("", "no")}
	check := []string{"check", "-o", "json", "-p", saved(t, "rule.yaml", probeRule)}
	refusesAll.run(t, append(check, saved(t, "app.yaml",
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}}",
		"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}}", podQuota("default", 1)))...).exits(0).says(`"notJudged"`)

	system := saved(t, "app.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}", podWith("name: a, namespace: kube-system", goodContainer))
	refusesAll.run(t, append(check, system)...).exits(1).says("a default installation leaves the namespace kube-system out")
	refusesAll.run(t, append(check, system, "--exclude-namespaces", "")...).exits(1).omits("warning")
	refusesAll.run(t, append(check, system, "--exclude-namespaces", "lab,kube-system", "--strict", "-o", "text")...).exits(0).
		says("not judged: the namespace kube-system is excluded", "2 not judged")
	refusesAll.run(t, append(check, saved(t, "node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: lab}}"), "-n", "lab", "--exclude-namespaces", "lab")...).exits(1)
}

func TestCheckWarnsOfAMadeUpNamespaceWhereItsLabelsCount(t *testing.T) {
	pod, given := saved(t, "pod.yaml", podWith("name: web", goodContainer)), saved(t, "state.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: default}}")
	const byName = "match: {namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [lab]}]}}"
	for spec, exit := range map[string]int{
		"settings: {level: baseline}, match: {namespaceSelector: {matchLabels: {tier: prod}}}": 2,
		"settings: {}":                           2,
		byName:                                   2,
		"settings: {level: baseline}, " + byName: 0,
		"settings: {level: baseline}":            0,
	} {
		rule := saved(t, "rule.yaml", "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: security}, spec: {module: pod-security, "+spec+"}}")
		if run := runCLI(t, "check", "--strict", "-p", rule, pod).exits(exit); exit == 2 {
			run.says(`pod.yaml:1: warning: no file has the Namespace "default"`, "security").omits("steps")
		}
		runCLI(t, "check", "--strict", "-p", rule, "--state", given, pod).exits(0)
	}
}

func TestCheckWarnsOfWhatAnAPIServerWouldNotTake(t *testing.T) {
	policies := saved(t, "policies.yaml", baselineRule, widgetCRD)
	for document, warning := range map[string]string{
		podWith("name: a", "image: a, securitycontext: {}"):                                        `spec.containers[0].securitycontext: unknown field; did you mean "securityContext"?`,
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {sise: 1}}":         `spec.sise: unknown field; did you mean "size"?`,
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, label: {}}}":               `metadata.label: unknown field`,
		"{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}":             "was removed in Kubernetes 1.25; use policy/v1",
		"{apiVersion: networking.k8s.io/v2, kind: Ingress, metadata: {name: a}}":                   "use networking.k8s.io/v1",
		"{apiVersion: networking.k8s.io/v1, kind: Ingres, metadata: {name: a}}":                    `did you mean "Ingress"?`,
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: 'ENC[x]'}, sops: {}}": "encrypted with SOPS",
	} {
		file := saved(t, "app.yaml", document)
		runCLI(t, "check", "-p", policies, file).exits(0).says("app.yaml:1: warning: ", warning)
		runCLI(t, "check", "-p", policies, "--strict", file).exits(2)
	}
	runCLI(t, "check", "-p", policies, "--strict", saved(t, "app.yaml", widgetCRD, podWith("name: a, labels: {any: x}", goodContainer))).exits(0)
}

func TestCheckWarnsOfAQuotaThatIsNeverCharged(t *testing.T) {
	quota := saved(t, "state.yaml", strings.Replace(podQuota("default", 1), "pods:", "pod:", 1))
	runCLI(t, "check", "--strict", "-p", saved(t, "rule.yaml", quotaRule), "--state", quota, saved(t, "pod.yaml", podWith("name: a", goodContainer))).
		exits(2).says("state.yaml:2: warning: ", "is never charged")
}

func TestEveryCommandShowsThePoliciesWarnings(t *testing.T) {
	policies := saved(t, "policies.yaml", baselineRule, "{apiVersion: v1, kind: ConfigMap, metadata: {name: unused}}")
	pod, log := podWith("name: a", goodContainer), saved(t, "audit.log", createdPod)
	for _, args := range [][]string{
		{"check", saved(t, "pod.yaml", pod)}, {"test", saved(t, "test.yaml", testFile(t, "", "name: a, object: "+pod+", expect: {verdict: allow}"))},
		{"explain", "a1", log}, {"replay", "--fail-on", "none", log}, {"rbac"},
	} {
		if run := runCLI(t, append(args, "-p", policies)...).exits(0); !strings.Contains(run.stderr, "policies.yaml:3: warning: ") {
			t.Errorf("%s printed %q", args[0], run.stderr)
		}
	}
	runCLI(t, "check", "--strict", "-p", policies, saved(t, "pod.yaml", pod)).exits(2)
}

func TestCheckQuietlyPrintsWhatNeedsAttention(t *testing.T) {
	good, warns := podWith("name: good", goodContainer), saved(t, "rule.yaml", strings.Replace(baselineRule, "module:", "mode: warn, module:", 1))
	if run := addsOwner.run(t, "check", "--quiet", "-p", saved(t, "rule.yaml", probeRule), saved(t, "app.yaml", good)).exits(0); run.stdout+run.stderr != "" {
		t.Errorf("got %s%s", run.stdout, run.stderr)
	}
	runCLI(t, "check", "--quiet", "--strict", "-p", warns, saved(t, "app.yaml", good, podWith("name: bad", privilegedContainer))).exits(0).
		says("default/bad", "2 objects").omits("default/good")
}

func TestCheckFailsOnlyOnWhatTheBaselineLacks(t *testing.T) {
	check := []string{"check", "--pods", "-o", "json", "-p", cliPolicies}
	known := deployment("web", 2, privilegedContainer)
	baseline := saved(t, "baseline.json", runCLI(t, append(check, saved(t, "app.yaml", known))...).exits(1).stdout)
	check = append(check, "--baseline", baseline)
	runCLI(t, append(check, saved(t, "moved.yaml", podWith("name: a", goodContainer), known))...).exits(0).says(`"inBaseline": 1`)
	runCLI(t, append(check, saved(t, "app.yaml", deployment("other", 2, privilegedContainer)))...).exits(1)
	worse := strings.Replace(known, goodContainer, foreignContainer, 1)
	runCLI(t, append(check, saved(t, "app.yaml", worse))...).exits(1).gives("deny Deployment default/web images")
}

func TestCheckPassesOverWhatIsNoManifest(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	savedIn(t, folder, "policies/.hidden/rule.yaml", baselineRule)
	for _, in := range []string{"policies", "app"} {
		savedIn(t, folder, in+"/kustomization.yaml", "resources: [rule.yaml]")
		savedIn(t, folder, in+"/part.yaml", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component}")
		savedIn(t, folder, in+"/.github/workflows/ci.yml", "jobs: {a: {run: 'echo apiVersion: v1'}}")
		savedIn(t, folder, in+"/.vscode/settings.json", "{ // a comment\n}")
		savedIn(t, folder, in+"/.drone.yml", "kind: pipeline")
	}
	savedIn(t, folder, "app/pod.yaml", podWith("name: web", privilegedContainer))
	runCLI(t, "check", "--strict", "-p", "policies", "app").exits(1).says("1 object")

	savedIn(t, folder, "app/secrets/db.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {a: 'ENC[x]'}, sops: {version: 3.9.0}}")
	savedIn(t, folder, "app/charts/a/b/out.yaml", "Pulled: example.com/shop:1\nDigest: sha256:abcd")
	runCLI(t, "check", "-p", "policies", "app").exits(2).says("encrypted with SOPS", `"Pulled:"`)
	runCLI(t, "check", "-p", "policies", "--exclude", "secret*", "--exclude", "./app/**/out.yaml", "app", "app/secrets/db.yaml").exits(1).omits("error")
	runCLI(t, "check", "-p", "policies", "--exclude", "[", "app").exits(2).says("--exclude")

	savedIn(t, folder, "policies/.broken.yaml", "apiVersion: gavel.dev/v1\nkind: [Rule")
	runCLI(t, "check", "-p", "policies", "app/pod.yaml").exits(2).says(".broken.yaml")
}

func TestCheckGivesEachJUnitCaseItsOwnName(t *testing.T) {
	file := saved(t, "app.yaml", podWith("generateName: job-", foreignContainer), podWith("generateName: job-", goodContainer))
	runCLI(t, "check", "-p", cliPolicies, "-o", "junit", file).exits(1).says(`name="Pod default/job-"`, `name="Pod default/job- (2)"`)
}

func TestCheckCannotConvertBetweenVersions(t *testing.T) {
	policy := strings.Replace(validatingPolicy("autoscaling", "horizontalpodautoscalers", requiring("true")), `apiVersions: ["*"]`, "apiVersions: [v2]", 1)
	runCLI(t, "check", "-o", "json", "-p", saved(t, "policy.yaml", policy), saved(t, "hpa.yaml", "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}}")).
		exits(2).gives("unknown HorizontalPodAutoscaler default/a horizontalpodautoscalers").omits("--state")
}
