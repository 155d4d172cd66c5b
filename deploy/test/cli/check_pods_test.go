package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server"
)

const baselineRule = "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: baseline}, spec: {module: pod-security, settings: {level: baseline}}}"

// workloadOf is one line of YAML. The last three arguments are members of flow mappings.
func workloadOf(kind, metadata, spec, container string) string {
	template := "template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, " + container + "}]}}, " + spec
	switch kind {
	case "CronJob":
		return "{apiVersion: batch/v1, kind: CronJob, metadata: {" + metadata + "}, spec: {schedule: '@daily', jobTemplate: {spec: {" + template + "}}}}"
	case "Job":
		return "{apiVersion: batch/v1, kind: Job, metadata: {" + metadata + "}, spec: {" + template + "}}"
	default:
		return "{apiVersion: apps/v1, kind: " + kind + ", metadata: {" + metadata + "}, spec: {selector: {matchLabels: {app: a}}, " + template + "}}"
	}
}

func deployment(name string, replicas int, container string) string {
	return workloadOf("Deployment", "name: "+name, fmt.Sprint("replicas: ", replicas), container)
}

var workloadKinds = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"}

func exceptionFor(match string) string {
	return "{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: agent}, spec: {rules: [baseline], match: {" + match + "}}}"
}

const agentByName = `resourceRules: [{apiGroups: [apps, batch], apiVersions: [v1], operations: [CREATE, UPDATE], resourceNames: [agent],
  resources: [deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]}]`

func TestCheckJudgesPodsOrSaysThatItDidNot(t *testing.T) {
	policy := saved(t, "policy.yaml", validatingPolicy("", "pods", requiring("!request.userInfo.username.endsWith('-controller')")))
	for _, kind := range workloadKinds {
		t.Run(kind, func(t *testing.T) {
			check := []string{"check", "-p", policy, "-o", "json", saved(t, "app.yaml", workloadOf(kind, "name: web", "", goodContainer))}
			runCLI(t, check...).exits(0).gives("allow "+kind+" default/web").says(`app.yaml:1: warning: "pods" does not judge`, "--pods")
			runCLI(t, append(check, "--strict")...).exits(2)
			runCLI(t, append(check, "--strict", "--pods")...).exits(1).gives("deny " + kind + " default/web pods").omits("--pods")
		})
	}
}

func TestCheckJudgesThePodsOfARolloutThatLeavesTheTemplateAlone(t *testing.T) {
	policy := saved(t, "policy.yaml", validatingPolicy("", "pods", requiring("false")))
	for _, update := range []struct {
		kind, old, new string
		exit           int
	}{
		{"StatefulSet", "", "ordinals: {start: 5}", 1},
		{"StatefulSet", "updateStrategy: {type: OnDelete}", "", 1},
		{"Deployment", "paused: true", "", 1},
		{"Deployment", "", "minReadySeconds: 5", 0},
	} {
		runCLI(t, "check", "--pods", "-p", policy, "--old", saved(t, "old.yaml", workloadOf(update.kind, "name: web", update.old, goodContainer)),
			saved(t, "new.yaml", workloadOf(update.kind, "name: web", update.new, goodContainer))).exits(update.exit)
	}
}

func TestTheRoleNamesACustomWorkloadAsItsRuleDoes(t *testing.T) {
	rule := strings.Replace(baselineRule, "baseline}}}", "baseline, podTemplates: [{apiVersion: example.com/v1, kind: Redis, resource: redis}]}, existingViolations: allowPods}}", 1)
	runCLI(t, "rbac", "-p", saved(t, "rule.yaml", rule)).exits(0).says("redis").omits("redises", "guess")
}

