package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const workloadsPerNamespace, podsPerWorkload = 10, 10

// BenchmarkPublish audits 10,000 pods and then 100,000, with findings on all of them. At each size it
// publishes twice: once to write every report, and once to read them back and write none.
func BenchmarkPublish(b *testing.B) {
	cluster := testcluster.New(b, testcluster.Options{
		CRDPaths:       []string{testcluster.External(b, "crds/wgpolicyk8s.io_policyreports.yaml"), testcluster.External(b, "crds/wgpolicyk8s.io_clusterpolicyreports.yaml")},
		APIServerFlags: map[string]string{"watch-cache": "false"},
	})
	policyFile := harness.Policies(b, policies)
	var peakMiB float64
	publish := func(want string) time.Duration {
		var log strings.Builder
		command := exec.CommandContext(b.Context(), harness.Binary(b), "audit", "--publish", "--unattended", "-p", policyFile, "--kubeconfig", cluster.Kubeconfig)
		command.Stderr = &log
		harness.Must(b, command.Start())
		peak := pss.Watch(b, command.Process.Pid)
		if err := command.Wait(); err != nil || !strings.Contains(log.String(), want) {
			b.Fatalf("got %v, want %q:\n%s", err, want, log.String())
		}
		cpu, used := command.ProcessState.UserTime()+command.ProcessState.SystemTime(), peak()
		b.Logf("%s: %s of CPU, %.0f MiB", want, cpu.Round(time.Second/10), used)
		peakMiB = max(peakMiB, used)
		return cpu
	}
	measure := func(from, namespaces int) (first, second time.Duration) {
		storeWorkloads(b, cluster, from, namespaces)
		_, err := cluster.Kubectl("", "delete", "policyreports,clusterpolicyreports", "--all", "-A", "--wait=false")
		harness.Must(b, err)
		first, second = publish(fmt.Sprintf("Reports: %d written", namespaces+1)), publish("Reports: 0 written, 0 deleted")
		failed, err := cluster.Kubectl("", "get", "policyreport", "gavel-audit", "-n", fmt.Sprint("team-", namespaces-1), "-o", `jsonpath={.results[?(@.policy=="images")].result}`)
		if err != nil || strings.Count(failed, "fail") != workloadsPerNamespace {
			b.Fatalf("want the rule on pods to fail once for each workload, got %q, %v", failed, err)
		}
		return first, second
	}
	fewFirst, fewSecond := measure(0, 100)
	manyFirst, manySecond := measure(100, 1000)
	b.ReportMetric(float64(manyFirst)/float64(fewFirst), "first-cpu-100000/10000")
	b.ReportMetric(float64(manySecond)/float64(fewSecond), "second-cpu-100000/10000")
	b.ReportMetric(manyFirst.Seconds(), "cpu-s/100000")
	b.ReportMetric(peakMiB, "peak-MiB")
}

// storeWorkloads writes straight to etcd, which takes seconds where the API server would take most of an hour.
func storeWorkloads(b *testing.B, cluster *testcluster.Cluster, firstNamespace, namespaces int) {
	var pod struct{ Spec json.RawMessage }
	harness.Must(b, yaml.Unmarshal([]byte(podManifest(0)), &pod))
	workloadSpec := fmt.Sprintf(`{"replicas":%d,"selector":{"matchLabels":{"app":"web"}},"template":{"metadata":{"labels":{"app":"web"}},"spec":%s}}`, podsPerWorkload, pod.Spec)
	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	for n := firstNamespace; n < namespaces; n++ {
		namespace := fmt.Sprint("team-", n)
		puts := []map[string]put{{"requestPut": {[]byte("/registry/namespaces/" + namespace), fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q,"uid":%[1]q},"status":{"phase":"Active"}}`, namespace)}}}
		add := func(apiVersion, kind, name, owner, spec string) (asOwner string) {
			uid := namespace + "-" + name
			puts = append(puts, map[string]put{"requestPut": {fmt.Appendf(nil, "/registry/%ss/%s/%s", strings.ToLower(kind), namespace, name), fmt.Appendf(nil,
				`{"apiVersion":%q,"kind":%q,"metadata":{"namespace":%q,"name":%q,"uid":%q,"labels":{"app":"web"},"ownerReferences":[%s]},"spec":%s}`,
				apiVersion, kind, namespace, name, uid, owner, spec)}})
			return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q,"controller":true}`, apiVersion, kind, name, uid)
		}
		for w := range workloadsPerNamespace {
			name := fmt.Sprint("web", w)
			set := add("apps/v1", "ReplicaSet", name+"-7d9f8c6b5", add("apps/v1", "Deployment", name, "", workloadSpec), workloadSpec)
			for p := range podsPerWorkload {
				add("v1", "Pod", fmt.Sprintf("%s-7d9f8c6b5-%05d", name, p), set, string(pod.Spec))
			}
		}
		const maxOperations = 128
		for batch := range slices.Chunk(puts, maxOperations) {
			body, err := json.Marshal(map[string][]map[string]put{"success": batch})
			harness.Must(b, err)
			response, err := http.Post(cluster.EtcdURL()+"/v3/kv/txn", "application/json", bytes.NewReader(body))
			harness.Must(b, err)
			if harness.Must(b, response.Body.Close()); response.StatusCode != http.StatusOK {
				b.Fatal("etcd answers ", response.Status)
			}
		}
	}
}
