package quota_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// packedFrom is the fewest namespaces that a status has packed.
const packedFrom = 101

func listNamespaces(t *testing.T, quota string, list bool) {
	_, err := cluster.Kubectl("", "annotate", "--overwrite", "crq", quota, fmt.Sprint(quotaapi.ListNamespacesAnnotation, "=", list))
	must(t, err)
}

// wantNamespaces checks the team's quota as it is stored, and as "gavel quota" shows it.
func wantNamespaces(t *testing.T, m team, pods int, packed bool) {
	t.Helper()
	eventually(t, func() error {
		status := getQuota(t, m.name).Status
		if (status.PackedNamespaces != nil) != packed || (len(status.Namespaces) == 0) != packed {
			return fmt.Errorf("%d namespaces are listed, and packed should be %v", len(status.Namespaces), packed)
		}
		return nil
	})
	var shown struct {
		Quotas []struct {
			Namespaces []struct{ Used corev1.ResourceList }
		}
	}
	must(t, json.Unmarshal([]byte(harness.Run(t, "quota", m.name, "-n", m.namespace(0), "-o", "json", "--kubeconfig", cluster.Kubeconfig).Stdout), &shown))
	used := 0
	for _, share := range shown.Quotas[0].Namespaces {
		used += int(share.Used.Pods().Value())
	}
	if got := len(shown.Quotas[0].Namespaces); got != len(m.namespaces) || used != pods {
		t.Errorf("%d namespaces with %d pods are shown, want %d with %d", got, used, len(m.namespaces), pods)
	}
}

func testManyNamespaces(t *testing.T) {
	m := newTeam(t, packedFrom-1)
	m.limit(t, "pods: 3")
	must(t, m.createPod(0))
	awaitLedger(t, m.name, "pods", 1, 0)
	wantNamespaces(t, m, 1, false)
	must(t, errors.Join(createPod(m.addNamespace(t), newPod("early")), m.createPod(1)))
	must(t, wantDenial(m.createPod(2), "exceeded quota"))
	awaitLedger(t, m.name, "pods", 3, 0)
	wantNamespaces(t, m, 3, true)
	listNamespaces(t, m.name, true)
	wantNamespaces(t, m, 3, false)
}

// BenchmarkNamespaces gives the API server's CPU time for a pod that is created, changes its status and is deleted,
// under a quota over 10 namespaces and over 2,000, by turns. The pods come too far apart to share a write.
// Each namespace has a random name and a pod of random size, which pack badly. What the API server
// uses when idle is taken off, and the timed recount, which no pod causes, is left out. It takes each step's median,
// since the API server's own timers and garbage collections cost more than a pod.
func BenchmarkNamespaces(b *testing.B) {
	const turns = 11
	useCluster(b)
	sizedPod := func(name string) *corev1.Pod {
		pod := newPod(name)
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(rand.Int63nRange(1, 4000), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(rand.Int63nRange(1, 8000)<<20, resource.BinarySI),
		}
		return pod
	}
	var selected [2]team
	for i, size := range []int{10, 2000} {
		m := newTeam(b, 0)
		m.namespaces = make([]string, size)
		inParallel(b, 8, size, func(i int) error {
			m.namespaces[i] = m.name + "-" + rand.String(8)
			_, err := cluster.Client.CoreV1().Namespaces().Create(ctx,
				&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.namespaces[i], Labels: map[string]string{"team": m.name}}}, metav1.CreateOptions{})
			return errors.Join(err, createPod(m.namespaces[i], sizedPod("resident")))
		})
		selected[i] = m
	}
	startDeployment(b, quotaRule, 3, "--recount-interval", "1h")
	for _, m := range selected {
		m.limit(b, "pods: 1M, requests.cpu: 1M, requests.memory: 1Pi")
	}
	time.Sleep(15 * time.Second) // A new quota is counted twice.

	// Each step has a second, which includes the counting that follows it. A new status is read after two.
	var (
		pods typedcorev1.PodInterface
		pod  *corev1.Pod
	)
	create := func() (err error) {
		pod, err = pods.Create(ctx, sizedPod("brief"), metav1.CreateOptions{})
		return err
	}
	start := func() error {
		pod.Status.Phase = corev1.PodRunning
		_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	}
	remove := func() error { return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}) }
	rest := func() error { return nil }
	timed := func(step func() error) time.Duration {
		before, ends := harness.APIServerCPUTime(b, cluster), time.After(time.Second)
		must(b, step())
		<-ends
		return harness.APIServerCPUTime(b, cluster) - before
	}
	steps := [...]func() error{create, start, rest, rest, remove}
	var (
		idle  []time.Duration
		spent [len(selected)][len(steps)][]time.Duration
	)
	for b.Loop() {
		for turn := range turns {
			for i, m := range selected {
				pods = cluster.Client.CoreV1().Pods(m.namespace(turn))
				for j, step := range steps {
					spent[i][j] = append(spent[i][j], timed(step))
				}
				awaitLedger(b, m.name, "pods", len(m.namespaces), 0)
				idle = append(idle, timed(rest))
			}
		}
	}
	var each [len(selected)]float64
	for i := range spent {
		for _, times := range spent[i] {
			each[i] += (median(times) - median(idle)) / float64(time.Millisecond)
		}
	}
	if each[0] <= 0 {
		b.Fatalf("noise hides the cost of a pod: %v idle, %v with one", idle, spent[0])
	}
	b.ReportMetric(each[0], "cpu-ms/pod-at-10")
	b.ReportMetric(each[1], "cpu-ms/pod-at-2000")
	b.ReportMetric(each[1]/each[0], "2000/10")
}