func TestCheckNamesOnlyTheRulesThatWouldMeetThePods(t *testing.T) {
	file := saved(t, "app.yaml", deployment("web", 1, goodContainer))
	const pods = `resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`
	for match, isNamed := range map[string]bool{
		"": false,
		"objectSelector: {matchLabels: {app: a}}": true,
		"objectSelector: {matchLabels: {app: b}}": false,
		"excludeResourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: ['*']}]": true,
		pods + ", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}":                             false,
	} {
		rule := saved(t, "rule.yaml", strings.Replace(baselineRule, "module:", "match: {"+match+"}, module:", 1))
		if run := runCLI(t, "check", "-p", rule, file).exits(0); strings.Contains(run.stderr, "--pods") != isNamed {
			t.Errorf("with the match {%s}, the rule should be named: %t\n%s", match, isNamed, run.stderr)
		}
	}
}

func TestCheckExcusesPodsThroughTheirWorkloadWithoutState(t *testing.T) {
	for _, match := range []string{agentByName, "objectSelector: {matchLabels: {vendor: x}}"} {
		policies := saved(t, "policies.yaml", baselineRule, exceptionFor(match))
		for _, kind := range workloadKinds {
			file := saved(t, "app.yaml", workloadOf(kind, "name: agent, labels: {vendor: x}", "", privilegedContainer), workloadOf(kind, "name: web", "", privilegedContainer))
			runCLI(t, "check", "--pods", "-p", policies, "-o", "json", file).exits(1).gives("allow "+kind+" default/agent baseline", "deny "+kind+" default/web baseline")
		}
	}
}

