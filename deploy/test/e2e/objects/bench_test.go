package objects_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const benchNamespaces = 1000

// teamRules differ between namespaces, so that nothing compiled could be shared.
func teamRules(namespace string) []string {
	onPods := func(name, settings string) string {
		return policy("NamespacedRule", namespace+"/"+name, "module: cel, settings: {appliesTo: podSpec, "+settings+"}")
	}
	return []string{
		onPods("registry", `validations: [{forEach: allContainers, field: image, expression: "item.image.startsWith('registry.example.com/`+namespace+`/')", message: is from elsewhere}]`),
		onPods("limits", `validations: [{forEach: containers, expression: "has(item.resources.limits) && 'memory' in item.resources.limits", message: `+namespace+` needs a limit}]`),
		onPods("team", `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'team': '`+namespace+`'}}}"}}]`),
		policy("NamespacedRule", namespace+"/config", forbidding("configmaps", "not-in-"+namespace)),
		policy("NamespacedRule", namespace+"/services", "module: cel, mode: warn, "+creating("services")+`, settings: {validations: [{expression: "object.spec.type != 'NodePort'", message: `+namespace+`}]}`),
	}
}

// BenchmarkManyNamespaces has 5,000 NamespacedRules in 1,000 namespaces. The targets are a decision's CPU under 1.1 times
// that with only its own namespace's rules, a median of 2 s from an edit to Ready, and a replica under 400 MiB.
func BenchmarkManyNamespaces(b *testing.B) {
	g := install(b, testcluster.Options{})
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range benchNamespaces {
		creating.Go(func() error {
			name := fmt.Sprint("team-", i)
			_, err := g.cluster.Client.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			for _, document := range teamRules(name) {
				if err == nil {
					err = g.put(document)
				}
			}
			return err
		})
	}
	harness.Must(b, creating.Wait())

	g.start(1)
	replica := g.replicas[0]
	startCPU := replica.Server.CPUTime()
	peakMiB := pss.Watch(b, replica.Server.PID(), replica.Adapter.PID())
	testcluster.Eventually(b, 10*time.Minute, func() error {
		if written := replica.Adapter.Metric("gavel_adapter_policy_status_writes_total"); written < 5*benchNamespaces {
			time.Sleep(time.Second)
			return fmt.Errorf("%v statuses are written", written)
		}
		return nil
	})
	b.ReportMetric(startCPU.Seconds(), "server-cpu-s-to-start")
	b.ReportMetric(g.decisionCost(b, replica.Server), "decision-times-alone")
	serverBefore, adapterBefore := replica.Server.CPUTime(), replica.Adapter.CPUTime()
	const edits = 21
	b.ReportMetric(g.medianToReady(edits, "configmaps").Seconds(), "median-s-to-ready")
	b.ReportMetric(float64((replica.Server.CPUTime()-serverBefore).Milliseconds())/edits, "server-cpu-ms/edit")
	b.ReportMetric(float64((replica.Adapter.CPUTime()-adapterBefore).Milliseconds())/edits, "adapter-cpu-ms/edit")
	b.ReportMetric(peakMiB(), "peak-pss-MiB")

	// More processes would share the program's pages, so they come after the memory is measured.
	g.start(2)
	b.ReportMetric(g.medianToReady(edits, "configmaps").Seconds(), "median-s-to-ready-3-replicas")
	b.ReportMetric(g.medianToReady(edits, "replicationcontrollers, services").Seconds(), "median-s-to-ready-3-replicas-new-webhooks")
}

func (g *installed) medianToReady(edits int, resources string) time.Duration {
	var times []time.Duration
	for i := range edits {
		name, began := fmt.Sprintf("team-%d/config", i), time.Now()
		harness.Must(g.t, g.put(policy("NamespacedRule", name, forbidding(resources, fmt.Sprint("edit-", began.UnixNano())))))
		g.await("NamespacedRule "+name, "Enforced")
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times[edits/2]
}

// decisionCost is a server's CPU for a Pod, over that of one with only the Pod's namespace's rules. They take turns.
func (g *installed) decisionCost(b *testing.B, crowded *harness.Process) float64 {
	servers := []*harness.Process{crowded, harness.Serve(b, "-p", harness.Policies(b, strings.Join(teamRules("team-500"), "")))}
	defer servers[1].Stop()
	container := `{"name":"c%d","image":"registry.example.com/team-500/app:1","resources":{"limits":{"memory":"1Gi"}}}`
	request := &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(fmt.Sprintf(
		`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","namespace":"team-500"},"spec":{"containers":[`+container+","+container+`]}}`, 1, 2))}}
	var used [2]time.Duration
	for turn := range 42 {
		server := servers[turn%2]
		connection, err := gavel.Dial(server.Address("grpc"), gavel.DialOptions{Streams: true})
		harness.Must(b, err)
		before := server.CPUTime()
		for range 2000 {
			response, err := connection.Decide(b.Context(), request)
			if decision := response.GetDecision(); err != nil || !decision.GetAllowed() || !strings.Contains(decision.GetJsonPatch(), "team-500") {
				b.Fatal(response, err)
			}
		}
		// Each one's first turn warms it up.
		if harness.Must(b, connection.Close()); turn > 1 {
			used[turn%2] += server.CPUTime() - before
		}
	}
	return float64(used[0]) / float64(used[1])
}
