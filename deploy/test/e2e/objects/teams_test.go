package objects_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// team is the admin of the namespace shop, with the chart's role for teams. Package server's tests try more, and faster.
type team struct {
	*installed
	kubeconfig string
}

func (a team) run(stdin, command string) (string, error) {
	return a.cluster.Kubectl(stdin, append(strings.Fields(command), "--kubeconfig", a.kubeconfig)...)
}

func (a team) try(document string) error {
	_, err := a.run(document, "apply -f -")
	return err
}

// enforce replaces the team's policies.
func (a team) enforce(documents ...string) {
	a.t.Helper()
	_, err := a.run("", "delete namespacedrules,namespacedexceptions --all")
	harness.Must(a.t, err, a.try(strings.Join(documents, "")))
	_, err = a.run("", "wait namespacedrules,namespacedexceptions --all --for=condition=Ready --timeout=2m")
	harness.Must(a.t, err)
}

func inAMonth() string {
	return "owner: shop, reason: legacy, expires: '" + time.Now().AddDate(0, 1, 0).UTC().Format(time.RFC3339) + "'"
}

func ingress(namespace, name, host string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: %s}, spec: {rules: [{host: %s}]}}\n", name, namespace, host)
}

func TestTeams(t *testing.T) {
	t.Parallel()
	g := install(t, testcluster.Options{Controllers: []string{"clusterrole-aggregation-controller"}})
	g.cluster.RunControllers(t, true, "deployment-controller", "replicaset-controller")
	g.start(1)
	admin := team{installed: g}
	var err error
	admin.kubeconfig, err = g.cluster.ServiceAccountKubeconfig("shop", "admin")
	harness.Must(t, err)
	g.kubectl("create rolebinding admin -n shop --clusterrole admin --serviceaccount shop:admin")
	harness.Await(t, func() error {
		return admin.try("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {secret: of-shop}}")
	})
	harness.Must(t, harness.FailsWith(admin.try(policy("NamespacedRule", "shop/a", forbidding("pods", "x"))), "forbidden"))
	g.kubectl("create rolebinding policies -n shop --clusterrole gavel-team-editor --serviceaccount shop:admin")
	g.apply(policy("Rule", "strict", forbidding("pods", "never-a-pod")) +
		policy("Rule", "no-latest", `module: cel, allowNamespacedExceptions: true, settings: {appliesTo: podSpec, validations: [{expression: "podSpec.containers.all(c, !c.image.endsWith(':latest'))", message: latest}]}`) +
		policy("NamespacedRule", "bank/vault", forbidding("pods", "bank-only")) + ingress("bank", "bank", "bank.example.com") +
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: bank}, data: {secret: of-bank}}\n")
	g.kubectl("wait gavel-policies -A --all --for=condition=Ready --timeout=2m")
	for _, part := range []struct {
		name string
		test func(team, *testing.T)
	}{
		{"rights", team.testRights}, {"scope", team.testScope}, {"reads", team.testReads}, {"claims", team.testClaims},
		{"exceptions", team.testExceptions}, {"mutations", team.testMutations}, {"limits", team.testLimits}, {"outage", team.testOutage},
	} {
		t.Run(part.name, func(t *testing.T) {
			own := *g
			own.t = t
			part.test(team{&own, admin.kubeconfig}, t)
		})
	}
}

func (a team) testRights(t *testing.T) {
	a.enforce(policy("NamespacedRule", "shop/own", forbidding("configmaps", "own")))
	for _, command := range []string{
		"get namespacedrules -n bank", "delete rule strict", "delete validatingwebhookconfiguration gavel",
		`patch namespacedrule own --subresource status --type merge -p {"status":{"lastGood":null}}`,
	} {
		_, err := a.run("", command)
		harness.Must(t, harness.FailsWith(err, "Forbidden"))
	}
	for _, document := range []string{policy("Exception", "all", "rules: [strict]"), policy("NamespacedRule", "bank/own", forbidding("pods", "x"))} {
		harness.Must(t, harness.FailsWith(a.try(document), "Forbidden"))
	}
	// A rule that takes a platform rule's name is another rule.
	a.enforce(policy("NamespacedRule", "shop/strict", forbidding("pods", "mine")+", mode: audit"))
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop", harness.Forbidden), "never-a-pod"))
}

