// Package workloads_test holds workloads and their pods to one verdict, under a real kube-controller-manager.
package workloads_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

var (
	// Pods get their ServiceAccount's token, as in a real cluster. With no kubelet, nothing would lift a new Node's taint.
	shared = testcluster.Shared{Options: testcluster.Options{APIServerFlags: map[string]string{"disable-admission-plugins": "TaintNodesByCondition"}}}
	// cluster is set by useCluster. Its webhooks apply to every write, so its tests do not run in parallel.
	cluster *testcluster.Cluster

	kinds = []workload.Kind{workload.Deployment, workload.StatefulSet, workload.DaemonSet, workload.Job, workload.CronJob}
)

func TestMain(m *testing.M) { shared.Main(m) }

func useCluster(t *testing.T, ownAccounts bool) {
	t.Helper()
	cluster = shared.Get(t)
	cluster.RunControllers(t, ownAccounts, "deployment-controller", "replicaset-controller", "statefulset-controller", "daemonset-controller",
		"job-controller", "cronjob-controller", "clusterrole-aggregation-controller", testcluster.GarbageCollector)
	addNode(t, "first")
}

func addNode(t *testing.T, name string) {
	t.Helper()
	harness.Must(t, cluster.Apply("apiVersion: v1\nkind: Node\nmetadata: {name: "+name+"}"))
	t.Cleanup(func() { harness.Must(t, kubectl("", "delete node "+name)) })
}

// newNamespace is emptied of workloads when the test ends, so that the next test's controllers leave it alone.
func newNamespace(t *testing.T, name string) string {
	t.Helper()
	harness.Must(t, kubectl("", "create namespace "+name), kubectl("", "create serviceaccount default -n "+name))
	t.Cleanup(func() {
		harness.Must(t, kubectl("", "delete cronjobs,jobs,deployments,replicasets,statefulsets,daemonsets --all --wait=false -n "+name))
	})
	return name
}

func kubectl(stdin, command string, more ...string) error {
	_, err := cluster.Kubectl(stdin, append(strings.Fields(command), more...)...)
	return err
}

// adapterRole is what the adapter needs whatever its policies are.
const adapterRole = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: adapter}
rules:
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [get, create, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
`

// install starts Gavel under an ordinary ServiceAccount, which may read only what gavel rbac grants for roleFor.
func install(t *testing.T, policies, roleFor string) *harness.Installation {
	t.Helper()
	installation := prepare(t, policies, roleFor)
	installation.StartReplica()
	awaitRule(t, "probe")
	return installation
}

func prepare(t *testing.T, policies, roleFor string) *harness.Installation {
	t.Helper()
	installation := harness.Install(t, cluster, policies+harness.ForbidRule("probe", "configmaps"))
	role := harness.Run(t, "rbac", "-p", harness.Policies(t, roleFor), "--name", "policies")
	if role.ExitCode != 0 {
		t.Fatalf("gavel rbac: %+v", role)
	}
	harness.Must(t, cluster.Apply(adapterRole+"---\n"+role.Stdout))
	for _, name := range []string{"adapter", "policies"} {
		harness.Must(t, kubectl("", "create clusterrolebinding "+name+" --clusterrole "+name+" --serviceaccount "+harness.Namespace+":gavel"))
		t.Cleanup(func() { harness.Must(t, kubectl("", "delete clusterrolebinding "+name)) })
	}
	var err error
	installation.Kubeconfig, err = cluster.ServiceAccountKubeconfig(harness.Namespace, "gavel")
	harness.Must(t, err)
	return installation
}

func awaitRule(t *testing.T, name string) {
	t.Helper()
	harness.Await(t, func() error {
		return harness.FailsWith(harness.TryConfigMap(cluster, "default", harness.Forbidden), name+": ")
	})
}

// manifest writes a workload whose pods have the label app: NAME. The labels are more, in YAML flow style.
func manifest(kind workload.Kind, name, labels, podLabels, podSpec string) string {
	template := fmt.Sprintf("template: {metadata: {labels: {app: %s, %s}}, spec: {%s}}", name, podLabels, podSpec)
	job := strings.Replace(template, "spec: {", "spec: {restartPolicy: Never, ", 1)
	spec := "selector: {matchLabels: {app: " + name + "}}, " + template
	switch {
	case kind.Is(workload.StatefulSet):
		spec += ", podManagementPolicy: Parallel"
	case kind.Is(workload.Job):
		spec = "completions: 2, " + job
	case kind.Is(workload.CronJob):
		spec = "schedule: '0 0 1 1 *', jobTemplate: {spec: {" + job + "}}"
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {%s}}, spec: {%s}}\n", kind.GroupVersion(), kind.Kind, name, labels, spec)
}

// trigger makes a CronJob run now, by telling its controller that it has missed its last turn.
func trigger(namespace, name string) error {
	missed := time.Now().AddDate(-1, 0, -1).UTC().Format(time.RFC3339)
	return kubectl("", "patch cronjob --subresource=status --type=merge -n "+namespace+" "+name, "-p", `{"status":{"lastScheduleTime":"`+missed+`"}}`)
}

func nameOf(prefix string, kind workload.Kind) string {
	return prefix + "-" + strings.ToLower(kind.Kind)
}

func podsOf(t *testing.T, namespace, name string) []corev1.Pod {
	t.Helper()
	pods, err := cluster.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
	harness.Must(t, err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func awaitPods(t *testing.T, namespace, name string, count int) {
	t.Helper()
	harness.Await(t, func() error {
		if got := len(podsOf(t, namespace, name)); got < count {
			return fmt.Errorf("%s has %d pods, want %d; refused: %s", name, got, count, refusalOf(t, namespace, name))
		}
		return nil
	})
}

// awaitNoPods also waits for those that are being deleted, which a refused update of their finalizers would keep.
func awaitNoPods(t *testing.T, namespace, name string) {
	t.Helper()
	harness.Await(t, func() error {
		pods, err := cluster.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
		if err == nil && len(pods.Items) > 0 {
			return fmt.Errorf("%s still has %d pods", name, len(pods.Items))
		}
		return err
	})
}

// refusalOf returns a denial that a controller met while making something for the workload, or "".
func refusalOf(t *testing.T, namespace, name string) string {
	t.Helper()
	events, err := cluster.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	for _, event := range events.Items {
		// Being told to retry is no verdict.
		final := strings.Contains(event.Message, "denied the request") && !strings.Contains(event.Message, "not synchronized")
		if final && strings.HasPrefix(event.InvolvedObject.Name+"-", name+"-") {
			return event.Message
		}
	}
	return ""
}

func awaitRefusal(t *testing.T, namespace, name string) {
	t.Helper()
	harness.Await(t, func() error {
		if refusalOf(t, namespace, name) == "" {
			return fmt.Errorf("nothing that %s makes has been refused", name)
		}
		return nil
	})
}
