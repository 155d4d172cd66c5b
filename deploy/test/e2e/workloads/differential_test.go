package workloads_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// policySets is how many random policy sets to compare gavel check --pods and a cluster on.
func policySets(t *testing.T) int {
	t.Helper()
	count, err := strconv.Atoi(cmp.Or(os.Getenv("GAVEL_POLICY_SETS"), "6"))
	harness.Must(t, err)
	return count
}

const workloadsPerSet = 10

// constant keeps the webhooks registered for the same resources from one set to the next.
const constant = `---
{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: constant}, spec: {module: cel, settings: {appliesTo: podSpec,
  validations: [{expression: "true"}], mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{}"}}]}}}
`

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int, text string) string {
	if d.IntN(n) > 0 {
		return ""
	}
	return text
}

func (d dice) workload(kind workload.Kind, name string) string {
	container := func(name, image string) string {
		return fmt.Sprintf("{name: %s, image: %s, ports: [{containerPort: %d}], %s %s}", name, image, 8000+len(name),
			d.oneIn(4, "securityContext: {privileged: true},"), pick(d, "", "resources: {limits: {memory: 1Gi}}", "resources: {limits: {memory: 1Gi}}"))
	}
	return manifest(kind, name, d.oneIn(3, "excepted: 'true'"), d.oneIn(3, "excepted: 'true',")+pick(d, "", "team: a", "team: a"),
		d.oneIn(5, "hostNetwork: true, ")+"containers: ["+container("app", "shop/web")+d.oneIn(3, ", "+container("vendor", "vendor/agent"))+"]")
}

func (d dice) policies(names []string) string {
	onPods := "match: {resourceRules: [" + resourceRule(workload.Pod) + "]}"
	noReplicaSets := "match: {excludeResourceRules: [" + resourceRule(workload.ReplicaSet) + "]}"
	rule := func(name, spec string) string {
		return "---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
	}
	validating := func(name, spec string) string {
		return rule(name, spec+", existingViolations: "+pick(d, "deny", "allow", "allowPods")+", "+pick(d, "", "", onPods, noReplicaSets))
	}
	cel := func(settings string) string { return "module: cel, settings: {appliesTo: podSpec, " + settings + "}" }
	applies := func(containers string) string {
		return cel(`mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{containers: `+containers+`}}"}}]`) + ", " + onPods
	}
	policies := validating("baseline", "module: pod-security, settings: {level: baseline}") +
		d.oneIn(2, validating("limits", cel(`validations: [{forEach: allContainers, expression: "item.?resources.?limits.?memory.hasValue()"}]`))) +
		d.oneIn(3, validating("requests", cel(`validations: [{forEach: allContainers, expression: "item.?resources.?requests.hasValue()"}]`))) +
		d.oneIn(3, validating("team", cel(`validations: [{expression: "podMetadata.?labels.?team.hasValue()"}]`))) +
		d.oneIn(3, rule("default-limits", applies("[Object.spec.containers{name: 'app', resources: Object.spec.containers.resources{limits: {'memory': '1Gi'}}}]"))) +
		d.oneIn(4, rule("inject", applies("[Object.spec.containers{name: 'mesh', image: 'vendor/mesh'}]")))
	for i := range 1 + d.IntN(3) {
		var named []string
		for _, kind := range kinds {
			named = append(named, resourceRule(kind, pick(d, names...), pick(d, names...), pick(d, names...), pick(d, names...)))
		}
		policies += exception(fmt.Sprint("exception-", i), "rules: [baseline, "+d.oneIn(2, "limits, requests, team, default-limits")+"], "+
			d.oneIn(4, "codes: [hostNamespaces, privileged], ")+d.oneIn(6, `expires: "2020-01-01T00:00:00Z", `)+
			pick(d, "match: {resourceRules: ["+strings.Join(named, ", ")+"]}", "match: {objectSelector: {matchLabels: {excepted: 'true'}}}", "images: ['vendor/*']"))
	}
	return policies
}

func TestCheckWithPodsAgreesWithTheCluster(t *testing.T) {
	useCluster(t, true)
	installation := install(t, constant, baseline("existingViolations: allowPods"))
	outcomes := map[string]int{}
	for seed := range policySets(t) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d, namespace := dice{rand.New(rand.NewPCG(uint64(seed), 0))}, newNamespace(t, fmt.Sprint("seed-", seed))
			var names, manifests []string
			for i := range workloadsPerSet {
				names = append(names, fmt.Sprint("w", i))
				manifests = append(manifests, d.workload(kinds[i%len(kinds)], names[i]))
			}
			policies := d.policies(names) + constant + harness.ForbidRule(namespace, "configmaps")
			harness.WriteFile(t, installation.Policies, policies)
			awaitRule(t, namespace)

			checked := harness.Run(t, "check", "--pods", "-o", "json", "-n", namespace, "-p", installation.Policies, harness.Policies(t, strings.Join(manifests, "")))
			var report struct {
				Results []struct{ Name, Verdict string }
			}
			if err := json.Unmarshal([]byte(checked.Stdout), &report); err != nil || len(report.Results) != len(names) || checked.ExitCode == 2 {
				t.Fatalf("gavel check: %v: %+v", err, checked)
			}
			refusals := make([]error, len(names))
			for i, name := range names {
				if refusals[i] = kubectl(manifests[i], "create -f - -n "+namespace); refusals[i] == nil && kinds[i%len(kinds)].Is(workload.CronJob) {
					harness.Must(t, trigger(namespace, name))
				}
			}
			for i, name := range names {
				outcome, why := outcomeOf(t, namespace, name, refusals[i])
				outcomes[outcome]++
				if verdict := report.Results[i].Verdict; (verdict == "allow") != (outcome == running) {
					t.Errorf("gavel check says %s, but in the cluster %s: %s\n%s%s", verdict, outcome, why, manifests[i], policies)
				}
			}
		})
	}
	t.Log(outcomes)
	if slices.Contains([]int{outcomes[running], outcomes[refused], outcomes[podsRefused]}, 0) {
		t.Error("the cases do not reach every outcome")
	}
}

const (
	running     = "it has its pods"
	refused     = "it is refused"
	podsRefused = "what it makes is refused"
)

func outcomeOf(t *testing.T, namespace, name string, refusal error) (outcome, why string) {
	t.Helper()
	if refusal != nil {
		harness.Must(t, harness.FailsWith(refusal, "denied the request"))
		return refused, refusal.Error()
	}
	harness.Await(t, func() error {
		if len(podsOf(t, namespace, name)) > 0 {
			outcome = running
		} else if why = refusalOf(t, namespace, name); why != "" {
			outcome = podsRefused
		} else {
			return fmt.Errorf("%s has neither pods nor a refusal", name)
		}
		return nil
	})
	return outcome, why
}