func (a team) testScope(t *testing.T) {
	a.apply("---\n{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: {containers: [{name: app, image: app}]}}")
	a.enforce(policy("NamespacedRule", "shop/all", `module: cel, existingViolations: deny, settings: {validations: [{expression: "false", message: blocked}]},
		match: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]}`))
	harness.Must(t, harness.FailsWith(harness.TryConfigMap(a.cluster, "shop"), "shop/all: blocked"), harness.TryConfigMap(a.cluster, "bank"), harness.TryPod(a.cluster, "bank"))
	for _, command := range []string{
		"label namespace shop tier=low", "create quota limit -n shop --hard pods=100", "create rolebinding audit -n shop --clusterrole view --user auditor",
		"create token admin -n shop", "create secret generic key -n shop", "annotate namespacedrule all -n shop seen=yes",
		`patch pod web -n shop --subresource status -p {"status":{"message":"fine"}}`, "delete quota limit -n shop",
	} {
		a.kubectl(command)
	}
	for subresource, body := range map[string]string{
		"binding?dryRun=All":  `{"apiVersion":"v1","kind":"Binding","metadata":{"name":"web"},"target":{"name":"node"}}`,
		"eviction?dryRun=All": `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"web"}}`,
	} {
		_, err := a.cluster.Kubectl(body, "create", "--raw", "/api/v1/namespaces/shop/pods/web/"+subresource, "-f", "-")
		harness.Must(t, err)
	}
	a.kubectl("delete pod web -n shop")
}

func (a team) testReads(t *testing.T) {
	quoting := func(lookup, value string) string {
		return policy("NamespacedRule", "shop/quote", "module: cel, "+creating("pods")+", settings: {lookups: [{name: x, "+lookup+
			`}], validations: [{expression: "false", messageExpression: "`+value+`"}]}`)
	}
	const configMap, secret = "kind: {apiVersion: v1, kind: ConfigMap}, ", "string(lookups.x.data.secret)"
	for _, lookup := range []string{
		configMap + `byName: "'own'", namespace: "'bank'"`, configMap + `byName: "'own'", namespace: "'ba' + 'nk'"`, configMap + `byLabels: "''", allNamespaces: true`,
		`kind: {apiVersion: v1, kind: Secret}, byName: "'key'"`, `kind: {apiVersion: v1, kind: Namespace}, byName: "'bank'"`, `kind: {apiVersion: v1, kind: Node}, byLabels: "''"`,
	} {
		harness.Must(t, harness.FailsWith(a.try(quoting(lookup, "'x'")), "policies.gavel.dev"))
	}
	a.enforce(quoting(configMap+`byName: "'own'"`, secret))
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop"), "of-shop"))
	a.enforce(quoting(configMap+`byLabels: "''"`, "lookups.x.map(c, string(c.metadata.namespace)).join(',') + '.'"))
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop"), "shop/quote: shop."))
	a.enforce(quoting(configMap+`byName: "'../../bank/configmaps/own'"`, "lookups.x == null ? 'nothing' : "+secret))
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop"), "nothing"))
	if status := harness.Run(t, "status", "--kubeconfig", a.cluster.Kubeconfig, "-o", "json").Stdout; strings.Contains(status, "v1 ConfigMap") {
		t.Errorf("a team's lookup started a cache: %s", status)
	}
}

func (a team) testClaims(t *testing.T) {
	a.enforce(policy("NamespacedRule", "shop/hosts", "module: unique, settings: {kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}, path: 'spec.rules[*].host'}"))
	// A denial would tell of the other namespace's host.
	harness.Must(t, a.try(ingress("shop", "copy", "bank.example.com")), a.try(ingress("shop", "first", "shop.example.com")),
		harness.FailsWith(a.try(ingress("shop", "second", "shop.example.com")), "shop/hosts"), a.cluster.Apply(ingress("bank", "second", "shop.example.com")))
	if claims := a.kubectl("get valueclaims -o name"); claims != "" {
		t.Errorf("it took %s", claims)
	}
	harness.Must(t, harness.FailsWith(a.try(policy("NamespacedRule", "shop/quota", "module: cluster-quota")), "cannot read"))
}

