package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func controlledBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s-%[3]s, controller: true}]", apiVersion, kind, name, kind)
}

func workloadWith(kind, metadata string, replicas int, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {%s}, spec: {replicas: %d, selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, %s}]}}}}`, kind, metadata, replicas, container)
}

func testAudit(t *testing.T, cluster *testcluster.Cluster) {
	create := func(t *testing.T, documents ...string) {
		kubectlOrFail(t, cluster, "---\n"+strings.Join(documents, "\n---\n"), "create", "-f", "-")
	}
	const twoMistakes = foreignContainer + ", securityContext: {privileged: true}"
	ofDeployment, ofSet := controlledBy("apps/v1", "Deployment", "web"), controlledBy("apps/v1", "ReplicaSet", "web-2")
	create(t,
		"{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
		"{apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {images: any}}}",
		workloadWith("Deployment", "namespace: shop, name: web", 3, twoMistakes),
		workloadWith("ReplicaSet", "namespace: shop, name: web-1, "+ofDeployment, 0, goodContainer+", ports: [{containerPort: 80, hostPort: 80}]"),
		workloadWith("ReplicaSet", "namespace: shop, name: web-2, "+ofDeployment, 3, twoMistakes),
		podWith("namespace: shop, name: web-2-a, "+ofSet, twoMistakes),
		podWith("namespace: shop, name: web-2-b, "+ofSet, twoMistakes),
		podWith("namespace: shop, name: web-2-c, "+ofSet, twoMistakes),
		podWith("namespace: shop, name: good, labels: {tier: front}", goodContainer),
		podWith("namespace: shop, name: static, "+controlledBy("v1", "Node", "node-1"), foreignContainer),
		podWith("namespace: lab, name: trial", foreignContainer),
	)
	auditAs := func(t *testing.T, kubeconfig, policies string, flags ...string) cliRun {
		return runCLI(t, append([]string{"audit", "--kubeconfig", kubeconfig, "-p", policies, "-o", "json"}, flags...)...)
	}
	audit := func(t *testing.T, flags ...string) cliRun {
		return auditAs(t, cluster.Kubeconfig, cliPolicies, flags...)
	}
	inShop := []string{"deny Deployment shop/web baseline images", "allow Pod shop/good", "deny Pod shop/static images"}

	t.Run("reports a controller once, whatever the page size", func(t *testing.T) {
		for _, size := range []string{"500", "2"} {
			findings := audit(t, "-n", "shop", "--chunk-size", size).exits(1).gives(inShop...).results()[0].Findings
			if findings[0].Via != nil || findings[1].Via == nil || findings[1].Via.Count != 3 {
				t.Errorf("want the Deployment's own finding, and one that its 3 pods share; got %+v", findings)
			}
		}
	})
	t.Run("covers all namespaces unless narrowed", func(t *testing.T) {
		audit(t).exits(1).says("/api/v1/namespaces/lab/pods/trial", "/apis/apps/v1/namespaces/shop/deployments/web")
		audit(t, "-n", "lab").exits(0).gives("allow Pod lab/trial")
		audit(t, "-l", "tier=front").exits(0).gives("allow Pod shop/good")
		audit(t, "-l", "not a selector").exits(2).says("--selector")
		audit(t, "-n", "mistyped").exits(2).says("no objects")
		audit(t, "-n", "shop", "-o", "text").says("deny    Deployment shop/web", "in Pod web-2-a and 2 more", "3 objects").omits("shop/good", "\x1b")
	})
	t.Run("goes on when a list's snapshot has expired", func(t *testing.T) {
		server, refusals := expiringSnapshots(t, cluster)
		auditAs(t, saved(t, "kubeconfig"), cliPolicies, "--server", server, "-n", "shop", "--chunk-size", "2").exits(1).gives(inShop...)
		if refusals.Load() == 0 {
			t.Error("no list was continued")
		}
	})
	t.Run("leaves out excluded namespaces", func(t *testing.T) {
		audit(t, "--exclude-namespaces", "shop,default").exits(0).says("pods/trial").omits("namespaces/shop")
	})
	t.Run("excuses a pod through its owner, as admission does", func(t *testing.T) {
		create(t, "{apiVersion: v1, kind: Namespace, metadata: {name: owned}}")
		defer kubectlOrFail(t, cluster, "", "delete", "pods,daemonsets", "--all", "-n", "owned")
		uid := kubectlOrFail(t, cluster, "---\n"+workloadOf("DaemonSet", "namespace: owned, name: agent", "", privilegedContainer), "create", "-f", "-", "-o", "jsonpath={.metadata.uid}")
		ofAgent := strings.Replace(controlledBy("apps/v1", "DaemonSet", "agent"), "DaemonSet-agent", uid, 1)
		policies := saved(t, "policies.yaml", baselineRule, exceptionFor(agentByName))
		create(t, podWith("namespace: owned, name: agent-a, "+ofAgent, privilegedContainer))
		auditAs(t, cluster.Kubeconfig, policies, "-n", "owned").exits(0).gives("allow DaemonSet owned/agent baseline")
		create(t, podWith("namespace: owned, name: intruder, "+ofAgent, goodContainer+", ports: [{containerPort: 80, hostPort: 80}]"))
		auditAs(t, cluster.Kubeconfig, policies, "-n", "owned").exits(1).says("intruder")
	})
	t.Run("judges custom resources", func(t *testing.T) {
		create(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: lab, name: big}, spec: {size: 9}}")
		policy := saved(t, "policy.yaml", validatingPolicy("example.com", "widgets", requiring("object.spec.size < 5")))
		auditAs(t, cluster.Kubeconfig, policy, "-n", "lab").exits(1).gives("deny Widget lab/big widgets")
	})
	t.Run("finds duplicates of unique values", func(t *testing.T) {
		create(t, ingressWith("namespace: shop, name: first", "shop.example.com"), ingressWith("namespace: lab, name: second", "shop.example.com"),
			ingressWith("namespace: lab, name: alone", "lab.example.com"))
		policy := saved(t, "rule.yaml", hostsRule)
		auditAs(t, cluster.Kubeconfig, policy, "-n", "shop").exits(1).gives("deny Ingress shop/first hosts")
		auditAs(t, cluster.Kubeconfig, policy, "-n", "lab").exits(1).gives("allow Ingress lab/alone", "deny Ingress lab/second hosts")
	})
	t.Run("does not charge stored objects to their quota again", func(t *testing.T) {
		create(t, podQuota("lab", 1))
		auditAs(t, cluster.Kubeconfig, saved(t, "rule.yaml", quotaRule), "-n", "lab").exits(0).gives("allow Pod lab/trial")
	})
	t.Run("needs only to read, and goes on past what it may not list", func(t *testing.T) {
		kubeconfig, err := cluster.ServiceAccountKubeconfig("shop", "auditor")
		if err != nil {
			t.Fatal(err)
		}
		grant := func(name, rules string) {
			create(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "+name+"}, rules: "+rules+"}",
				"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: "+name+"},"+
					" roleRef: {kind: ClusterRole, name: "+name+"}, subjects: [{kind: ServiceAccount, namespace: shop, name: auditor}]}")
			testcluster.Eventually(t, time.Minute, func() error {
				_, err := cluster.Kubectl("", "auth", "can-i", "list", name, "-A", "--as", "system:serviceaccount:shop:auditor")
				return err
			})
		}
		grant("pods", `[{apiGroups: [""], resources: [pods], verbs: [list]}]`)
		auditAs(t, kubeconfig, cliPolicies, "-n", "shop").exits(2).says("error: cannot list deployments.apps", "forbidden").
			gives("unknown Pod shop/good images", "unknown Pod shop/static images", "deny ReplicaSet shop/web-2 baseline images")
		grant("deployments", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]`)
		auditAs(t, kubeconfig, cliPolicies, "-n", "shop").exits(1).gives(inShop...)
	})
	t.Run("shows only what the baseline lacks", func(t *testing.T) {
		baseline := saved(t, "baseline.json", audit(t, "-n", "shop").stdout)
		// This pod is listed first, so its name replaces the one in the baseline's message.
		create(t, podWith("namespace: shop, name: web-2-0, "+ofSet, twoMistakes))
		audit(t, "-n", "shop", "--baseline", baseline).exits(0).gives("allow Pod shop/good").says(`"inBaseline": 3`)
		create(t, podWith("namespace: shop, name: newcomer", foreignContainer))
		audit(t, "-n", "shop", "--baseline", baseline).exits(1).gives("allow Pod shop/good", "deny Pod shop/newcomer images")
		audit(t, "--baseline", saved(t, "other.json", "{}")).exits(2).says("is not the output of gavel audit -o json")
	})
	t.Run("names a group that does not answer, if a rule covers it", func(t *testing.T) {
		create(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com}, spec: {
  group: down.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: lab, name: missing}}}`)
		defer kubectlOrFail(t, cluster, "", "delete", "apiservice", "v1.down.example.com")
		anyGroup := saved(t, "policy.yaml", validatingPolicy("*", "pods", requiring("true")))
		testcluster.Eventually(t, time.Minute, func() error {
			if run := auditAs(t, cluster.Kubeconfig, anyGroup, "-n", "lab"); run.exit == 0 {
				return errors.New("the audit reports no failure")
			}
			return nil
		})
		auditAs(t, cluster.Kubeconfig, anyGroup, "-n", "lab").exits(2).gives("allow Pod lab/trial").says("cannot find the resources of down.example.com/v1")
		audit(t, "-n", "lab").exits(0).omits("down.example.com")
	})
}

// expiringSnapshots stands before the API server, and refuses each continued list as that does after a compaction:
// with another token, which leads to the rest.
func expiringSnapshots(t *testing.T, cluster *testcluster.Cluster) (address string, refusals *atomic.Int32) {
	target, err := url.Parse(cluster.Config.Host)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	if proxy.Transport, err = rest.TransportFor(cluster.Config); err != nil {
		t.Fatal(err)
	}
	refusals = &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		query := request.URL.Query()
		token, renewed := strings.CutPrefix(query.Get("continue"), "renewed-")
		if renewed {
			query.Set("continue", token)
			request.URL.RawQuery = query.Encode()
		} else if token != "" {
			refusals.Add(1)
			response.Header().Set("Content-Type", "application/json")
			response.WriteHeader(http.StatusGone)
			_, _ = fmt.Fprintf(response, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410,"metadata":{"continue":%q}}`, "renewed-"+token)
			return
		}
		proxy.ServeHTTP(response, request)
	}))
	t.Cleanup(server.Close)
	return server.URL, refusals
}