func TestCheckPointsFromAPodToTheTemplate(t *testing.T) {
	injects := probeModule{
		mutate: func(object *unstructured.Unstructured) {
			if containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "containers"); len(containers) == 1 {
				_ = unstructured.SetNestedSlice(object.Object, []any{map[string]any{"name": "mesh", "image": "mesh"}, containers[0]}, "spec", "containers")
			}
		},
		validate: func(request *rules.Request) []rules.Finding {
			if request.Object.Kind().Kind != "Pod" {
				return nil
			}
			return []rules.Finding{{Field: "spec.containers[0].image"}, {Field: "spec.containers[1].image", Message: request.Object.Name()}, {}}
		},
	}
	file := saved(t, "app.yaml", `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 250
  template:
    spec:
      containers:
      - name: app
        image: app`)
	var got []string
	for _, finding := range injects.run(t, "check", "--pods", "-p", saved(t, "rule.yaml", probeRule), "-o", "json", file).exits(1).results()[0].Findings {
		got = append(got, fmt.Sprintf("%s:%d:%d", finding.Field, finding.Line, finding.Via.Count))
	}
	if want := "spec.template.spec.containers[mesh].image:8:250 spec.template.spec.containers[0].image:10:250 :6:250"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestCheckChargesQuotasForPods(t *testing.T) {
	node := func(name, spec string) string {
		return "{apiVersion: v1, kind: Node, metadata: {name: " + name + "}, spec: {" + spec + "}}"
	}
	nodes := []string{node("a", ""), node("b", ""), node("c", "taints: [{key: gpu, effect: NoSchedule}]")}
	used := func(pods int) string {
		return strings.TrimSuffix(podQuota("default", 5), "}") + fmt.Sprintf(`, status: {total: {used: {pods: "%d"}}}}`, pods)
	}
	web := func(replicas int) string { return deployment("web", replicas, goodContainer) }
	other := func(replicas int) string { return deployment("other", replicas, goodContainer) }
	for name, test := range map[string]struct {
		used           int
		old, manifests []string
		want           string
	}{
		"replicas add up":             {manifests: []string{web(3), other(2), deployment("third", 1, goodContainer)}, want: "allow allow deny"},
		"those that fit are made":     {manifests: []string{web(2000000000), other(1)}, want: "deny deny"},
		"a refused workload has none": {manifests: []string{deployment("web", 5, privilegedContainer), other(5)}, want: "deny allow"},
		"none need no room":           {used: 5, manifests: []string{web(0)}, want: "allow"},
		"a workload given twice":      {manifests: []string{web(3), web(3), other(2)}, want: "allow allow allow"},
		"two kinds of one name":       {manifests: []string{workloadOf("Job", "name: web", "parallelism: 3", goodContainer), workloadOf("ReplicaSet", "name: web", "replicas: 3", goodContainer)}, want: "allow deny"},
		"a CronJob's parallelism":     {manifests: []string{workloadOf("CronJob", "name: a", "parallelism: 9, completions: 5", goodContainer), other(1)}, want: "allow deny"},
		"a StatefulSet":               {manifests: []string{workloadOf("StatefulSet", "name: a", "replicas: 6", goodContainer)}, want: "deny"},
		"a DaemonSet's Nodes":         {manifests: []string{workloadOf("DaemonSet", "name: a", "", goodContainer), web(3), other(1)}, want: "allow allow deny"},
		"an unchanged workload":       {used: 5, old: []string{web(5)}, manifests: []string{web(5)}, want: "allow"},
		"scaling up":                  {used: 3, old: []string{web(3)}, manifests: []string{web(5), other(1)}, want: "allow deny"},
		"scaling down":                {used: 5, old: []string{web(5)}, manifests: []string{web(3), other(2), deployment("third", 1, goodContainer)}, want: "allow allow deny"},
		"a rollout":                   {used: 4, old: []string{deployment("web", 4, foreignContainer)}, manifests: []string{web(4), other(2)}, want: "allow deny"},
		"a refused rollout":           {used: 5, old: []string{web(5)}, manifests: []string{deployment("web", 1, privilegedContainer), other(1)}, want: "deny deny"},
	} {
		t.Run(name, func(t *testing.T) {
			run := runCLI(t, "check", "--pods", "-o", "json", "-p", saved(t, "rules.yaml", quotaRule, baselineRule),
				"--state", saved(t, "state.yaml", append(nodes, used(test.used))...), "--old", saved(t, "old.yaml", test.old...), saved(t, "app.yaml", test.manifests...))
			var got []string
			for _, result := range run.results() {
				got = append(got, result.Verdict)
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("want %s, got\n%s%s", test.want, run.stdout, run.stderr)
			}
		})
	}

	check := []string{"check", "--pods", "-p", saved(t, "rule.yaml", quotaRule), "--state"}
	runCLI(t, append(check, saved(t, "state.yaml", used(1)), saved(t, "app.yaml", web(7)))...).exits(1).says("used: pods=5, limited: pods=5", "and 2 more")
	runCLI(t, append(check, saved(t, "state.yaml", used(5)), saved(t, "app.yaml", workloadOf("DaemonSet", "name: a", "", goodContainer)))...).exits(0).says("give the Nodes")
	storage := strings.Replace(podQuota("default", 5), `pods: "5"`, "requests.storage: 5Gi", 1)
	claims := workloadOf("StatefulSet", "name: db", "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 2Gi}}}}]", goodContainer)
	runCLI(t, append(check, saved(t, "state.yaml", storage), saved(t, "app.yaml", claims))...).exits(1).says("in PersistentVolumeClaim data-db-2")
}

func TestCheckJudgesThePodsThatAnUpdateMakes(t *testing.T) {
	old := saved(t, "old.yaml", deployment("web", 2, privilegedContainer))
	restarted := strings.Replace(deployment("web", 2, privilegedContainer), "metadata: {labels", "metadata: {annotations: {restartedAt: now}, labels", 1)
	for _, test := range []struct {
		existing, manifest string
		exit               int
	}{
		{"allow", deployment("web", 2, privilegedContainer), 0},
		{"allow", deployment("web", 1, privilegedContainer), 0},
		{"allow", deployment("web", 3, privilegedContainer), 1},
		{"allow", restarted, 1},
		{"allowPods", deployment("web", 3, privilegedContainer), 0},
		{"allowPods", restarted, 0},
	} {
		rule := saved(t, "rule.yaml", strings.Replace(baselineRule, "module:", "existingViolations: "+test.existing+", module:", 1))
		run := runCLI(t, "check", "--pods", "-p", rule, "--old", old, "-o", "json", saved(t, "new.yaml", test.manifest)).exits(test.exit)
		if len(run.results()[0].Findings) != 1 {
			t.Errorf("the finding should show once:\n%s", run.stdout)
		}
	}
}

