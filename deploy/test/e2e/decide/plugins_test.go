package decide_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func (g *installed) testPlugins(t *testing.T) {
	harness.Must(t, g.cluster.Apply(read(t, "testdata/plugins.yaml")))
	admin, blind := g.newCaller(t, "plugins", "'*' '*'"), g.newCaller(t, "no-plugins")
	const echo = inShop + ", labels: {app: echo}"
	for manifest, want := range map[string]string{
		pod(echo, "hub/a:1"):  "(4242 unseen-secret 77Mi 66Mi 1 2)",
		ingress(echo, "echo"): "(unseen-door)",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {" + echo + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}": "(unseen-disk)",
	} {
		harness.Await(t, func() error {
			_, err := g.cluster.Kubectl(object(manifest).GetJson(), "create", "--dry-run=server", "-f", "-")
			if answer := admin.decide(asManifest(manifest)).String(); !strings.Contains(answer, want) {
				return fmt.Errorf("want %s in %s", want, answer)
			}
			return harness.FailsWith(err, want)
		})
		expect(t, blind.decide(asManifest(manifest)), "VERDICT_DENY", "!unseen", "!4242", "!77Mi")
	}

	// The first has a pod for each Node, and the second more than the stored object's one.
	daemons := strings.NewReplacer("Deployment", "DaemonSet", "replicas: 1, ", "").Replace(deployment(inShop, "echo", "hub/a:1", 1))
	for _, manifest := range []string{daemons, deployment("name: o0, namespace: shop", "o0", "other/app:1", 3)} {
		request := asRelease(manifest)
		request.Pods = true
		for caller, want := range map[*caller]int64{admin: 2, blind: 1} {
			response, err := caller.DecideRelease(t.Context(), request)
			harness.Must(t, err)
			var most int64
			for _, finding := range response.GetResults()[0].GetDecision().GetFindings() {
				most = max(most, finding.GetVia().GetCount())
			}
			if most != want {
				t.Errorf("%s is told of %d pods, want %d: %v", caller.user, most, want, response)
			}
		}
	}
}
