package admission_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// stalledWatch is a watch that delivers nothing once stalled is set.
type stalledWatch struct {
	io.ReadCloser
	stalled *atomic.Bool
}

func (w stalledWatch) Read(into []byte) (int, error) {
	for {
		if n, err := w.ReadCloser.Read(into); err != nil || !w.stalled.Load() {
			return n, err
		}
	}
}

// proxyWatches points a kubeconfig at a proxy of the API server, whose watches can be stalled.
func proxyWatches(t *testing.T, kubeconfig string) (stalled *atomic.Bool) {
	t.Helper()
	stalled = new(atomic.Bool)
	target, err := url.Parse(cluster.Config.Host)
	harness.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(cluster.Config)
	harness.Must(t, err)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Query().Has("watch") {
			response.Body = stalledWatch{response.Body, stalled}
		}
		return nil
	}
	running := httptest.NewServer(proxy)
	t.Cleanup(running.Close)
	harness.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: running.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", Namespace: harness.Namespace}},
		CurrentContext: "proxy",
	}, kubeconfig))
	return stalled
}

func TestAPodIsDeniedInANamespaceThatTheWatchHasNotDelivered(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), harness.ForbidRule("production", "pods")+"    namespaceSelector: {matchLabels: {stage: production}}\n")
	stalled := proxyWatches(t, gavel.Kubeconfig)
	gavel.StartReplica()
	production := func(name string) string {
		return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + ", labels: {stage: production}}}"
	}
	harness.Must(t, cluster.Apply(production("known")))
	harness.Await(t, func() error {
		return harness.FailsWith(harness.TryPod(cluster, "known", harness.Forbidden), "production: ")
	})

	stalled.Store(true)
	harness.Must(t, cluster.Apply(production("unheard-of")))
	// The API server's own cache of namespaces may lag too, but it confirms a miss in the same way.
	harness.Must(t,
		harness.FailsWith(harness.TryPod(cluster, "unheard-of", harness.Forbidden), "production: ", "metadata.labels"),
		harness.TryPod(cluster, "unheard-of"),
	)
}

const lookupRule = `
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: NAME}
spec:
  module: cel
  failurePolicy: POLICY
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
    objectSelector: {matchLabels: {NAME: "true"}}
  settings:
    lookups: [{name: token, kind: {apiVersion: v1, kind: Secret}, byName: "'token'"}]
    validations: [{expression: lookups.token != null, message: there is no token}]
`

// leastRole is what docs/adapter.md says that a registering adapter needs.
const leastRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gavel}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [create]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], resourceNames: [gavel], verbs: [get, update]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [gavel-system], verbs: [get]}
  - {apiGroups: [""], resources: [secrets, events], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [gavel-tls], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gavel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gavel}
subjects: [{kind: ServiceAccount, namespace: gavel-system, name: gavel}]
`

func TestAKindThatCannotBeListedFailsOnlyTheRulesThatReadIt(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), harness.ForbidRule("pods", "pods")+
		strings.NewReplacer("NAME", "strict", "POLICY", "Fail").Replace(lookupRule)+
		strings.NewReplacer("NAME", "lenient", "POLICY", "Ignore").Replace(lookupRule))
	var err error
	gavel.Kubeconfig, err = cluster.ServiceAccountKubeconfig(harness.Namespace, "gavel")
	harness.Must(t, err, cluster.Apply(leastRole))
	gavel.StartReplica()
	awaitEnforcement(t)

	harness.Must(t,
		harness.TryPod(cluster, "default"),
		harness.TryConfigMap(cluster, "default", "lenient"),
		harness.FailsWith(harness.TryConfigMap(cluster, "default", "strict"), "strict: ", "Secret"),
	)
	awaitProblem(t, "cache of v1 Secret")
}
