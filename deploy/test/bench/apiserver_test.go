package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// createsPerTurn is fixed, so that what an API server does in the background weighs on all alike.
const createsPerTurn = 30

// apiServer is a contender that stores Pods. Each has a cluster of its own, since installed policies
// cost something even where they do not match.
type apiServer struct {
	stats
	cluster *testcluster.Cluster
	// denial is in the message that refuses a violating Pod. It is empty where nothing does.
	denial string
	gavel  webhook
}

// measureAPIServer times creates, one at a time.
func measureAPIServer(b *testing.B, w workload, pods []sample) {
	native := newAPIServer(b, "51 policies installed natively", "ValidatingAdmissionPolicy", testcluster.Options{})
	for _, file := range append(w.crds, w.many) {
		manifests := readFile(b, file)
		testcluster.Eventually(b, harness.Timeout, func() error { return native.cluster.Apply(manifests) })
	}
	bare, guarded := newAPIServer(b, "No policies", "", testcluster.Options{}), newAPIServer(b, "51 policies in Gavel", "admission webhook", testcluster.Options{})
	guarded.install(b, w.many)
	compareAPIServers(b, pods, func() {}, bare, native, guarded)
}

// compareAPIServers prints what the others add to the first. It interleaves one more contender's turns with theirs.
func compareAPIServers(b *testing.B, pods []sample, otherTurn func(), all ...*apiServer) {
	turns := []func(){otherTurn}
	for _, a := range all {
		testcluster.Eventually(b, harness.Timeout, func() error {
			_, allowing := a.create(b, &pods[0])
			_, denying := a.create(b, &pods[9])
			return errors.Join(allowing, denying)
		})
		a.turn(b, pods)
		turns = append(turns, func() { a.turn(b, pods) })
	}
	for _, a := range all {
		a.stats = stats{name: a.name, cpu: -a.cpuTime(b)}
	}
	interleave(*rounds, turns, func(turn func()) { turn() })

	rows := []string{"Creates through kube-apiserver\t" + statsHeader + "\tadded CPU µs\tadded p50 µs"}
	for _, a := range all {
		a.cpu += a.cpuTime(b)
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.0f", &a.stats, a.cpuEach()-all[0].cpuEach(), a.percentile(50)-all[0].percentile(50)))
	}
	printTable(rows)
}

func newAPIServer(b *testing.B, name, denial string, options testcluster.Options) *apiServer {
	a := &apiServer{stats: stats{name: name}, cluster: testcluster.New(b, options), denial: denial}
	must(b, a.cluster.Apply(namespaceManifest))
	return a
}

// install starts a Gavel that registers itself.
func (a *apiServer) install(b *testing.B, policies string) {
	socket, address := "unix://"+socketPath(b), freeAddress(b)
	server := harness.Serve(b, "--listen", socket, "-p", policies)
	adapter := harness.Adapter(b, server, "--server", socket, "--listen", address, "--kubeconfig", a.cluster.Kubeconfig, "--register-url", "https://"+address)
	a.gavel.processes = []*harness.Process{adapter.WaitReady(), server}
}

func (a *apiServer) turn(b *testing.B, pods []sample) {
	latencies, started := make([]time.Duration, createsPerTurn), time.Now()
	for i := range latencies {
		var err error
		latencies[i], err = a.create(b, &pods[(a.requests+i)%len(pods)])
		must(b, err)
	}
	a.add(latencies, 0, time.Since(started))
}

// create returns an error for a wrong answer.
func (a *apiServer) create(b *testing.B, s *sample) (time.Duration, error) {
	var pod corev1.Pod
	must(b, json.Unmarshal([]byte(s.pod), &pod))
	pod.Name, pod.UID, pod.ManagedFields = "", "", nil
	started := time.Now()
	_, err := a.cluster.Client.CoreV1().Pods(namespace).Create(b.Context(), &pod, metav1.CreateOptions{})
	took := time.Since(started)
	switch {
	case !s.violating || a.denial == "":
		return took, err
	case err == nil:
		return took, fmt.Errorf("%s: %s was admitted", a.name, s.uid)
	case strings.Contains(err.Error(), a.denial) && strings.Contains(err.Error(), "denied"):
		return took, nil
	}
	return took, err
}

// cpuTime is that of the API server and of Gavel. It leaves out etcd.
func (a *apiServer) cpuTime(b *testing.B) time.Duration {
	return harness.APIServerCPUTime(b, a.cluster) + a.gavel.cpu()
}
