package workloads_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// recipes has, for each file, whether a pod shows its work exactly once.
var recipes = map[string]func(*corev1.Pod) bool{
	"mirror": everyContainer(func(c corev1.Container) bool {
		return strings.HasPrefix(c.Image, "mirror.example.com/") && strings.Count(c.Image, "mirror") == 1
	}),
	"default-resources": everyContainer(func(c corev1.Container) bool { return c.Resources.Limits.Memory().String() == "512Mi" }),
	"harden": everyContainer(func(c corev1.Container) bool {
		return c.SecurityContext != nil && slices.Equal(c.SecurityContext.Capabilities.Drop, []corev1.Capability{"ALL"})
	}),
	"sidecar":    func(pod *corev1.Pod) bool { return len(pod.Spec.InitContainers) == 2 },
	"team-label": func(pod *corev1.Pod) bool { return pod.Labels["team"] == "checkout" },
	"toleration": func(pod *corev1.Pod) bool {
		return len(slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), func(t corev1.Toleration) bool { return !strings.HasPrefix(t.Key, "example.com/") })) == 2
	},
}

func everyContainer(holds func(corev1.Container) bool) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return !holds(c) })
	}
}

const recipePodSpec = "tolerations: [{key: example.com/own, operator: Exists}], initContainers: [{name: init, image: 'quay.io/init:1'}], containers: [{name: app, image: app}]"

func recipeManifests(prefix string) string {
	return manifest(workload.Deployment, prefix+"-deployment", "", "", recipePodSpec) + manifest(workload.Job, prefix+"-job", "", "", recipePodSpec) +
		fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %[1]s-pod, labels: {app: %[1]s-pod}}, spec: {%s}}\n", prefix, recipePodSpec)
}

func TestRecipesSurviveAWorkloadsLife(t *testing.T) {
	useCluster(t, true)
	sets := map[string][]string{"together": slices.Sorted(maps.Keys(recipes))}
	for name := range recipes {
		sets[name] = []string{name}
	}
	for name, set := range sets {
		t.Run(name, func(t *testing.T) {
			life := recipeLife{t, newNamespace(t, name), set}
			harness.Must(t, kubectl("", "label namespace "+name+" team=checkout"))
			life.apply("old")
			awaitPods(t, name, "old-deployment", 1)
			awaitPods(t, name, "old-job", 1)
			life.install()

			life.apply("new")
			life.awaitMutated("new-deployment", 1)
			life.awaitMutated("new-job", 1)
			life.awaitMutated("new-pod", 1)
			life.applyAgain()

			life.do("scale --replicas=2 deployment/new-deployment deployment/old-deployment")
			life.do("patch job new-job old-job -p", `{"spec":{"parallelism":2}}`)
			life.awaitMutated("new-deployment", 2)
			life.awaitMutated("new-job", 2)
			life.awaitMutated("old-deployment", 1)
			life.awaitMutated("old-job", 1)
			life.hasReplicaSets(2)

			// No kubelet makes the new pod ready, so a rollout stops after one.
			life.do("rollout restart deployment/new-deployment deployment/old-deployment")
			life.awaitMutated("new-deployment", 3)
			life.awaitMutated("old-deployment", 2)
			life.hasReplicaSets(4)
			life.do("debug new-pod --image=busybox --profile=general")

			life.do("delete deployments,jobs --all --cascade=foreground --timeout=2m")
			life.do("delete pods old-pod new-pod")
			for _, app := range []string{"old-deployment", "old-job", "new-deployment", "new-job"} {
				awaitNoPods(t, name, app)
			}
		})
	}
}

type recipeLife struct {
	t         *testing.T
	namespace string
	recipes   []string
}

func (l recipeLife) do(command string, more ...string) {
	l.t.Helper()
	harness.Must(l.t, kubectl("", "-n "+l.namespace+" "+command, more...))
}

func (l recipeLife) apply(prefix string, flags ...string) {
	l.t.Helper()
	harness.Must(l.t, kubectl(recipeManifests(prefix), "apply -f - -n "+l.namespace, flags...))
}

func (l recipeLife) install() {
	var policies string
	for _, name := range l.recipes {
		text, err := os.ReadFile("../../../examples/recipes/" + name + ".yaml")
		harness.Must(l.t, err)
		policies += "---\n" + string(text)
	}
	install(l.t, policies, policies)
	// The API server learns of the mutating webhook apart from the validating one.
	harness.Await(l.t, func() error {
		pod, err := l.dryRun()
		if err == nil && !l.isMutated(pod) {
			return fmt.Errorf("a pod is not mutated: %v", pod)
		}
		return err
	})
}

func (l recipeLife) dryRun() (*corev1.Pod, error) {
	pods := cluster.Client.CoreV1().Pods(l.namespace)
	old, err := pods.Get(l.t.Context(), "old-pod", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return pods.Create(l.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: old.Spec}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (l recipeLife) isMutated(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(l.recipes, func(name string) bool { return !recipes[name](pod) })
}

func (l recipeLife) awaitMutated(app string, want int) {
	l.t.Helper()
	harness.Await(l.t, func() error {
		pods := podsOf(l.t, l.namespace, app)
		if mutated := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !l.isMutated(&pod) }); len(mutated) != want {
			return fmt.Errorf("%s has %d mutated pods, want %d: %v; refused: %s", app, len(mutated), want, pods, refusalOf(l.t, l.namespace, app))
		}
		return nil
	})
}

// applyAgain holds what is stored, whether it is older than the rules or not, to be left as it is.
func (l recipeLife) applyAgain() {
	l.t.Helper()
	specs := func() string {
		text, err := cluster.Kubectl("", "get", "-n", l.namespace, "deployments,jobs,pods", "-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.labels} {.spec}{"\n"}{end}`)
		harness.Must(l.t, err)
		return text
	}
	before := specs()
	for _, prefix := range []string{"old", "new"} {
		l.apply(prefix)
		if after := specs(); after != before {
			l.t.Fatalf("applying the %s manifests again changed\n%s\nto\n%s", prefix, before, after)
		}
	}
}

func (l recipeLife) hasReplicaSets(want int) {
	l.t.Helper()
	sets, err := cluster.Client.AppsV1().ReplicaSets(l.namespace).List(l.t.Context(), metav1.ListOptions{})
	if harness.Must(l.t, err); len(sets.Items) != want {
		l.t.Fatalf("%d ReplicaSets, want %d", len(sets.Items), want)
	}
}
