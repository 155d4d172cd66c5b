package admission_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const (
	dryRun   = " --dry-run=server"
	showPods = " -o jsonpath={.spec.containers}"
	// kubectl sends this as autoscaling/v2, and the policy names v1.
	scaler = `{"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": {
		"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"},
		"metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": %d}}}]}}`
)

type parityRequest struct {
	args, stdin string
	denied      bool
	// says is in the output of both clusters. When it is empty, the two outputs are the same.
	says string
}

var parityRequests = []parityRequest{
	{args: "create deployment a --image a --replicas 3 -n prod"},
	{args: "create deployment a --image a --replicas 4 -n prod", denied: true, says: "at most 3 replicas"},
	{args: "create deployment a --image a --replicas 4 -n default"},
	{args: "create deployment a --image a -n unconfigured", denied: true, says: "no params found"},
	{args: "scale deployment stored --replicas 0 -n prod"},
	{args: "scale deployment stored --replicas 9 -n prod", denied: true, says: "at most 3 replicas"},
	{args: "label configmap sealed sealed- -n prod"},
	{args: "label configmap sealed sealed- -n prod --as editor", denied: true, says: "may unseal"},
	{args: "delete configmap sealed -n prod --as editor", denied: true, says: "may unseal"},
	{args: "delete configmap limits -n prod --as editor"},
	{args: "create -f -", stdin: fmt.Sprintf(scaler, 80)},
	{args: "create -f -", stdin: fmt.Sprintf(scaler, 81), denied: true, says: "aim lower"},
	{args: "create secret generic a"},
	{args: "run a --image a:latest", says: "pin the image"},
	{args: "run a --image a:1 -n default" + showPods},
	{args: "run a --image a:1 -n prod" + showPods, says: `"image":"shop"`},
	{args: "run a --image a:1 -n prod" + showPods},
	{args: "run a --image a:1 -n unconfigured", denied: true, says: "no such key: team"},
}

// send fails unless the cluster answers as the request expects.
func (r parityRequest) send(cluster *testcluster.Cluster) (string, error) {
	output, err := cluster.Kubectl(r.stdin, strings.Fields(r.args+dryRun)...)
	if (err != nil) != r.denied || !strings.Contains(output, r.says) {
		return output, fmt.Errorf("kubectl %s: want denied = %v and %q, got %s", r.args, r.denied, r.says, output)
	}
	return output, nil
}

func TestSamePoliciesGiveTheSameAnswersNativelyAndThroughGavel(t *testing.T) {
	policies, err := os.ReadFile("testdata/parity/policies.yaml")
	if err != nil {
		t.Fatal(err)
	}
	native := testcluster.New(t, testcluster.Options{APIServerFlags: map[string]string{
		"feature-gates": "MutatingAdmissionPolicy=true", "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
	}})
	guarded := useCluster(t)
	for cluster, files := range map[*testcluster.Cluster]string{native: "testdata/parity/state.yaml,testdata/parity/policies.yaml", guarded: "testdata/parity/state.yaml"} {
		if output, err := cluster.Kubectl("", "create", "-f", files); err != nil {
			t.Fatal(output, err)
		}
	}
	harness.Install(t, guarded, string(policies)).StartReplica()

	// An allow proves nothing until every policy is in force.
	for _, r := range parityRequests {
		for _, cluster := range []*testcluster.Cluster{native, guarded} {
			if r.says != "" {
				testcluster.Eventually(t, harness.Timeout, func() error { _, err := r.send(cluster); return err })
			}
		}
	}
	for _, r := range parityRequests {
		if r.says != "" {
			continue
		}
		want, nativeErr := r.send(native)
		got, guardedErr := r.send(guarded)
		if err := errors.Join(nativeErr, guardedErr); err != nil || got != want {
			t.Errorf("kubectl %s: %v\nnatively:      %s\nthrough Gavel: %s", r.args, err, want, got)
		}
	}
}