func (a team) testExceptions(t *testing.T) {
	harness.Must(t, a.try(policy("NamespacedException", "shop/lift", "rules: [strict, vault, bank/vault], "+inAMonth())))
	a.await("NamespacedException shop/lift", "NoSuchRule", "allowNamespacedExceptions")
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop", harness.Forbidden), "never-a-pod"),
		harness.FailsWith(harness.TryPod(a.cluster, "bank", harness.Forbidden), "never-a-pod", "bank-only"))

	a.enforce(policy("NamespacedException", "shop/legacy", "rules: [no-latest], "+inAMonth()+
		", match: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], resourceNames: [legacy], operations: [CREATE, UPDATE]}]}"))
	create := func(namespace, name string) error {
		_, err := a.cluster.Kubectl("", "create", "deployment", name, "--image", "app:latest", "-n", namespace)
		return err
	}
	harness.Must(t, create("shop", "legacy"), harness.FailsWith(create("shop", "other"), "no-latest"), harness.FailsWith(create("bank", "legacy"), "no-latest"))
	harness.Await(t, func() error {
		if a.kubectl("get pods -n shop -l app=legacy -o name") == "" {
			return errors.New("the excused Deployment has no pod")
		}
		return nil
	})
}

func (a team) testMutations(t *testing.T) {
	labelling := func(key, value string) string {
		return fmt.Sprintf(`module: cel, %s, settings: {mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'%s': '%s'}}}"}}]}`, creating("pods"), key, value)
	}
	a.apply(policy("Rule", "tier", labelling("tier", "platform")+", order: -1000"))
	a.await("Rule tier", "Enforced")
	a.enforce(policy("NamespacedRule", "shop/tier", labelling("tier", "team")+", order: 1000"), policy("NamespacedRule", "shop/owner", labelling("owner", "team")))
	for namespace, want := range map[string]string{"shop": "platform,team", "bank": "platform,"} {
		if got := a.kubectl("run web --image app --dry-run=server -o jsonpath={.metadata.labels.tier},{.metadata.labels.owner} -n " + namespace); got != want {
			t.Errorf("a pod in %s has %s", namespace, got)
		}
	}
	a.enforce(policy("NamespacedRule", "shop/smuggle", labelling(harness.Forbidden, "x")))
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop"), "never-a-pod"))
	a.apply(policy("Exception", "admins", `rules: [strict], matchConditions: [{name: admin, expression: "'system:masters' in request.userInfo.groups"}]`))
	a.await("Exception admins", "Enforced")
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop"), "cannot use the writer's rights"), harness.TryPod(a.cluster, "shop", harness.Forbidden))
	a.kubectl("delete exception/admins rule/tier")
}

func (a team) testLimits(t *testing.T) {
	ten := "[0,1,2,3,4,5,6,7,8,9]"
	costly := fmt.Sprintf("%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, %[1]s.all(e, %[1]s.all(f, a + f >= 0))))))", ten)
	documents := []string{policy("NamespacedRule", "shop/costly", "module: cel, "+creating("pods")+`, settings: {validations: [{expression: "`+costly+`"}]}`)}
	for i := range 19 {
		documents = append(documents, policy("NamespacedRule", fmt.Sprint("shop/rule-", i), forbidding("configmaps", "own")))
	}
	a.enforce(documents...)
	harness.Must(t, harness.FailsWith(harness.TryPod(a.cluster, "shop"), "cost limit of 100000"), harness.TryPod(a.cluster, "bank"),
		harness.FailsWith(a.try(policy("NamespacedRule", "shop/more", forbidding("pods", "x"))), "already has 20"))
}

// testOutage finds the team's rules on ConfigMaps, for which neither the platform nor the bank has any.
func (a team) testOutage(t *testing.T) {
	reviews := func() float64 { return a.replicas[0].Adapter.Metric("gavel_adapter_reviews_total") }
	a.kubectl("delete deployment legacy -n shop")
	before := reviews()
	harness.Must(t, harness.TryConfigMap(a.cluster, "bank"), harness.TryConfigMap(a.cluster, "default"))
	if after := reviews(); after != before {
		t.Errorf("other namespaces' writes made %v calls", after-before)
	}
	a.killAll()
	harness.Must(t, harness.FailsWith(harness.TryConfigMap(a.cluster, "shop"), "failed calling webhook"), harness.TryConfigMap(a.cluster, "bank"), harness.TryConfigMap(a.cluster, "default"))
	_, err := a.run("", "delete namespacedrules --all")
	harness.Must(t, err)
}
