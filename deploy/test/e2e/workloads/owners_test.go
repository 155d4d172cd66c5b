package workloads_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

func exceptAgent(kind workload.Kind) string {
	return exception("agent", "rules: [baseline], match: {resourceRules: ["+resourceRule(kind, "agent")+"]}")
}

// The role of a release that read no owners is that of the same rules without their exceptions.
func TestARoleWithoutOwnersLosesOnlyWhatIsInherited(t *testing.T) {
	useCluster(t, true)
	namespace := newNamespace(t, "unreadable")
	const mutation = `---
{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: hostname}, spec: {module: cel, match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]},
  settings: {mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'set'}]"}}]}}}
`
	byLabel := exception("labelled", "rules: [baseline, hostname], match: {objectSelector: {matchLabels: {excepted: 'true'}}}")
	install(t, baseline("")+mutation+exceptAgent(workload.DaemonSet)+byLabel, baseline("")+mutation)
	harness.Must(t, kubectl(manifest(workload.DaemonSet, "agent", "", "", violating)+
		manifest(workload.Deployment, "labelled", "excepted: 'true'", "excepted: 'true'", violating)+
		manifest(workload.Deployment, "clean", "", "", "containers: [{name: app, image: app}]"), "create -f - -n "+namespace))
	awaitPods(t, namespace, "labelled", 1)
	awaitPods(t, namespace, "clean", 1)
	if hostname := podsOf(t, namespace, "clean")[0].Spec.Hostname; hostname != "set" {
		t.Errorf("the pod was not mutated: its hostname is %q", hostname)
	}
	awaitRefusal(t, namespace, "agent")
	harness.Must(t, harness.FailsWith(errors.New(refusalOf(t, namespace, "agent")), `could not read apps/v1 DaemonSet "unreadable/agent"`, "forbidden"))
}

func ownedBy(t *testing.T, namespace string, kind workload.Kind, name string) string {
	t.Helper()
	uid, err := cluster.Kubectl("", "get", kind.Resource, name, "-n", namespace, "-o", "jsonpath={.metadata.uid}")
	harness.Must(t, err)
	return fmt.Sprintf(`"ownerReferences": [{"apiVersion": %q, "kind": %q, "name": %q, "uid": %q, "controller": true}]`, kind.GroupVersion(), kind.Kind, name, uid)
}

// tryPodOf tries a violating pod as kube-controller-manager, and does not retry.
func tryPodOf(t *testing.T, namespace, owner string) error {
	t.Helper()
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user.KubeControllerManager, Groups: []string{user.SystemPrivilegedGroup}}
	client, err := kubernetes.NewForConfig(config)
	var pod corev1.Pod
	harness.Must(t, err, yaml.Unmarshal([]byte("{metadata: {name: pod, "+owner+"}, spec: {"+violating+"}}"), &pod))
	return client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).Body(&pod).MaxRetries(0).Do(t.Context()).Error()
}

func TestOwnersOfACustomKind(t *testing.T) {
	cluster = shared.Get(t)
	namespace := newNamespace(t, "custom")
	rollout := workload.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Rollout"}, Resource: "rollouts"}
	harness.Must(t, cluster.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {kind: Rollout, plural: rollouts},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
	create := func(name, owner string) error {
		return kubectl(strings.Replace(manifest(rollout, name, "", "", violating), "metadata: {", "metadata: {"+owner, 1), "create -f - -n "+namespace)
	}
	// Each is owned by the one before, and the first is the excepted one.
	harness.Await(t, func() error { return create("agent", "") })
	chain := []string{"agent", "second", "third", "fourth", "fifth", "sixth"}
	for i, name := range chain[1:] {
		harness.Must(t, create(name, ownedBy(t, namespace, rollout, chain[i])+", "))
	}
	harness.Must(t, create("hen", ""))
	harness.Must(t, create("egg", ownedBy(t, namespace, rollout, "hen")+", "))
	harness.Must(t, kubectl("", "patch rollouts hen --type=merge -n "+namespace, "-p", `{"metadata": {`+ownedBy(t, namespace, rollout, "egg")+"}}"))

	policies := strings.Replace(baseline(""), "level: baseline", "level: baseline, podTemplates: [{apiVersion: example.com/v1, kind: Rollout, resource: rollouts}]", 1) + exceptAgent(rollout)
	install(t, policies, policies)
	podOf := func(name string) error { return tryPodOf(t, namespace, ownedBy(t, namespace, rollout, name)) }
	harness.Must(t,
		harness.FailsWith(create("other", ""), "spec.template.spec", "host namespaces"),
		podOf("agent"), podOf("fifth"),
		harness.FailsWith(podOf("sixth"), "the chain of owners is too deep"),
		harness.FailsWith(podOf("egg"), "the chain of owners loops"))
}

// holdBack points a kubeconfig at a proxy of the API server, which answers nothing about a resource until it is released.
func holdBack(t *testing.T, kubeconfig, resource string) (release func()) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	harness.Must(t, err)
	target, err := url.Parse(config.Host)
	harness.Must(t, err)
	proxy, released := httputil.NewSingleHostReverseProxy(target), make(chan struct{})
	proxy.Transport, err = rest.TransportFor(config)
	running := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/"+resource) {
			select {
			case <-released:
			case <-request.Context().Done():
			}
		}
		proxy.ServeHTTP(writer, request)
	}))
	t.Cleanup(running.Close)
	harness.Must(t, err, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: running.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", Namespace: harness.Namespace}},
		CurrentContext: "proxy",
	}, kubeconfig))
	return func() { close(released) }
}

func TestAWriteIsToldToRetryWhileTheOwnersCacheFills(t *testing.T) {
	cluster = shared.Get(t)
	namespace := newNamespace(t, "filling")
	harness.Must(t, kubectl(manifest(workload.DaemonSet, "agent", "", "", violating), "create -f - -n "+namespace))
	owner, policies := ownedBy(t, namespace, workload.DaemonSet, "agent"), baseline("")+exceptAgent(workload.DaemonSet)
	installation := prepare(t, baseline(""), policies)
	release := holdBack(t, installation.Kubeconfig, workload.DaemonSet.Resource)
	installation.StartReplica("--register-timeout=3s")
	awaitRule(t, "probe")

	harness.WriteFile(t, installation.Policies, policies)
	harness.Await(t, func() error {
		err := tryPodOf(t, namespace, owner)
		if !apierrors.IsTooManyRequests(err) {
			return fmt.Errorf("the write is not told to retry: %w", err)
		}
		return harness.FailsWith(err, "caches not synchronized")
	})
	release()
	harness.Await(t, func() error { return tryPodOf(t, namespace, owner) })
}
