// Package quota_test holds quotas and unique values against a real API server and real processes.
package quota_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const crds = "../../../chart/crds"

var (
	ctx    = context.Background()
	shared = testcluster.Shared{Options: testcluster.Options{
		CRDPaths:    []string{crds},
		Controllers: []string{testcluster.NamespaceController, "resourcequota-controller"},
	}}
	// cluster is set by useCluster, so that offline tests start none.
	cluster *testcluster.Cluster
)

func TestMain(m *testing.M) { shared.Main(m) }

func useCluster(t testing.TB) {
	t.Helper()
	cluster = shared.Get(t)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	testcluster.Eventually(t, harness.Timeout, check)
}

// runs is how often each race is run: GAVEL_QUOTA_RUNS, or once.
func runs(t *testing.T) int {
	text, isSet := os.LookupEnv("GAVEL_QUOTA_RUNS")
	if !isSet {
		return 1
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		t.Fatalf("GAVEL_QUOTA_RUNS is %q, not a positive number", text)
	}
	return count
}

// team is namespaces that share a label, which no other test uses.
type team struct {
	name       string
	namespaces []string
	client     kubernetes.Interface
}

var teams atomic.Int32

func newTeam(t testing.TB, size int) team {
	t.Helper()
	made := team{name: fmt.Sprintf("team%d", teams.Add(1)), client: cluster.Client}
	for range size {
		made.addNamespace(t)
	}
	return made
}

func (m *team) addNamespace(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("%s-%d", m.name, len(m.namespaces))
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": m.name}}}
	_, err := cluster.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	must(t, err)
	m.namespaces = append(m.namespaces, name)
	return name
}

// namespace spreads numbered objects over the team's namespaces.
func (m *team) namespace(i int) string { return m.namespaces[i%len(m.namespaces)] }

// limit gives the team a quota of its own name, and waits until it is counted.
func (m *team) limit(t testing.TB, hard string) {
	t.Helper()
	addQuota(t, m.name, fmt.Sprintf("{labels: {matchLabels: {team: %s}}}", m.name), hard)
}

func (m *team) pods(t testing.TB) (all []corev1.Pod) {
	t.Helper()
	for _, namespace := range m.namespaces {
		list, err := cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		must(t, err)
		all = append(all, list.Items...)
	}
	return all
}

func createQuota(t testing.TB, name, selector, hard string) error {
	t.Helper()
	var quota unstructured.Unstructured
	must(t, yaml.Unmarshal(fmt.Appendf(nil,
		"{apiVersion: gavel.dev/v1, kind: ClusterResourceQuota, metadata: {name: %s}, spec: {selector: %s, quota: {hard: {%s}}}}",
		name, selector, hard), &quota))
	quotas := cluster.Dynamic.Resource(quotaapi.Resource)
	_, err := quotas.Create(ctx, &quota, metav1.CreateOptions{})
	if err == nil {
		t.Cleanup(func() { must(t, quotas.Delete(ctx, name, metav1.DeleteOptions{})) })
	}
	return err
}

func addQuota(t testing.TB, name, selector, hard string) {
	t.Helper()
	must(t, createQuota(t, name, selector, hard))
	eventually(t, func() error {
		if quota := getQuota(t, name); quota.Status.ObservedGeneration != quota.Generation {
			return fmt.Errorf("quota %s is not counted: %+v", name, quota.Status)
		}
		return nil
	})
}

// limitNamespace gives a namespace a ResourceQuota, and waits until it is counted.
func limitNamespace(t testing.TB, namespace, pods string) {
	t.Helper()
	quotas := cluster.Client.CoreV1().ResourceQuotas(namespace)
	_, err := quotas.Create(ctx, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse(pods)}},
	}, metav1.CreateOptions{})
	must(t, err)
	eventually(t, func() error {
		if quota, err := quotas.Get(ctx, "pods", metav1.GetOptions{}); err != nil || len(quota.Status.Used) == 0 {
			return fmt.Errorf("the ResourceQuota is not counted: %w", err)
		}
		return nil
	})
}

func getQuota(t testing.TB, name string) *quotaapi.Quota {
	t.Helper()
	stored, err := cluster.Dynamic.Resource(quotaapi.Resource).Get(ctx, name, metav1.GetOptions{})
	must(t, err)
	var quota quotaapi.Quota
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &quota))
	return &quota
}

// awaitLedger waits until the quota shows these amounts of one name.
func awaitLedger(t testing.TB, quota string, name corev1.ResourceName, used, reserved int) {
	t.Helper()
	eventually(t, func() error {
		status := getQuota(t, quota).Status
		gotUsed, gotReserved := status.Total.Used[name], status.Reserved(nil)[name]
		if gotUsed.Value() != int64(used) || gotReserved.Value() != int64(reserved) {
			return fmt.Errorf("%s of %s: used %s and reserved %s, want %d and %d", name, quota, &gotUsed, &gotReserved, used, reserved)
		}
		return nil
	})
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: "example.com/app:1",
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
	}}}}
}

func createPod(namespace string, pod *corev1.Pod, dryRun ...string) error {
	_, err := cluster.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (m *team) createPod(i int) error {
	_, err := m.client.CoreV1().Pods(m.namespace(i)).Create(ctx, newPod(podName(i)), metav1.CreateOptions{})
	return err
}

// withoutRetries returns the team with a client that shows a 429, where client-go would try ten more times.
func (m *team) withoutRetries(t testing.TB) *team {
	t.Helper()
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetryAfter{next} })
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	return &team{m.name, m.namespaces, client}
}

type noRetryAfter struct{ http.RoundTripper }

func (n noRetryAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}

func podName(i int) string { return fmt.Sprintf("pod-%d", i) }

// concurrently starts all the calls together.
func concurrently(count int, call func(i int) error) []error {
	errs, start := make([]error, count), make(chan struct{})
	var calls sync.WaitGroup
	for i := range count {
		calls.Go(func() {
			<-start
			errs[i] = call(i)
		})
	}
	close(start)
	calls.Wait()
	return errs
}

// retryOnTooManyRequests repeats a call that is told to come back, as a controller would once its client has given up.
func retryOnTooManyRequests(call func() error) error {
	err := call()
	for tries := 0; apierrors.IsTooManyRequests(err) && tries < 5; tries++ {
		err = call()
	}
	return err
}
