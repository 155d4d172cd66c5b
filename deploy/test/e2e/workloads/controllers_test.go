package workloads_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// A pod on the host's network also gets a host port, which its template does not have.
const violating = "hostNetwork: true, containers: [{name: app, image: app, ports: [{containerPort: 9100}]}]"

func baseline(more string) string {
	return "---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: baseline}, spec: {module: pod-security, settings: {level: baseline}, " + more + "}}\n"
}

func resourceRule(kind workload.Kind, names ...string) string {
	return fmt.Sprintf("{apiGroups: [%q], apiVersions: [v1], resources: [%s], operations: [CREATE, UPDATE], resourceNames: [%s]}", kind.Group, kind.Resource, strings.Join(names, ", "))
}

func exception(name, spec string) string {
	return "---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
}

func createAll(t *testing.T, namespace, prefix string) {
	t.Helper()
	for _, kind := range kinds {
		harness.Must(t, kubectl(manifest(kind, nameOf(prefix, kind), "", "", violating), "create -f - -n "+namespace))
	}
}

func TestAnExceptedWorkloadGetsItsPods(t *testing.T) {
	// Under deny, nothing but the exceptions lets these be updated or deleted.
	policies := baseline("existingViolations: deny")
	for _, kind := range kinds {
		policies += exception(nameOf("agent", kind), "rules: [baseline], match: {resourceRules: ["+resourceRule(kind, nameOf("agent", kind))+"]}")
	}
	for name, ownAccounts := range map[string]bool{"one-user": false, "own-accounts": true} {
		t.Run(name, func(t *testing.T) {
			useCluster(t, ownAccounts)
			namespace := newNamespace(t, name)
			install(t, policies, policies)
			createAll(t, namespace, "agent")
			harness.Must(t, trigger(namespace, nameOf("agent", workload.CronJob)),
				kubectl("", "create rolebinding ada --clusterrole admin --user ada -n "+namespace))
			for _, kind := range kinds {
				awaitPods(t, namespace, nameOf("agent", kind), 1)
				harness.Must(t, harness.FailsWith(kubectl(manifest(kind, "other", "", "", violating), "create -f - -n "+namespace), "host namespaces"))

				made := podsOf(t, namespace, nameOf("agent", kind))[0]
				forged, err := json.Marshal(corev1.Pod{
					TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
					ObjectMeta: metav1.ObjectMeta{Name: "forged", Labels: made.Labels, OwnerReferences: made.OwnerReferences},
					Spec:       made.Spec,
				})
				harness.Must(t, err)
				// The role admin is empty until its controller has filled it.
				harness.Await(t, func() error {
					return harness.FailsWith(kubectl(string(forged), "create --dry-run=server -f - --as ada -n "+namespace), "denied the request", "host namespaces")
				})
			}
			harness.Must(t, kubectl("", "rollout restart deployment/agent-deployment -n "+namespace))
			awaitPods(t, namespace, "agent-deployment", 2)
			harness.Must(t, kubectl("", "delete job/agent-job -n "+namespace),
				kubectl("", "delete deployment/agent-deployment --cascade=orphan --timeout=2m -n "+namespace))
			awaitNoPods(t, namespace, "agent-job")
		})
	}
}

func TestOldViolators(t *testing.T) {
	useCluster(t, true)
	namespace := newNamespace(t, "old")
	in := func(command string, more ...string) error { return kubectl("", command+" -n "+namespace, more...) }
	createAll(t, namespace, "old")
	for _, kind := range kinds[:4] {
		awaitPods(t, namespace, nameOf("old", kind), 1)
	}
	allowPods := baseline("existingViolations: allowPods")
	installation := install(t, baseline(""), allowPods)
	rolling := kinds[:3]

	t.Run("under allow, a restart is refused and a lost pod is not replaced", func(t *testing.T) {
		for _, kind := range rolling {
			object := kind.Resource + "/" + nameOf("old", kind)
			harness.Must(t, harness.FailsWith(in("rollout restart "+object), "replaces the pods"), in("label "+object+" team=a"))
			awaitPods(t, namespace, nameOf("old", kind), 1)
		}
		harness.Must(t, in("scale --replicas=0 deployment/old-deployment"))
		awaitNoPods(t, namespace, "old-deployment")
		harness.Must(t, in("delete pod old-statefulset-0"))
		awaitRefusal(t, namespace, "old-statefulset")
	})

	harness.WriteFile(t, installation.Policies, allowPods+harness.ForbidRule("second", "configmaps"))
	awaitRule(t, "second")
	t.Run("under allowPods, they scale", func(t *testing.T) {
		addNode(t, "second")
		harness.Must(t, in("scale --replicas=2 deployment/old-deployment statefulset/old-statefulset"),
			in("patch job old-job", "-p", `{"spec":{"parallelism":2}}`), trigger(namespace, "old-cronjob"))
		for _, kind := range kinds[:4] {
			awaitPods(t, namespace, nameOf("old", kind), 2)
		}
		awaitPods(t, namespace, "old-cronjob", 1)
	})
	t.Run("and restart", func(t *testing.T) {
		for _, kind := range rolling {
			harness.Must(t, in("rollout restart "+kind.Resource+"/"+nameOf("old", kind)))
			harness.Await(t, func() error {
				if !slices.ContainsFunc(podsOf(t, namespace, nameOf("old", kind)), func(pod corev1.Pod) bool { return pod.Annotations["kubectl.kubernetes.io/restartedAt"] != "" }) {
					return fmt.Errorf("the %s has no new pod; refused: %s", kind.Kind, refusalOf(t, namespace, nameOf("old", kind)))
				}
				return nil
			})
		}
	})
	t.Run("but gain nothing, and have no new siblings", func(t *testing.T) {
		harness.Must(t,
			harness.FailsWith(in("patch deployment old-deployment", "-p", `{"spec":{"template":{"spec":{"hostPID":true}}}}`), "hostPID"),
			harness.FailsWith(in("create job by-hand --from cronjob/old-cronjob"), "host namespaces"))
	})
	t.Run("and can be deleted, leaving their pods", func(t *testing.T) {
		harness.Must(t, in("delete deployment/old-deployment statefulset/old-statefulset --cascade=orphan --timeout=2m"))
		awaitPods(t, namespace, "old-statefulset", 1)
	})
	t.Run("or with them", func(t *testing.T) {
		harness.Must(t, in("delete job/old-job cronjob/old-cronjob daemonset/old-daemonset --cascade=foreground --timeout=2m"))
		awaitNoPods(t, namespace, "old-job")
	})
}
