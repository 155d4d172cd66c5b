package bench

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// measureCallers has an adapter on a real cluster, which callers reach with a token over TLS.
func measureCallers(b *testing.B, w workload, pods []sample, t *targets) {
	replica, connection := startForCallers(b, w.many)
	var manifests, admissions []*gavelv1.DecideRequest
	for _, s := range pods {
		parsed, err := review.Parse(s.review)
		must(b, err)
		parsed.Admission.User = nil
		admissions = append(admissions, &gavelv1.DecideRequest{Admission: parsed.Admission, Phase: gavelv1.Phase_PHASE_VALIDATE})
		manifests = append(manifests, &gavelv1.DecideRequest{Manifest: true, Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(asWritten(b, s))}})
	}
	call := func(requests []*gavelv1.DecideRequest) func(context.Context, int) error {
		return func(ctx context.Context, i int) error {
			response, err := connection.Decide(ctx, requests[i%len(pods)])
			// Defaults give a violating manifest host ports, and so more denials.
			if s, denials := pods[i%len(pods)], len(response.GetDecision().GetFindings()); err == nil && (denials < s.denials || denials > 0 != s.violating) {
				err = fmt.Errorf("a wrong answer to %s: %v", s.uid, response)
			}
			return err
		}
	}

	// All go one at a time, since callers take turns.
	reviews := newLoad(b, replica, pods, 1)
	asAdmission, asManifest := &calls{stats{name: "Decide, the same admission"}, replica, call(admissions)}, &calls{stats{name: "Decide, its manifest"}, replica, call(manifests)}
	asManifest.turn(b)
	asManifest.stats = stats{name: asManifest.name}
	interleave(*rounds, []func(){
		func() { reviews.turn(b) },
		func() { asAdmission.turn(b) }, func() { asManifest.turn(b) },
	}, func(turn func()) { turn() })
	printTable([]string{"One at a time, 51 policies\t" + statsHeader, reviews.String(), asAdmission.String(), asManifest.String()})
	t.atMost("A call, over its review through the webhook: CPU ratio", asAdmission.cpuEach()/reviews.cpuEach(), 2)
	t.atMost("A call with manifest, over the same: CPU ratio", asManifest.cpuEach()/reviews.cpuEach(), 2)

	small, large := measureReleases(b, replica, connection, manifests)
	t.under("A release of 1,000 manifests, over one of 100: time", large.elapsed.Seconds()/small.elapsed.Seconds(), 12)

	alone, crowded := newLoad(b, replica, pods, 4), newLoad(b, replica, pods, 4)
	alone.name, crowded.name = "No callers", "64 callers"
	var answered int64
	// Each caller waits behind all the others, so one short turn would see few of them answered.
	thrice := func(l *load) func() {
		return func() {
			for range 3 {
				l.turn(b)
			}
		}
	}
	interleave(*rounds/2, []func(){thrice(alone), func() { answered += whileCalling(b, call(manifests), thrice(crowded)) }}, func(turn func()) { turn() })
	printTable([]string{"Reviews, concurrency 4\t" + statsHeader, alone.String(), crowded.String()})
	fmt.Printf("The callers had %.0f answers a second.\n", float64(answered)/crowded.elapsed.Seconds())
	t.atMost("Admission's p99 with callers saturating their budget, over that without", crowded.percentile(99)/alone.percentile(99), 2)
}

