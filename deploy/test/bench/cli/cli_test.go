// Package cli measures the time and memory of gavel check and gavel audit, as real processes.
package cli

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// policies give every pod several findings and a mutation, which is the most that a report has to hold.
const policies = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: restricted}
spec: {module: pod-security, settings: {level: restricted}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: images}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations: [{expression: "object.spec.containers.all(c, c.image.startsWith('registry.example.com/'))"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: images}
spec:
  policyName: images
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: owner}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  reinvocationPolicy: Never
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels/owner', value: 'shop'}]"}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: owner}
spec: {policyName: owner}
`

func podManifest(i int) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  name: web-%d
  namespace: team-%d
  labels:
    app.kubernetes.io/name: web
    app.kubernetes.io/instance: web-%[1]d
spec:
  containers:
  - name: app
    image: docker.io/library/nginx:1.27
    ports:
    - {name: http, containerPort: 8080}
    env:
    - {name: LOG_LEVEL, value: info}
    - name: POD_NAME
      valueFrom:
        fieldRef: {fieldPath: metadata.name}
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
    readinessProbe:
      httpGet: {path: /readyz, port: http}
    volumeMounts:
    - {name: settings, mountPath: /etc/web}
  - name: metrics
    image: registry.example.com/exporter:2.1
  volumes:
  - name: settings
    configMap: {name: web}
`, i, i%namespaces)
}

const namespaces = 50

// measure runs gavel, which must deny as many objects as it is told. It gives CPU time, which other work on the machine does not stretch.
func measure(b *testing.B, denied int, args ...string) (cpu time.Duration, peakMiB float64) {
	b.Helper()
	var verdicts denialCounter
	var complaints strings.Builder
	command := exec.CommandContext(b.Context(), harness.Binary(b), append(args, "-o", "json")...)
	command.Stdout, command.Stderr = &verdicts, &complaints
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	peak := pss.Watch(b, command.Process.Pid)
	err := command.Wait()
	if exit, exited := errors.AsType[*exec.ExitError](err); !exited || exit.ExitCode() != 1 || verdicts.count != denied {
		b.Fatalf("%v, with %d denials of %d:\n%s", err, verdicts.count, denied, complaints.String())
	}
	return command.ProcessState.UserTime() + command.ProcessState.SystemTime(), peak()
}

// denialCounter counts the denials in a report as it is written.
type denialCounter struct {
	tail  string
	count int
}

func (c *denialCounter) Write(part []byte) (int, error) {
	const denial = `"verdict": "deny"`
	text := c.tail + string(part)
	c.count += strings.Count(text, denial)
	c.tail = text[max(0, len(text)-len(denial)+1):]
	return len(part), nil
}

// workloadManifest takes turns among the kinds, around the pod of podManifest.
func workloadManifest(i int) string {
	_, spec, _ := strings.Cut(podManifest(i), "\nspec:\n")
	kind := []struct{ header, fields, restartPolicy string }{
		{"apiVersion: apps/v1\nkind: Deployment", "replicas: 3\n  selector: {matchLabels: {app: web}}", "Always"},
		{"apiVersion: apps/v1\nkind: StatefulSet", "replicas: 3\n  selector: {matchLabels: {app: web}}", "Always"},
		{"apiVersion: apps/v1\nkind: DaemonSet", "selector: {matchLabels: {app: web}}", "Always"},
		{"apiVersion: batch/v1\nkind: Job", "parallelism: 2", "Never"},
	}[i%4]
	return fmt.Sprintf(`%s
metadata: {name: web-%d, namespace: team-%d}
spec:
  %s
  template:
    metadata:
      labels: {app: web}
    spec:
    %s  restartPolicy: %s
`, kind.header, i, i%namespaces, kind.fields, strings.ReplaceAll(spec, "\n", "\n    "), kind.restartPolicy)
}

func BenchmarkCheck(b *testing.B) { benchmarkCheck(b, policies, podManifest) }

// BenchmarkCheckPods has every workload admitted through an Exception, so that it is stored and read back as an
// owner, and then has its pods denied.
func BenchmarkCheckPods(b *testing.B) {
	benchmarkCheck(b, policies+`---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: workloads}
spec:
  rules: [restricted]
  match:
    resourceRules: [{apiGroups: [apps, batch], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets, jobs], operations: [CREATE, UPDATE]}]
`, workloadManifest, "--pods")
}

func benchmarkCheck(b *testing.B, policies string, manifest func(i int) string, flags ...string) {
	check := func(file string) []string {
		return append([]string{"check", "-p", harness.Policies(b, policies), file}, flags...)
	}
	files := map[int]string{}
	for _, count := range []int{1000, 10000} {
		var manifests strings.Builder
		for i := range count {
			manifests.WriteString("---\n" + manifest(i))
		}
		files[count] = filepath.Join(b.TempDir(), "manifests.yaml")
		harness.WriteFile(b, files[count], manifests.String())
	}
	var few, many time.Duration
	var peakMiB float64
	for b.Loop() {
		cpu, _ := measure(b, 1000, check(files[1000])...)
		few += cpu
		cpu, peak := measure(b, 10000, check(files[10000])...)
		many, peakMiB = many+cpu, max(peakMiB, peak)
	}
	b.ReportMetric(float64(many)/float64(few), "cpu-10000/1000")
	b.ReportMetric(many.Seconds()/float64(b.N), "cpu-s/10000")
	b.ReportMetric(peakMiB, "peak-MiB")
}

func BenchmarkAudit(b *testing.B) {
	const pods = 10000
	cluster := testcluster.New(b, testcluster.Options{})
	createPods(b, cluster, pods)
	policyFile := harness.Policies(b, policies)
	var peakMiB float64
	for b.Loop() {
		_, peak := measure(b, pods, "audit", "-p", policyFile, "--kubeconfig", cluster.Kubeconfig)
		peakMiB = max(peakMiB, peak)
	}
	b.ReportMetric(peakMiB, "peak-MiB")
}

// createPods gives the pods no controller, so that each has a result of its own.
func createPods(b *testing.B, cluster *testcluster.Cluster, count int) {
	config := rest.CopyConfig(cluster.Config)
	config.QPS = -1
	core := kubernetes.NewForConfigOrDie(config).CoreV1()
	for i := range namespaces {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("team-%d", i)}}
		if _, err := core.Namespaces().Create(b.Context(), namespace, metav1.CreateOptions{}); err != nil {
			b.Fatal(err)
		}
	}
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range count {
		creating.Go(func() error {
			var pod corev1.Pod
			if err := yaml.Unmarshal([]byte(podManifest(i)), &pod); err != nil {
				return err
			}
			_, err := core.Pods(pod.Namespace).Create(b.Context(), &pod, metav1.CreateOptions{})
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		b.Fatal(err)
	}
}
