package workload_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

const surroundings = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: quiet}, automountServiceAccountToken: false, imagePullSecrets: [{name: pull}]}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: batch}, value: 7, preemptionPolicy: Never}
- {apiVersion: v1, kind: Node, metadata: {name: plain}}
- {apiVersion: v1, kind: Node, metadata: {name: gpu, labels: {gpu: "yes"}}}
- {apiVersion: v1, kind: Node, metadata: {name: reserved}, spec: {taints: [{key: reserved, effect: NoSchedule}]}}
- {apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}}`

// podSpecs are members of a flow mapping.
var podSpecs = []string{
	`containers: [{name: app, image: app, resources: {limits: {cpu: 1}}}]`,
	`hostNetwork: true, priorityClassName: system-node-critical, initContainers: [{name: init, image: init}],
	 containers: [{name: app, image: app, ports: [{containerPort: 80}], env: [{name: JOB_COMPLETION_INDEX, value: own}],
	   volumeMounts: [{name: scratch, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}],
	 volumes: [{name: scratch, emptyDir: {}}, {name: data, emptyDir: {}}],
	 tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 5}],
	 affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: gpu, operator: Exists}]}]}}}`,
	`serviceAccountName: quiet, priorityClassName: batch, hostname: own, subdomain: own, tolerations: [{operator: Exists}], containers: [{name: app, image: app}]`,
}

// In the specs of workloads, NAME stands for the name and TEMPLATE for the template.
const selecting = "selector: {matchLabels: {app: NAME}}, template: TEMPLATE"

var workloads = []struct {
	kind workload.Kind
	spec string
}{
	{workload.Deployment, "replicas: 2, minReadySeconds: 3, " + selecting},
	{workload.Deployment, "strategy: {type: Recreate}, " + selecting},
	{workload.ReplicaSet, selecting},
	{workload.ReplicationController, "template: TEMPLATE"},
	{workload.StatefulSet, selecting},
	{workload.StatefulSet, `replicas: 2, podManagementPolicy: Parallel, serviceName: peers, ordinals: {start: 4}, volumeClaimTemplates: [
	  {metadata: {name: data, labels: {tier: fast}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], ` + selecting},
	{workload.DaemonSet, selecting},
	{workload.Job, "parallelism: 5, completions: 2, template: TEMPLATE"},
	{workload.Job, "manualSelector: true, " + selecting},
	{workload.Job, "completionMode: Indexed, parallelism: 2, completions: 3, backoffLimitPerIndex: 1, template: TEMPLATE"},
	{workload.CronJob, `schedule: "0 0 1 1 *", jobTemplate: {metadata: {labels: {of: job}, annotations: {of: job}, finalizers: [example.com/job]},
	  spec: {parallelism: 2, template: TEMPLATE}}`},
}

func TestMakeAgreesWithRealControllers(t *testing.T) {
	cluster := testcluster.New(t, testcluster.Options{
		// Without kubelets, nothing would lift the taint that TaintNodesByCondition puts on a new Node.
		APIServerFlags: map[string]string{"disable-admission-plugins": "TaintNodesByCondition"},
		Controllers: []string{
			"deployment-controller", "replicaset-controller", "replicationcontroller-controller",
			"statefulset-controller", "daemonset-controller", "job-controller", "cronjob-controller",
		},
	})
	must(t, cluster.Apply(surroundings))
	var manifests []string
	kindOf := map[string]workload.Kind{}
	for i, each := range workloads {
		for j, podSpec := range podSpecs {
			name := fmt.Sprintf("%s-%d-%d", strings.ToLower(each.kind.Kind), i, j)
			if each.kind.Group == batchv1.GroupName {
				podSpec += ", restartPolicy: Never"
			}
			template := fmt.Sprintf("{metadata: {labels: {app: %s}, annotations: {of: pod}, finalizers: [example.com/pod]}, spec: {%s}}", name, podSpec)
			manifests = append(manifests, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {of: owner}, annotations: {of: owner}}, spec: {%s}}",
				each.kind.GroupVersion(), each.kind.Kind, name, strings.NewReplacer("NAME", name, "TEMPLATE", template).Replace(each.spec)))
			kindOf[name] = each.kind
		}
	}
	must(t, cluster.Apply("---\n"+strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "\t", " ")))

	for name, kind := range kindOf {
		t.Run(name, func(t *testing.T) {
			objects := cluster.Dynamic.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace("default")
			owner, err := objects.Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			if kind.Is(workload.CronJob) {
				// A run that was missed starts at once.
				missed := fmt.Sprintf(`{"status":{"lastScheduleTime":%q}}`, time.Now().AddDate(-2, 0, 0).Format(time.RFC3339))
				_, err = objects.Patch(t.Context(), name, types.MergePatchType, []byte(missed), metav1.PatchOptions{}, "status")
				must(t, err)
			}
			compareChildren(t, cluster, kind, owner)
		})
	}
}

func compareChildren(t *testing.T, cluster *testcluster.Cluster, kind workload.Kind, owner *unstructured.Unstructured) {
	childKind, hasChildren := kind.Child()
	if !hasChildren {
		return
	}
	count, nodes := int64(1), []string(nil)
	switch {
	case kind.Is(workload.DaemonSet):
		listed, err := cluster.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		must(t, err)
		var all []*corev1.Node
		for i := range listed.Items {
			all = append(all, &listed.Items[i])
		}
		nodes, err = workload.NodesOf(owner, all)
		must(t, err)
		count = int64(len(nodes))
	case childKind.Is(workload.Pod):
		count = kind.Replicas(owner)
	}
	var children []unstructured.Unstructured
	testcluster.Eventually(t, 2*time.Minute, func() error {
		listed, err := cluster.Dynamic.Resource(childKind.GroupVersion().WithResource(childKind.Resource)).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		children = slices.DeleteFunc(listed.Items, func(child unstructured.Unstructured) bool { return !metav1.IsControlledBy(&child, owner) })
		if count == 0 || int64(len(children)) != count {
			return fmt.Errorf("%s has %d children, want %d", owner.GetName(), len(children), count)
		}
		return nil
	})
	for i := range children {
		child := &children[i]
		instance := instanceOf(t, cluster, child)
		if kind.Is(workload.StatefulSet) {
			instance.Name, instance.Index = "", int64(i)
			compareClaims(t, cluster, owner, instance.Index)
		}
		if nodes != nil && !slices.Contains(nodes, instance.Node) {
			t.Errorf("a pod is for Node %s, want one of %v", instance.Node, nodes)
		}
		made, err := kind.Make(owner, childKind, instance)
		must(t, err)
		if childKind.Is(workload.Job) {
			made.SetUID(child.GetUID())
			workload.GenerateSelector(made)
		}
		compare(t, child, made)
		compareChildren(t, cluster, childKind, child)
	}
}

// instanceOf reads off a real child what was chosen for it.
func instanceOf(t *testing.T, cluster *testcluster.Cluster, child *unstructured.Unstructured) workload.Instance {
	labels := child.GetLabels()
	instance := workload.Instance{Name: child.GetName(), Hash: labels[appsv1.DefaultDeploymentUniqueLabelKey] + labels[appsv1.ControllerRevisionHashLabelKey]}
	instance.Index, _ = strconv.ParseInt(labels[batchv1.JobCompletionIndexAnnotation], 10, 64)
	if child.GetKind() != "Pod" {
		return instance
	}
	pod, err := cluster.Client.CoreV1().Pods("default").Get(t.Context(), child.GetName(), metav1.GetOptions{})
	must(t, err)
	if pod.OwnerReferences[0].Kind == "DaemonSet" {
		instance.Node = pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
	}
	if pod.Spec.ServiceAccountName == "quiet" {
		instance.ServiceAccount, err = cluster.Client.CoreV1().ServiceAccounts("default").Get(t.Context(), "quiet", metav1.GetOptions{})
		must(t, err)
		instance.PriorityClass, err = cluster.Client.SchedulingV1().PriorityClasses().Get(t.Context(), "batch", metav1.GetOptions{})
		must(t, err)
	}
	return instance
}

func compareClaims(t *testing.T, cluster *testcluster.Cluster, statefulSet *unstructured.Unstructured, index int64) {
	for template := range workload.ClaimTemplates(statefulSet) {
		made, err := workload.MakeClaim(statefulSet, template, index)
		must(t, err)
		claim, err := cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")).Namespace("default").
			Get(t.Context(), made.GetName(), metav1.GetOptions{})
		must(t, err)
		compare(t, claim, made)
	}
}

var chosenAtRandom = regexp.MustCompile(`(kube-api-access-|cronjob-scheduled-timestamp": ")[^"]+`)

// compare leaves out what the API server sets after mutation, the token volume's suffix and a Job's time.
func compare(t *testing.T, stored, made *unstructured.Unstructured) {
	t.Helper()
	lines := func(object *unstructured.Unstructured) []string {
		object = object.DeepCopy()
		delete(object.Object, "status")
		for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(object.Object, "metadata", key)
		}
		text, err := json.MarshalIndent(object.Object, "", " ")
		must(t, err)
		return strings.Split(chosenAtRandom.ReplaceAllString(string(text), "$1"), "\n")
	}
	if diff := cmp.Diff(lines(stored), lines(made)); diff != "" {
		t.Errorf("%s %s (-cluster +made):\n%s", stored.GetKind(), stored.GetName(), diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