func startForCallers(b *testing.B, policies string) (*webhook, *gavel.Conn) {
	cluster := testcluster.New(b, testcluster.Options{})
	must(b, cluster.Apply(namespaceManifest))
	kubectl := func(command string) string {
		output, err := cluster.Kubectl("", strings.Fields(command+" -n "+namespace)...)
		must(b, err)
		return output
	}
	kubectl("create serviceaccount ci")
	must(b, cluster.Apply(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ci}, rules: [{apiGroups: [gavel.dev, ""], resources: [decisions, namespaces, pods], verbs: [create, get]}]}`))
	kubectl("create rolebinding ci --clusterrole ci --serviceaccount " + namespace + ":ci")
	socket := "unix://" + socketPath(b)
	certificate, _ := writeCertificate(b)
	server := harness.Serve(b, "--listen", socket, "-p", policies)
	adapter := harness.Adapter(b, server, "--server", socket, "--kubeconfig", cluster.Kubeconfig, "--decide-listen", harness.AnyPort, "--decide-cert-dir", filepath.Dir(certificate)).WaitReady()
	roots, err := cert.NewPool(certificate)
	must(b, err)
	connection, err := gavel.Dial(adapter.Address("decide"), gavel.DialOptions{
		TLS: &tls.Config{RootCAs: roots, ServerName: "localhost", MinVersion: tls.VersionTLS13}, TokenFile: harness.Policies(b, kubectl("create token ci --audience gavel")),
	})
	must(b, err)
	b.Cleanup(func() { _ = connection.Close() })
	return &webhook{"The webhook", adapter.Address("webhook"), "/validate", []*harness.Process{adapter, server}, rightDenials(1)}, connection
}

// asWritten is a sample's Pod without what an API server adds to its metadata. It has a name, so that its stored object is looked for.
func asWritten(b *testing.B, s sample) string {
	var pod corev1.Pod
	must(b, json.Unmarshal([]byte(s.pod), &pod))
	pod.Name, pod.UID, pod.ManagedFields, pod.Status = "p"+s.uid, "", nil, corev1.PodStatus{}
	return string(marshal(b, &pod))
}

// calls is a contender that makes one call after another.
type calls struct {
	stats
	replica *webhook
	call    func(ctx context.Context, number int) error
}

func (c *calls) turn(b *testing.B) {
	var latencies []time.Duration
	cpu, started := c.replica.cpu(), time.Now()
	for now := started; now.Sub(started) < turnTime; now = time.Now() {
		must(b, c.call(b.Context(), c.requests+len(latencies)))
		latencies = append(latencies, time.Since(now))
	}
	c.add(latencies, c.replica.cpu()-cpu, time.Since(started))
}

func measureReleases(b *testing.B, replica *webhook, connection *gavel.Conn, manifests []*gavelv1.DecideRequest) (small, large *stats) {
	small, large = &stats{name: "100 manifests"}, &stats{name: "1,000 manifests"}
	interleave(4, []*stats{small, large}, func(s *stats) {
		request := &gavelv1.DecideReleaseRequest{}
		for i := range map[*stats]int{small: 100, large: 1000}[s] {
			text := manifests[i%len(manifests)].GetAdmission().GetObject().GetJson()
			request.Manifests = append(request.Manifests, gavelv1.JSONObject(strings.Replace(text, `"name":"p`, fmt.Sprintf(`"name":"p%d`, i), 1)))
		}
		cpu, started := replica.cpu(), time.Now()
		response, err := connection.DecideRelease(b.Context(), request)
		must(b, err)
		s.add([]time.Duration{time.Since(started)}, replica.cpu()-cpu, time.Since(started))
		for i, result := range response.GetResults() {
			if result.GetDecision() == nil || result.GetDecision().GetAllowed() == (i%10 == 9) {
				b.Fatalf("a wrong result for manifest %d: %v", i, result)
			}
		}
	})
	printTable([]string{"DecideRelease\t" + statsHeader, small.String(), large.String()})
	return small, large
}

// whileCalling keeps more calls going than the adapter will hold, and counts those answered during the turn.
func whileCalling(b *testing.B, call func(context.Context, int) error, turn func()) int64 {
	ctx, stop := context.WithCancel(b.Context())
	var answered atomic.Int64
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for i := range 64 {
		callers.Go(func() {
			for ; ctx.Err() == nil; i++ {
				if err := call(ctx, i); err == nil {
					answered.Add(1)
				} else if ctx.Err() == nil {
					b.Error(err)
				}
			}
		})
	}
	time.Sleep(turnTime) // Until the budget is full.
	before := answered.Load()
	turn()
	return answered.Load() - before
}
