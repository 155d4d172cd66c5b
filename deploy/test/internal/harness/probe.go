package harness

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// Forbidden is the label that ForbidRule objects to, and the rule's message.
const Forbidden = "forbidden"

// ForbidRule is a Rule against creating core objects with the Forbidden label. Each of more is a line of its spec.
func ForbidRule(name, resource string, more ...string) string {
	return fmt.Sprintf(`---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: %s}
spec:
  module: cel
  %s
  settings:
    validations: [{expression: "!object.metadata.?labels.forbidden.hasValue()", field: metadata.labels, message: is forbidden}]
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: [CREATE]}]
`, name, strings.Join(more, "\n  "), resource)
}

func probeMeta(labels []string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: "probe"}
	for _, label := range labels {
		metav1.SetMetaDataLabel(&meta, label, "true")
	}
	return meta
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// TryPod creates a pod with the labels, as a dry run.
func TryPod(cluster *testcluster.Cluster, namespace string, labels ...string) error {
	pod := &corev1.Pod{ObjectMeta: probeMeta(labels), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
	_, err := cluster.Client.CoreV1().Pods(namespace).Create(context.Background(), pod, dryRun)
	return err
}

// TryConfigMap creates a ConfigMap with the labels, as a dry run.
func TryConfigMap(cluster *testcluster.Cluster, namespace string, labels ...string) error {
	_, err := cluster.Client.CoreV1().ConfigMaps(namespace).Create(context.Background(), &corev1.ConfigMap{ObjectMeta: probeMeta(labels)}, dryRun)
	return err
}

// FailsWith returns nil if err has each of the texts.
func FailsWith(err error, texts ...string) error {
	for _, text := range texts {
		if err == nil {
			return fmt.Errorf("it succeeded, but should fail with %q", text)
		}
		if !strings.Contains(err.Error(), text) {
			return fmt.Errorf("it should fail with %q, but: %w", text, err)
		}
	}
	return nil
}

// Must fails the test at once if any of the errors is not nil.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err != nil {
			t.Fatalf("check %d: %v", i+1, err)
		}
	}
}

// Await waits until check returns nil.
func Await(t testing.TB, check func() error) {
	t.Helper()
	testcluster.Eventually(t, Timeout, check)
}
