package podsecurity_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/moduletest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server/servertest"
)

func TestCases(t *testing.T) { moduletest.Run(t, podsecurity.New()) }

func TestMistakesInSettingsNameTheirField(t *testing.T) {
	moduletest.ExpectRefused(t, podsecurity.New(), map[string]string{
		`{level: strict}`:   "spec.settings.level",
		`{version: "1.30"}`: "spec.settings.version",
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixtureDirs returns pod-security-admission's folders of test pods for a level, by minor version.
func fixtureDirs(t *testing.T, level api.Level) (dirs []string) {
	t.Helper()
	module := must(exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/pod-security-admission").Output())
	for minor := 0; ; minor++ {
		dir := filepath.Join(strings.TrimSpace(string(module)), "test", "testdata", string(level), fmt.Sprint("v1.", minor))
		if _, err := os.Stat(dir); err != nil && minor == 0 {
			t.Fatal(err)
		} else if err != nil {
			return dirs
		}
		dirs = append(dirs, dir)
	}
}

func TestKubernetesOwnPodSecurityFixtures(t *testing.T) {
	reference := must(policy.NewEvaluator(policy.DefaultChecks(), nil))
	for _, level := range []api.Level{api.LevelBaseline, api.LevelRestricted} {
		dirs := fixtureDirs(t, level)
		newest := dirs[len(dirs)-1]
		for version, dir := range map[string]string{"latest": newest, filepath.Base(newest): newest, "v1.0": dirs[0], "v1.22": dirs[22]} {
			engine := moduletest.NewServer(t, podsecurity.New(), fmt.Sprintf("{level: %s, version: %s}", level, version))
			standard := api.LevelVersion{Level: level, Version: must(api.ParseVersion(version))}
			files := must(filepath.Glob(filepath.Join(dir, "*", "*.yaml")))
			if len(files) < 20 {
				t.Fatalf("%s has only %d fixtures", dir, len(files))
			}
			for _, file := range files {
				pod := moduletest.Decode[corev1.Pod](t, must(yaml.YAMLToJSON(must(os.ReadFile(file)))))
				pod.Namespace = "shop"
				decision := moduletest.Case{Object: moduletest.Encode(t, pod)}.Decide(t, engine, gavelv1.Phase_PHASE_VALIDATE).Decision
				if decision.GetAllowed() != (filepath.Base(filepath.Dir(file)) == "pass") {
					t.Errorf("%s as %s: %v", file, version, decision)
				}
				pod = moduletest.Decode[corev1.Pod](t, moduletest.WithDefaults(t, moduletest.Encode(t, pod)))
				want := policy.AggregateCheckResults(reference.EvaluatePod(standard, &pod.ObjectMeta, &pod.Spec)).ForbiddenReasons
				if !slices.EqualFunc(decision.GetFindings(), want, func(finding *gavelv1.Finding, reason string) bool {
					return strings.Contains(finding.GetMessage(), reason)
				}) {
					t.Errorf("%s as %s: got %v, want %q", file, version, decision.GetFindings(), want)
				}
			}
		}
	}
}

func TestEveryWorkloadsTemplateIsChecked(t *testing.T) {
	engine := moduletest.NewServer(t, podsecurity.New(), "{level: baseline}")
	for kind, path := range map[string]string{
		"v1 Pod": "spec", "v1 PodTemplate": "template.spec", "v1 ReplicationController": "spec.template.spec",
		"apps/v1 DaemonSet": "spec.template.spec", "apps/v1 Deployment": "spec.template.spec",
		"apps/v1 ReplicaSet": "spec.template.spec", "apps/v1 StatefulSet": "spec.template.spec",
		"batch/v1 Job": "spec.template.spec", "batch/v1 CronJob": "spec.jobTemplate.spec.template.spec",
	} {
		object := map[string]any{"hostPID": true}
		for _, key := range slices.Backward(strings.Split(path, ".")) {
			object = map[string]any{key: object}
		}
		object["apiVersion"], object["kind"], _ = strings.Cut(kind, " ")
		object["metadata"] = map[string]string{"name": "web", "namespace": "shop"}
		c := moduletest.Case{Object: moduletest.Encode(t, object), Errors: []string{path + " hostNamespaces"}}
		t.Run(kind, func(t *testing.T) { c.Validate(t, engine) })
	}
}

func TestOneControlCanBeExcepted(t *testing.T) {
	engine := servertest.New(t, moduletest.Rule(podsecurity.New(), "{level: baseline}")+`---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: node-agent}
spec: {rules: [it], codes: [hostNamespaces], expires: "2999-01-01T00:00:00Z", owner: platform, reason: It reads the node's processes}
`, podsecurity.New())
	c := moduletest.Case{
		Object: json.RawMessage(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent", "namespace": "shop"},
			"spec": {"hostPID": true, "containers": [{"name": "agent", "securityContext": {"privileged": true}}]}}`),
		Errors: []string{"spec privileged"}, Excused: []string{"spec hostNamespaces"},
	}
	c.Validate(t, engine)
}
