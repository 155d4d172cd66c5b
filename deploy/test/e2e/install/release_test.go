package install_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// The lookup and the quota make the adapter use the permissions that gavel rbac prints.
const releasePolicies = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: locked}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}
  settings:
    lookups: [{name: lock, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'lock'"}]
    validations: [{expression: lookups.lock == null, message: the namespace is locked}]
---
{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: quota}, spec: {module: cluster-quota}}
`

const quota = `
apiVersion: gavel.dev/v1
kind: ClusterResourceQuota
metadata: {name: one-configmap}
spec:
  selector: {labels: {matchLabels: {kubernetes.io/metadata.name: default}}}
  quota: {hard: {configmaps: "1"}}
`

func freePorts(t *testing.T, count int) (ports []any) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", harness.AnyPort)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// runPod does a kubelet's work: it starts each container's arguments, with folders for the volumes
// and a kubeconfig for the ServiceAccount's token.
func runPod(t *testing.T, cluster *testcluster.Cluster) (containers []*harness.Process) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Helper()
			t.Fatal(err)
		}
	}
	deployment, err := cluster.Client.AppsV1().Deployments(harness.Namespace).Get(t.Context(), "gavel", metav1.GetOptions{})
	must(err)
	pod := deployment.Spec.Template.Spec
	volumes, err := os.MkdirTemp("", "pod") // Short enough for a socket's path.
	must(err)
	t.Cleanup(func() { must(os.RemoveAll(volumes)) })
	for _, volume := range pod.Volumes {
		must(os.Mkdir(filepath.Join(volumes, volume.Name), 0o700))
		if volume.ConfigMap != nil {
			files, err := cluster.Client.CoreV1().ConfigMaps(harness.Namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
			must(err)
			for name, text := range files.Data {
				harness.WriteFile(t, filepath.Join(volumes, volume.Name, name), text)
			}
		}
	}
	for _, container := range pod.Containers {
		args := container.Args
		for _, mount := range container.VolumeMounts {
			for i := range args {
				args[i] = strings.Replace(args[i], mount.MountPath, filepath.Join(volumes, mount.Name), 1)
			}
			if strings.HasSuffix(mount.MountPath, "/serviceaccount") {
				kubeconfig, err := cluster.ServiceAccountKubeconfig(harness.Namespace, pod.ServiceAccountName)
				must(err)
				args = append(args, "--kubeconfig", kubeconfig)
			}
		}
		containers = append(containers, harness.Start(t, args...))
	}
	for _, container := range containers {
		container.WaitReady()
	}
	return containers
}

func TestInstallEnforceAndUninstall(t *testing.T) {
	cluster := shared.Get(t)
	kubectl := func(stdin, args string) string {
		t.Helper()
		output, err := cluster.Kubectl(stdin, strings.Fields(args)...)
		if err != nil {
			t.Fatalf("kubectl %s: %v\n%s", args, err, output)
		}
		return output
	}
	awaitRefusal := func(args, want string) {
		t.Helper()
		testcluster.Eventually(t, harness.Timeout, func() error {
			if output, err := cluster.Kubectl("", strings.Fields(args+" --dry-run=server")...); err == nil || !strings.Contains(output, want) {
				return errors.New(output)
			}
			return nil
		})
	}

	kubectl("", "create namespace "+harness.Namespace)
	kubectl(render(t, everyOption...), "apply --dry-run=server --validate=strict -f -")
	kubectl("", "apply --dry-run=server --validate=strict -f ../../../install.yaml")

	policyFile, roleFile := harness.Policies(t, releasePolicies), filepath.Join(t.TempDir(), "role.yaml")
	harness.WriteFile(t, roleFile, harness.Run(t, "rbac", "-p", policyFile).Stdout)
	release := []string{"--namespace", harness.Namespace, "--kubeconfig", cluster.Kubeconfig}
	values := []string{
		"--set", "kubernetesVersion=1.30",
		"--set-file", "policies.main=" + policyFile + ",policyRole=" + roleFile,
		"--set", fmt.Sprintf("ports.webhook=%[1]d,webhook.servicePort=%[1]d,ports.adapterAdmin=%[2]d,ports.serverAdmin=%[3]d", freePorts(t, 3)...),
	}
	helm(t, slices.Concat([]string{"install", "gavel", chart}, release, values)...)
	// With no kube-proxy, a cluster IP leads nowhere. This sends the API server to loopback instead.
	toLoopback := `patch service gavel -n gavel-system --type=merge -p {"spec":{"type":"ExternalName","externalName":"localhost"}}`
	kubectl("", toLoopback)
	// The webhook cannot be reached until the Service is back.
	service := regexp.MustCompile(`resourceVersion: .*`).ReplaceAllString(kubectl("", "get service gavel -n gavel-system -o yaml --show-managed-fields"), "")
	kubectl("", "delete service gavel -n gavel-system")
	t.Setenv("POD_NAME", "gavel-0")
	t.Setenv("POD_UID", "0")
	containers := runPod(t, cluster)
	harness.Await(t, func() error {
		if status := harness.Run(t, "status", "--kubeconfig", cluster.Kubeconfig); !strings.Contains(status.Stdout, "nothing is enforced until") {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	kubectl("", "create secret generic before-it-is-reached")
	if owner := kubectl("", "get leases -n gavel-system -l gavel.dev/installation -o jsonpath={..ownerReferences[*].name}"); owner != "gavel-0" {
		t.Errorf("the replica's Lease would outlive its pod: its owner is %q", owner)
	}
	kubectl(service, "create -f -")

	kubectl("", "create configmap lock")
	awaitRefusal("create secret generic s", "the namespace is locked")
	kubectl(quota, "apply -f -")
	awaitRefusal("create configmap second", "exceeded quota: one-configmap")
	awaitPolicies := func(file string, exitCode int, want string) {
		t.Helper()
		if status := harness.Run(t, "status", "--kubeconfig", cluster.Kubeconfig, "--wait", "-p", file); status.ExitCode != exitCode || !strings.Contains(status.Stdout, want) {
			t.Fatalf("%+v", status)
		}
	}
	awaitPolicies(policyFile, 0, "healthy")
	if owners := kubectl("", "get validatingwebhookconfiguration gavel -o jsonpath={.metadata.ownerReferences}"); owners != "" {
		t.Errorf("the chart's configuration has an owner, so Argo CD would never delete it: %s", owners)
	}
	level := kubectl("", "get prioritylevelconfiguration gavel -o jsonpath={.metadata.uid}")
	for account, isOwn := range map[string]bool{"gavel": true, "other": false} {
		// Only a call that is not impersonated shows the level of the account itself.
		_, _ = cluster.Kubectl("", "create", "serviceaccount", account, "-n", harness.Namespace)
		kubeconfig, err := cluster.ServiceAccountKubeconfig(harness.Namespace, account)
		harness.Must(t, err)
		if headers := kubectl("", "get --raw /api -v=8 --kubeconfig "+kubeconfig); strings.Contains(headers, level) != isOwn {
			t.Errorf("the priority level of %s:\n%s", account, headers)
		}
	}
	if log := containers[1].Log(); strings.Contains(log, "forbidden") {
		t.Errorf("the chart's role lacks a permission:\n%s", log)
	}

	// An upgrade leaves the webhooks alone, so nothing gets in meanwhile.
	const generation = "get validatingwebhookconfiguration gavel -o jsonpath={.metadata.uid}/{.metadata.generation}"
	before := kubectl("", generation)
	helm(t, slices.Concat([]string{"upgrade", "gavel", chart, "--reuse-values", "--set", "replicas=3"}, release)...)
	if kubectl("", "get service gavel -n gavel-system -o jsonpath={.spec.externalName}") != "localhost" {
		t.Fatal("the Service no longer leads to loopback")
	}
	if after := kubectl("", generation); after != before {
		t.Errorf("the upgrade took the configuration from %s to %s", before, after)
	}

	// With no kubelet, only the adapter can have brought the new files. The second set needs a later release's CEL.
	upgrade := func(policies string) (file string) {
		file = harness.Policies(t, policies)
		helm(t, slices.Concat([]string{"upgrade", "gavel", chart, "--reuse-values", "--set-file", "policies.main=" + file}, release)...)
		return file
	}
	policyFile = upgrade(releasePolicies + harness.ForbidRule("no-forbidden-pods", "pods"))
	awaitPolicies(policyFile, 0, "healthy")
	harness.Must(t, harness.FailsWith(harness.TryPod(cluster, "default", harness.Forbidden), "is forbidden"))
	awaitPolicies(upgrade(harness.ForbidRule("too-new", "pods", `matchConditions: [{name: c, expression: "isSemver('1.0.0')"}]`)), 1, "did not load")

	// The last good set outlives the pods.
	for _, container := range containers {
		container.Kill()
	}
	containers = runPod(t, cluster)
	awaitRefusal("create secret generic s", "the namespace is locked")
	harness.Must(t, harness.FailsWith(harness.TryPod(cluster, "default", harness.Forbidden), "no-forbidden-pods"))

	// A replica that lacks its Secret, and a configuration that it may not create, still serves the other one.
	for _, container := range containers {
		container.Kill()
	}
	kubectl("", "delete secret gavel-tls -n gavel-system")
	kubectl("", "delete mutatingwebhookconfiguration gavel")
	containers = runPod(t, cluster)
	awaitRefusal("create secret generic s", "the namespace is locked")
	testcluster.Eventually(t, harness.Timeout, func() error {
		if status := harness.Run(t, "status", "--kubeconfig", cluster.Kubeconfig); status.ExitCode != 1 || !strings.Contains(status.Stdout, "install again") {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})

	// The pods outlive the release for a moment, and must not register again.
	helm(t, append([]string{"uninstall", "gavel"}, release...)...)
	for _, container := range containers {
		container.Stop()
	}
	if left := kubectl("", "get validatingwebhookconfigurations,mutatingwebhookconfigurations -o name"); left != "" {
		t.Errorf("uninstalling left %s", left)
	}
	testcluster.Eventually(t, harness.Timeout, func() error {
		_, err := cluster.Kubectl("", "create", "secret", "generic", "s")
		return err
	})
}
