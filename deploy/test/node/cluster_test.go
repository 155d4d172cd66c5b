//go:build node

// Package node_test runs the image and the chart under a kubelet, while good and bad writes flow. Use make test-node.
package node_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

const (
	// The release has a name of its own, so that it leaves a real installation alone.
	release          = "gavel-test"
	releaseNamespace = "gavel-test"
	writesNamespace  = "gavel-test-writes"
)

// built gives the path of something that make test-node has built.
func built(name string) string { return filepath.Join(os.Getenv("GAVEL_NODE_TEST_DIR"), name) }

func try(stdin io.Reader, args ...string) (string, error) {
	command := exec.Command(args[0], args[1:]...)
	command.Stdin = stdin
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	output, err := try(nil, args...)
	harness.Must(t, err)
	return output
}

// containerd runs ctr on a node. Without NODE_EXEC, the test is on the node itself.
func containerd(t *testing.T, node string, stdin io.Reader, args ...string) {
	t.Helper()
	command := slices.Concat([]string{"ctr", "--namespace", "k8s.io"}, args)
	if prefix := strings.Fields(os.Getenv("NODE_EXEC")); len(prefix) > 0 {
		command = slices.Concat(prefix, []string{node}, command)
	}
	_, err := try(stdin, command...)
	harness.Must(t, err)
}

type cluster struct {
	admin kubernetes.Interface
	// writer is an ordinary ServiceAccount, since the API server never queues an administrator.
	writer kubernetes.Interface
}

// prepare loads the images on every node, and makes the namespace for the writes.
func prepare(t *testing.T, images ...string) *cluster {
	t.Helper()
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	harness.Must(t, err)
	config.QPS = -1
	c := &cluster{admin: kubernetes.NewForConfigOrDie(config)}
	nodes, err := c.admin.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	for _, node := range nodes.Items {
		for _, image := range images {
			archive, err := os.Open(built(image))
			harness.Must(t, err)
			containerd(t, node.Name, archive, "images", "import", "-")
			archive.Close()
		}
	}

	run(t, "kubectl", "create", "namespace", releaseNamespace)
	t.Cleanup(func() {
		if t.Failed() {
			c.describe(t)
		}
		_, _ = try(nil, "helm", "uninstall", release, "-n", releaseNamespace) // It is gone unless the test failed.
		run(t, "kubectl", "delete", "namespace", releaseNamespace, writesNamespace, "--ignore-not-found")
	})
	run(t, "kubectl", "label", "namespace", releaseNamespace, "pod-security.kubernetes.io/enforce=restricted")
	run(t, "kubectl", "create", "-f", "testdata/writer.yaml")
	token, err := c.admin.CoreV1().ServiceAccounts(writesNamespace).CreateToken(t.Context(), "writer", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	harness.Must(t, err)
	config = rest.AnonymousClientConfig(config)
	config.BearerToken = token.Status.Token
	c.writer = kubernetes.NewForConfigOrDie(config)
	return c
}

func (c *cluster) describe(t *testing.T) {
	for _, args := range []string{"get pods,leases", "logs -l app.kubernetes.io/name=gavel --all-containers --prefix --tail=30"} {
		output, _ := try(nil, slices.Concat([]string{"kubectl", "-n", releaseNamespace}, strings.Fields(args))...)
		t.Log("\n" + output)
	}
}

func (c *cluster) pods() ([]corev1.Pod, error) {
	list, err := c.admin.CoreV1().Pods(releaseNamespace).List(context.Background(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=webhook"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// awaitReplicas returns the pods once there are exactly two, and both are ready.
func (c *cluster) awaitReplicas(t *testing.T) (pods []corev1.Pod) {
	t.Helper()
	harness.Await(t, func() (err error) {
		if pods, err = c.pods(); err != nil || len(pods) != 2 {
			return fmt.Errorf("%d pods: %w", len(pods), err)
		}
		for _, pod := range pods {
			isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
			if !isReady || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		return nil
	})
	return pods
}

// kill sends SIGKILL to the named containers of a pod.
func (c *cluster) kill(t *testing.T, pod corev1.Pod, containers ...string) {
	t.Helper()
	for _, container := range pod.Status.ContainerStatuses {
		if slices.Contains(containers, container.Name) {
			containerd(t, pod.Spec.NodeName, nil, "tasks", "kill", "--signal", "SIGKILL", strings.TrimPrefix(container.ContainerID, "containerd://"))
		}
	}
}

// awaitRestart waits until the kubelet has started a killed container of the pod again.
func (c *cluster) awaitRestart(t *testing.T, before corev1.Pod) {
	t.Helper()
	restarts := func(pod *corev1.Pod) (count int32) {
		for _, container := range pod.Status.ContainerStatuses {
			count += container.RestartCount
		}
		return count
	}
	harness.Await(t, func() error {
		pod, err := c.admin.CoreV1().Pods(releaseNamespace).Get(t.Context(), before.Name, metav1.GetOptions{})
		if err == nil && restarts(pod) == restarts(&before) {
			err = fmt.Errorf("%s has not restarted", pod.Name)
		}
		return err
	})
}

// lose ends pods with no drain, as the loss of their node would.
func (c *cluster) lose(t *testing.T, pods ...corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		c.kill(t, pod, "adapter", "server")
	}
	for _, pod := range pods {
		harness.Must(t, c.admin.CoreV1().Pods(releaseNamespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
	}
}
