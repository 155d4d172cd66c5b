package quota_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/clusterquota"
	"github.com/gavel-policy/gavel/server"
)

// inParallel makes the numbered calls from a fixed number of clients, and returns how long that took.
func inParallel(b *testing.B, clients, count int, call func(i int) error) time.Duration {
	b.Helper()
	var calls errgroup.Group
	calls.SetLimit(clients)
	started := time.Now()
	for i := range count {
		calls.Go(func() error { return call(i) })
	}
	must(b, calls.Wait())
	return time.Since(started)
}

func median[T time.Duration | float64](values []T) float64 {
	return float64(slices.Sorted(slices.Values(values))[len(values)/2])
}

// BenchmarkAdmissions creates pods under one ClusterResourceQuota and under one ResourceQuota, by turns.
// A roomy quota lasts through all turns. A tight one is new in each, and is filled to its limit.
func BenchmarkAdmissions(b *testing.B) {
	const podsPerTurn, roomy, tight = 500, "1M", "500"
	for _, c := range []struct {
		replicas, clients int
		limit             string
	}{{1, 64, roomy}, {3, 64, roomy}, {3, 8, roomy}, {1, 64, tight}, {3, 64, tight}} {
		b.Run(fmt.Sprintf("replicas=%d/clients=%d/limit=%s", c.replicas, c.clients, c.limit), func(b *testing.B) {
			startDeployment(b, quotaRule, c.replicas)
			var (
				m                     team
				native                string
				withNative, withGavel time.Duration
				stored                int
			)
			for b.Loop() {
				if native == "" || c.limit == tight {
					m, stored = newTeam(b, 1), 0
					native = nativeQuota(b, m.name+"-native", c.limit)
					m.limit(b, "pods: "+c.limit)
				}
				withGavel += inParallel(b, c.clients, podsPerTurn, func(i int) error { return m.createPod(stored + i) })
				awaitLedger(b, m.name, "pods", stored+podsPerTurn, 0)
				withNative += inParallel(b, c.clients, podsPerTurn, func(i int) error { return createPod(native, newPod(podName(stored+i))) })
				stored += podsPerTurn
			}
			created := float64(b.N * podsPerTurn)
			b.ReportMetric(created/withNative.Seconds(), "native-pods/s")
			b.ReportMetric(created/withGavel.Seconds(), "gavel-pods/s")
			b.ReportMetric(withNative.Seconds()/withGavel.Seconds(), "gavel/native")
		})
	}
}

// nativeQuota makes a namespace that Gavel is not called for, with a ResourceQuota that has been counted.
func nativeQuota(b *testing.B, namespace, pods string) string {
	_, err := cluster.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	must(b, err)
	limitNamespace(b, namespace, pods)
	return namespace
}

// BenchmarkOtherQuotas decides on one pod with and without 1,000 quotas that select other namespaces,
// by turns. It runs in process, where no transport hides the difference. The adapter's cache and
// state files share the code that finds a namespace's quotas.
func BenchmarkOtherQuotas(b *testing.B) {
	decider, err := server.New(server.Options{Policies: []string{harness.Policies(b, quotaRule)}, Modules: []rules.Module{clusterquota.New()}})
	must(b, err)
	var clients [2]*gavel.Client
	for i, others := range []int{0, 1000} {
		state := facts.NewFiles()
		for team := range 1 + others {
			must(b, state.Add(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"n%[1]d","labels":{"team":"t%[1]d"}}}`, team)))
			must(b, state.Add(fmt.Appendf(nil, `{"apiVersion":"gavel.dev/v1","kind":"ClusterResourceQuota","metadata":{"name":"q%[1]d"},
				"spec":{"selector":{"labels":{"matchLabels":{"team":"t%[1]d"}}},"quota":{"hard":{"pods":"50"}}},
				"status":{"total":{"used":{"pods":"1"}}}}`, team)))
		}
		clients[i] = gavel.NewClient(decider, state)
		_, err := clients[i].Describe(ctx)
		must(b, err)
	}
	request := &gavelv1.DecideRequest{Phase: gavelv1.Phase_PHASE_VALIDATE, Admission: &gavelv1.Admission{
		Namespace: "n0", Target: &gavelv1.Target{Version: "v1", Resource: "pods", Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "Pod"}},
		Object: gavelv1.JSONObject(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},"spec":{"containers":[{"name":"app"}]}}`),
	}}
	var spent [2][]time.Duration
	for b.Loop() {
		for i, client := range clients {
			started := time.Now()
			result, err := client.Decide(ctx, request)
			spent[i] = append(spent[i], time.Since(started))
			if err != nil || len(result.Decision.GetCharges()) != 1 || result.Rounds != 1 {
				b.Fatalf("want one charge in one round, got %+v, %v", result, err)
			}
		}
	}
	// On a busy machine, a mean would measure the few decisions that lost the CPU.
	b.ReportMetric(median(spent[0]), "median-ns-without")
	b.ReportMetric(median(spent[1])/median(spent[0]), "with/without")
}

// BenchmarkRecount has a new quota count 10,000 pods of about 4 kB, and reports the adapter's peak memory.
func BenchmarkRecount(b *testing.B) {
	const pods = 10_000
	useCluster(b)
	m := newTeam(b, 4)
	inParallel(b, 16, pods, func(i int) error {
		pod := newPod(podName(i))
		pod.Annotations = map[string]string{"example.com/notes": strings.Repeat("x", 2000)}
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *resource.NewQuantity(int64(i+1)<<10, resource.BinarySI)
		return createPod(m.namespace(i), pod)
	})
	adapter := startDeployment(b, quotaRule, 1).replicas[0].Adapter
	idle, peakMiB := pss.Watch(b, adapter.PID())(), pss.Watch(b, adapter.PID())
	for turn := 0; b.Loop(); turn++ {
		name := fmt.Sprintf("%s-%d", m.name, turn)
		addQuota(b, name, fmt.Sprintf("{labels: {matchLabels: {team: %s}}}", m.name), "pods: 1M, count/pods: 1M, cpu: 1M, requests.memory: 1Pi")
		awaitLedger(b, name, "pods", pods, 0)
	}
	b.ReportMetric(idle, "idle-MiB")
	b.ReportMetric(peakMiB(), "peak-MiB")
}
