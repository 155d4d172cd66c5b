package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
)

// The statuses in these tests are written from Gatekeeper's format. They are not recordings.

// refusedTemplate's message is an object's annotation "refuse", or a Secret's password. The annotation "fail" breaks it.
const refusedTemplate = `apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: refused}
spec:
  crd: {spec: {names: {kind: Refused}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package refused
        annotations := input.review.object.metadata.annotations
        violation[{"msg": annotations.refuse}] { true }
        violation[{"msg": concat(" ", ["weak:", base64.decode(input.review.object.data.password)])}] { true }
        violation[{"msg": conflict}] { true }
        conflict = "a" { annotations.fail }
        conflict = "b" { annotations.fail }`

const refusedCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: refused.constraints.gatekeeper.sh},
  spec: {group: constraints.gatekeeper.sh, scope: Cluster, names: {kind: Refused, plural: refused}, versions: [
    {name: v1beta1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}},
    {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// refusing is a Constraint on the objects that have its name as their label "case".
func refusing(name, spec, status string) string {
	return fmt.Sprintf(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Refused, metadata: {name: %s}, status: {%s}, spec: {%s match: {
  kinds: [{apiGroups: ["", apps], kinds: [Pod, Secret, Deployment, ReplicaSet, Namespace]}], labelSelector: {matchLabels: {case: %[1]s}}}}}`, name, status, spec)
}

// audited is a status. Each violation is "KIND NAMESPACE/NAME MESSAGE".
func audited(total int, violations ...string) string {
	for i, violation := range violations {
		parts := strings.SplitN(violation, " ", 3)
		namespace, name, _ := strings.Cut(parts[1], "/")
		group := map[string]string{"Deployment": "apps", "ReplicaSet": "apps"}[parts[0]]
		message, _ := json.Marshal(parts[2])
		violations[i] = fmt.Sprintf("{enforcementAction: deny, group: %q, version: v1, kind: %s, namespace: %q, name: %s, message: %s}", group, parts[0], namespace, name, message)
	}
	return fmt.Sprintf("auditTimestamp: '2020-01-01T00:00:00Z', totalViolations: %d, violations: [%s]", total, strings.Join(violations, ", "))
}

func refusedMetadata(place, label, message string) string {
	namespace, name, _ := strings.Cut(place, "/")
	return fmt.Sprintf("namespace: %s, name: %s, labels: {case: %s}, annotations: {refuse: %q}", namespace, name, label, message)
}

func refusedPod(place, label, message string) string {
	return podWith(refusedMetadata(place, label, message), goodContainer)
}

func runAudit(t testing.TB, args ...string) cliRun {
	return cliOptions{modules: []rules.Module{gatekeeper.New()}}.run(t, append([]string{"audit"}, args...)...)
}

// compares checks -o json, with each policy as "OUTCOME RULE AGREED", and then each violation as "LIST:NAME".
func (r cliRun) compares(want ...string) cliRun {
	r.t.Helper()
	type violations []struct{ Name string }
	var comparison struct {
		Policies []struct {
			Rule, Outcome                                string
			Agreed                                       int
			OnlyGavel, OnlyOther, Unconfirmed, NotJudged violations
		}
	}
	if err := json.Unmarshal([]byte(r.stdout), &comparison); err != nil {
		r.t.Fatalf("%v:\n%s%s", err, r.stdout, r.stderr)
	}
	var got []string
	for _, policy := range comparison.Policies {
		line := fmt.Sprint(policy.Outcome, " ", policy.Rule, " ", policy.Agreed)
		for i, list := range []violations{policy.OnlyGavel, policy.OnlyOther, policy.Unconfirmed, policy.NotJudged} {
			for _, violation := range list {
				line += " " + []string{"gavel", "other", "unconfirmed", "unjudged"}[i] + ":" + violation.Name
			}
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("policies (-want +got):\n%s%s", diff, r.stderr)
	}
	return r
}

func TestCompareWithState(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", 252) + "é and more"
	three := []string{refusedPod("shop/a", "c", "no"), refusedPod("shop/b", "c", "no"), refusedPod("lab/d", "c", "no")}
	const exception = "{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: soon}, spec: {rules: [Refused/c], owner: a, reason: a, expires: '2030-01-02T00:00:00Z'}}"
	for _, c := range []struct {
		name, spec, status string
		objects, flags     []string
		exit               int
		want, says         string
	}{
		{name: "the same violations", status: audited(1, "Pod shop/a no"), objects: three[:1], want: "agree Refused/c 1", says: "both find 1 violation"},
		{name: "whatever the action", spec: "enforcementAction: dryrun,", status: audited(1, "Pod shop/a no"), objects: three[:1], want: "agree Refused/c 1"},
		{
			name: "or an Exception", status: audited(1, "Pod shop/a no"), objects: three[:1], want: "agree Refused/c 1",
			flags: []string{"-p", saved(t, "exception.yaml", exception), "--now", "2030-01-01"},
		},
		{name: "a status without groups", status: strings.Replace(audited(1, "Pod shop/a no"), `group: "", version: v1,`, "", 1), objects: three[:1], want: "agree Refused/c 1"},
		{name: "a kind of another group", status: strings.Replace(audited(1, "Pod shop/a no"), `group: ""`, "group: example.com", 1), objects: three[:1], exit: 1, want: "disagree Refused/c 0 gavel:a other:a"},
		{
			name: "another message", status: audited(2, "Pod shop/a no", "Pod shop/b not\x1b[2J this"), objects: three[:2], exit: 1,
			want: "disagree Refused/c 1 gavel:b other:b", says: "only Gavel: Pod shop/b: no\n  only Gatekeeper: Pod shop/b: not\\x1b[2J this\n",
		},
		{name: "a message twice", status: audited(2, "Pod shop/a no", "Pod shop/a no"), objects: three[:1], exit: 1, want: "disagree Refused/c 1 other:a"},
		{name: "an object that is gone", status: audited(2, "Pod shop/a no", "Pod shop/z no"), objects: three[:1], exit: 1, want: "disagree Refused/c 1 other:z", says: "it is gone"},
		{name: "a message cut inside a character", status: audited(1, "Pod shop/a "+long[:253]+"..."), objects: []string{refusedPod("shop/a", "c", long)}, want: "agree Refused/c 1"},
		{name: "dots that are no cut", status: audited(1, "Pod shop/a aaa..."), objects: []string{refusedPod("shop/a", "c", long)}, exit: 1, want: "disagree Refused/c 0 gavel:a other:a"},
		{
			name: "a list cut short, with the same total", status: audited(3, "Pod shop/a no"), objects: three,
			want: "agree Refused/c 1 unconfirmed:d unconfirmed:b", says: "cut short: Gatekeeper lists 1 of its 3 violations, and Gavel finds 2 that are not listed",
		},
		{name: "with a lower total", status: audited(2, "Pod shop/a no"), objects: three, exit: 1, want: "disagree Refused/c 1 unconfirmed:d unconfirmed:b", says: "not listed: Pod lab/d: no"},
		{name: "with a higher total", status: audited(4, "Pod shop/a no"), objects: three, exit: 1, want: "disagree Refused/c 1 unconfirmed:d unconfirmed:b"},
		{name: "in one namespace", status: audited(3, "Pod shop/a no"), objects: three, flags: []string{"-n", "shop"}, exit: 2, want: "unknown Refused/c 1 unconfirmed:b", says: "not compared"},
		{name: "a whole list in one namespace", status: audited(2, "Pod shop/a no", "Pod lab/d no"), objects: three, flags: []string{"-n", "lab"}, want: "agree Refused/c 1"},
		{name: "without excluded namespaces", status: audited(2, "Namespace /shop no", "Pod lab/d no"), objects: three, flags: []string{"--exclude-namespaces", "shop"}, want: "agree Refused/c 1"},
		{name: "no audit yet", objects: three, exit: 2, want: "unknown Refused/c 0", says: "Gatekeeper has not audited it yet"},
		{
			name: "an object that Gavel cannot judge", status: audited(1, "Pod shop/f any"), exit: 2, want: "disagree Refused/c 0 gavel:a unjudged:f", says: "Gavel could not judge: Pod shop/f: ",
			objects: []string{three[0], podWith("namespace: shop, name: f, labels: {case: c}, annotations: {fail: now}", goodContainer)},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			constraints := saved(t, "constraints.yaml", refusing("c", c.spec, c.status))
			args := append([]string{
				"--compare", "gatekeeper", "-p", saved(t, "template.yaml", refusedTemplate), "-p", constraints,
				"--state", constraints, "--state", saved(t, "objects.yaml", append([]string{""}, c.objects...)...),
			}, c.flags...)
			runAudit(t, append(args, "-o", "json")...).exits(c.exit).compares(c.want)
			runAudit(t, args...).exits(c.exit).says(c.says).omits("\x1b")
		})
	}
	policies := saved(t, "policies.yaml", refusedTemplate, refusing("c", "", ""), refusing("ours", "", ""))
	compare := func(t *testing.T, state []string, flags ...string) cliRun {
		return runAudit(t, append([]string{"--compare", "gatekeeper", "-p", policies, "--state", saved(t, "state.yaml", append([]string{""}, state...)...)}, flags...)...)
	}
	t.Run("Constraints that only one side has", func(t *testing.T) {
		const atAdmission = "enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: validation.gatekeeper.sh}]}],"
		state := []string{three[0], refusing("c", "", audited(1, "Pod shop/a no")), refusing("theirs", "", audited(0)), refusing("neither", atAdmission, "")}
		compare(t, state, "-o", "json").exits(2).compares("agree Refused/c 1", "unknown Refused/ours 0", "unknown Refused/theirs 0").
			says("Gatekeeper does not audit it", "not among Gavel's policies")
	})
	t.Run("no Secret's value is printed", func(t *testing.T) {
		const secret = "{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: %s, labels: {case: c}}, data: {password: aHVudGVyMi1odW50ZXIy}}"
		status := audited(3, "Secret shop/a weak: hunter2-hunter2", "Secret shop/b short: hunter2-hunter2", "Secret shop/gone weak: hunter2-hunter2")
		compare(t, []string{fmt.Sprintf(secret, "a"), fmt.Sprintf(secret, "b"), refusing("c", "", status), refusing("ours", "", audited(0))}, "-o", "json").
			exits(1).compares("disagree Refused/c 1 gavel:b other:b other:gone", "agree Refused/ours 0").omits("hunter2")
	})
	t.Run("bad input", func(t *testing.T) {
		state := []string{three[0], refusing("c", "", audited(0))}
		compare(t, three).exits(2).says("there are no Constraints")
		compare(t, []string{refusing("c", "", "totalViolations: many")}).exits(2).says("state.yaml:3: ", "Refused/c", "totalViolations")
		compare(t, state[1:], "-o", "json").exits(2).says("no objects").compares("unknown Refused/c 0", "unknown Refused/ours 0")
		compare(t, append(state, "{a: [}")).exits(2).says("state.yaml:")
		compare(t, state, "-o", "html").exits(2).says("text or json")
		compare(t, state, "-l", "a=b").exits(2).says("--selector")
		compare(t, state, "--compare", "opa").exits(2).says("expected one of gatekeeper")
	})
}

func TestAuditOfState(t *testing.T) {
	t.Parallel()
	state := saved(t, "state.yaml", "",
		workloadWith("Deployment", "namespace: shop, name: web", 1, foreignContainer),
		workloadWith("ReplicaSet", "namespace: shop, name: web-1, "+controlledBy("apps/v1", "Deployment", "web"), 1, foreignContainer),
		podWith("namespace: shop, name: web-1-a, "+controlledBy("apps/v1", "ReplicaSet", "web-1"), foreignContainer),
		podWith("name: good, labels: {tier: front}", goodContainer),
		"{apiVersion: example.com/v1, kind: Goose, metadata: {namespace: lab, name: big}, spec: {size: 9}}")
	audit := func(flags ...string) cliRun {
		return runCLI(t, append([]string{"audit", "--state", state, "-o", "json"}, flags...)...)
	}
	audit("-p", cliPolicies).exits(1).gives("allow Pod default/good", "deny Deployment shop/web images")
	audit("-p", cliPolicies, "-l", "tier=front").exits(0).gives("allow Pod default/good")
	audit("-p", cliPolicies, "-n", "default").exits(0).gives("allow Pod default/good")
	geese := saved(t, "policy.yaml", validatingPolicy("example.com", "geese", requiring("object.spec.size < 5")))
	audit("-p", geese).exits(2).says("kind Goose of example.com/v1 is not known")
	audit("-p", geese, "--state", saved(t, "crd.yaml", strings.NewReplacer("widgets", "geese", "Widget", "Goose").Replace(widgetCRD))).exits(1).gives("deny Goose lab/big geese")
}

func testCompare(t *testing.T, cluster *testcluster.Cluster) {
	apply := func(documents ...string) {
		testcluster.Eventually(t, time.Minute, func() error { return cluster.Apply("---\n" + strings.Join(documents, "\n---\n")) })
	}
	record := func(status string) {
		kubectlOrFail(t, cluster, "", "patch", "refused", "live", "--subresource=status", "--type=merge", "--patch=status: {"+status+"}")
	}
	ofDeployment := ", " + controlledBy("apps/v1", "Deployment", "web")
	policies := saved(t, "policies.yaml", refusedTemplate, refusing("live", "", ""),
		"{apiVersion: expansion.gatekeeper.sh/v1beta1, kind: ExpansionTemplate, metadata: {name: pods}, spec: {applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}],"+
			" templateSource: spec.template, generatedGVK: {version: v1, kind: Pod}}}")
	compare := func(flags ...string) cliRun {
		return runAudit(t, append([]string{"--compare", "gatekeeper", "--kubeconfig", cluster.Kubeconfig, "-p", policies, "-o", "json"}, flags...)...)
	}
	compare().exits(2).says("there are no Constraints")
	apply(refusedCRD, "{apiVersion: v1, kind: Namespace, metadata: {name: moved, labels: {case: live}, annotations: {refuse: unowned}}}")
	apply(refusing("live", "", ""),
		strings.Replace(workloadWith("Deployment", "namespace: moved, name: web", 2, goodContainer), "{labels: {app: a}}", "{labels: {app: a, case: live}, annotations: {refuse: bad}}", 1),
		workloadWith("ReplicaSet", refusedMetadata("moved/web-1", "live", "old")+ofDeployment, 0, goodContainer),
		workloadWith("ReplicaSet", "namespace: moved, name: web-2"+ofDeployment, 2, goodContainer),
		podWith(refusedMetadata("moved/web-2-a", "live", "bad")+", "+controlledBy("apps/v1", "ReplicaSet", "web-2"), goodContainer),
		podWith(refusedMetadata("moved/web-2-b", "live", "bad")+", "+controlledBy("apps/v1", "ReplicaSet", "web-2"), goodContainer))
	compare().exits(2).compares("unknown Refused/live 0").says("not audited it yet")

	// Gatekeeper lists each pod, and old ReplicaSets too.
	record(audited(5, "Namespace /moved unowned", "Deployment moved/web [Implied by pods] bad", "ReplicaSet moved/web-1 old", "Pod moved/web-2-a bad", "Pod moved/web-2-b bad"))
	compare().exits(0).compares("agree Refused/live 5")

	apply(refusedPod("moved/late", "live", "bad"))
	kubectlOrFail(t, cluster, "", "delete", "pod", "-n", "moved", "web-2-b")
	const disagreement = "disagree Refused/live 4 gavel:late other:web-2-b"
	compare().exits(1).compares(disagreement).says("after Gatekeeper's audit", "it is gone")

	export := kubectlOrFail(t, cluster, "", "get", "refused,namespaces,deployments,replicasets,pods", "-A", "-o", "yaml")
	compare("--state", saved(t, "export.yaml", export)).exits(1).compares(disagreement)

	compare("--as", "nobody").exits(2).says("cannot list refused.constraints.gatekeeper.sh", "forbidden")
	apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-pods}, rules: [{apiGroups: ['*'], verbs: [list], resources: [refused, namespaces, deployments, replicasets, secrets]}]}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: no-pods}, roleRef: {kind: ClusterRole, name: no-pods}, subjects: [{kind: User, name: no-pods}]}")
	testcluster.Eventually(t, time.Minute, func() error {
		_, err := cluster.Kubectl("", "get", "refused", "--as", "no-pods")
		return err
	})
	compare("--as", "no-pods").exits(2).compares("unknown Refused/live 3 unjudged:web-2-a unjudged:web-2-b").says("cannot list pods")
}