func TestCheckLetsAWorkloadsPodsSeeEachOther(t *testing.T) {
	rule := `{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: one}, spec: {module: unique, settings: {kind: {apiVersion: v1, kind: Pod}, path: metadata.labels.app}}}`
	for replicas, exit := range map[int]int{1: 0, 2: 1} {
		runCLI(t, "check", "--pods", "-p", saved(t, "rule.yaml", rule), "--state", saved(t, "empty.yaml"), saved(t, "app.yaml", deployment("web", replicas, goodContainer))).exits(exit)
	}
}

func TestCheckMakesThePodsOfACustomKind(t *testing.T) {
	rule := strings.Replace(baselineRule, "level:", "podTemplates: [{apiVersion: example.com/v1, kind: Rollout, resource: rollouts}], level:", 1)
	exception := exceptionFor("resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [rollouts], operations: [CREATE, UPDATE]}]")
	rollout := strings.Replace(workloadOf("Rollout", "name: web", "", privilegedContainer), "apps/v1", "example.com/v1", 1)
	check := []string{"check", "--pods", "-o", "json", "-p", saved(t, "rules.yaml", rule, exception), saved(t, "app.yaml", rollout)}
	runCLI(t, check...).exits(1).gives("deny Rollout default/web baseline")
	runCLI(t, append(check, "--controllers", "kube-controller-manager,rollouts")...).exits(0).gives("allow Rollout default/web baseline")
}

func TestExplainAndReplayFollowOwners(t *testing.T) {
	policies, log := saved(t, "policies.yaml", baselineRule, exceptionFor(agentByName)), filepath.Join(t.TempDir(), "decisions.jsonl")
	address, stop := serveCLI(t, server.Options{Policies: []string{policies}, Modules: []rules.Module{podsecurity.New()}, DecisionLog: server.DecisionLogOptions{File: log}})
	runCLI(t, "check", "--pods", "--server", address, saved(t, "app.yaml", deployment("agent", 1, privilegedContainer))).exits(0)
	stop()

	runCLI(t, "replay", "-p", policies, "--fail-on", "denied,allowed,unknown", log).exits(0)
	runCLI(t, "replay", "-p", saved(t, "rule.yaml", baselineRule), log).exits(1)
	text, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	_, id, _ := strings.Cut(string(text[strings.LastIndex(string(text), `"gavel.dev/decision"`):]), `"id":"`)
	id, _, _ = strings.Cut(id, `"`)
	tests := t.TempDir()
	runCLI(t, "explain", id, "-p", policies, "--to-test", tests, log).exits(0).
		says("allow   Pod default/agent-", "exception agent", `Deployment "agent" in default: found`, "expects allow").omits("As recorded")
	runCLI(t, "test", tests).exits(0)
}

func TestTestJudgesPodsAndOnlyItsOwnRules(t *testing.T) {
	policies := saved(t, "policies.yaml", baselineRule, validatingPolicy("", "pods", requiring("false")))
	run := func(spec, fields string) cliRun {
		test := testFile(t, spec, "name: a, object: "+deployment("web", 1, privilegedContainer)+", "+fields)
		return runCLI(t, "test", "-p", policies, saved(t, "test.yaml", test))
	}
	run("", "pods: true, expect: {findings: [{rule: baseline}, {rule: pods}]}").exits(0)
	run("  rules: [pods]\n", "expect: {verdict: allow, findings: []}").exits(0)
	run("  rules: [pods]\n  pods: true\n", "expect: {verdict: deny, findings: [{rule: pods}]}").exits(0)
	run("  rules: [pods]\n", "rules: [baseline], expect: {verdict: allow}").exits(1)
	run("  rules: [pod]\n", "expect: {verdict: allow}").exits(1).says(`did you mean "pods"?`)
}
