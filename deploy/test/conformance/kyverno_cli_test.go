package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/randomworkload"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/kyverno"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

var (
	workloadCount = flag.Int("workloads", 10, "on how many random workloads to compare with Kyverno's CLI")
	workloadSeed  = flag.Uint64("seed", 1, "their seed")
)

// The cluster of both engines: the workloads' Namespace, and what the library looks up.
const (
	shopNamespace = `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {kubernetes.io/metadata.name: shop, env: production, velero-backup-pvc: "true"},
  annotations: {corp.com/allowed-registries: eu.foo.io}}}`
	lookedUp = `{apiVersion: v1, kind: ConfigMap, metadata: {name: clusterregistries, namespace: default}, data: {registries: "ghcr.io, corp.reg.com"}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: allowed-pod-priorities, namespace: default}, data: {shop: "high, low"}}
{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: w1, namespace: shop}, spec: {maxReplicas: 2, scaleTargetRef: {kind: Deployment, name: w1}}}`
)

// verdict is one policy's on one object. Only a failure has a message, and only a mutation that passes an object.
type verdict struct {
	Result, Message string
	Object          map[string]any
}

type subject struct {
	policy string
	// object is an index into the workloads.
	object int
}

// brokenByAutogen are the MutatingPolicies on which Kyverno fails for controllers. Gavel patches their templates.
var brokenByAutogen = []string{"add-safe-to-evict", "add-apparmor-annotations"}

// bothEngines counts over all of a test's runs.
type bothEngines struct {
	cli                                      string
	workloads                                []string
	compared, known, evaluations, handedOver int
}

func TestKyvernosCLIAgrees(t *testing.T) {
	t.Parallel()
	library := testcluster.External(t, kyvernoLibrary)
	if testing.Short() {
		t.Skip("it needs Kyverno's CLI")
	}
	cli, err := exec.LookPath("kyverno")
	harness.Must(t, err)
	both := &bothEngines{cli: cli, workloads: randomworkload.Generate(*workloadSeed, *workloadCount)}
	var validating []string
	harness.Must(t, filepath.WalkDir(library, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(filepath.Base(filepath.Dir(path)), ".") || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		switch {
		case strings.Contains(string(text), "image.GetMetadata"):
		case !strings.Contains(string(text), "kind: MutatingPolicy"):
			validating = append(validating, path)
		case regexp.MustCompile(`pods|deployments|jobs|daemonsets`).Match(text):
			// Each alone, since the order among them is not specified.
			both.compare(t, true, path)
		}
		return err
	}))
	both.compare(t, false, validating...)
	compiled := 1 - float64(both.handedOver)/float64(both.evaluations)
	t.Logf("%d results compared, %d differ as the guide says; %.1f%% of %d evaluations stay compiled",
		both.compared, both.known, 100*compiled, both.evaluations)
	if both.compared < 50**workloadCount {
		t.Error("want at least 50 results for each workload")
	}
}

func (b *bothEngines) compare(t *testing.T, mutating bool, policies ...string) {
	theirs, ours := b.byKyverno(t, mutating, policies), b.byGavel(t, mutating, policies)
	for key := range ours {
		theirs[key] = orSkip(theirs[key])
	}
	for key, want := range theirs {
		b.compared++
		switch difference := gocmp.Diff(want, orSkip(ours[key])); {
		case difference == "":
		case want.Result == "error" && slices.Contains(brokenByAutogen, key.policy) && !strings.Contains(b.workloads[key.object], `"kind":"Pod"`):
			b.known++
		default:
			t.Errorf("%s on %s (-Kyverno +Gavel):\n%s", key.policy, b.workloads[key.object], difference)
		}
	}
}

// orSkip is for an object that has no result, since the policy does not match it.
func orSkip(v verdict) verdict {
	v.Result = cmp.Or(v.Result, "skip")
	return v
}

func (b *bothEngines) byKyverno(t *testing.T, mutating bool, policies []string) map[subject]verdict {
	folder := t.TempDir()
	for name, content := range map[string]string{
		"workloads.yaml": strings.Join(b.workloads, "\n---\n"),
		"values.yaml":    "{apiVersion: cli.kyverno.io/v1alpha1, kind: Values, namespaces: [" + shopNamespace + "]}",
		"context.yaml":   "{apiVersion: cli.kyverno.io/v1alpha1, kind: Context, spec: {resources: [" + strings.ReplaceAll(lookedUp, "\n", ",") + "]}}",
	} {
		harness.WriteFile(t, filepath.Join(folder, name), "---\n"+content+"\n")
	}
	apply := exec.CommandContext(t.Context(), b.cli, append([]string{
		"apply", "-r", "workloads.yaml", "-f", "values.yaml", "--context-file", "context.yaml", "-o", "mutated", "--policy-report", "--output-format", "json", "--continue-on-fail",
	}, policies...)...)
	apply.Dir = folder
	output, _ := apply.CombinedOutput() // Its exit code tells of violations.
	var report struct {
		Results []struct {
			Policy, Result, Message string
			Resources               []struct{ Name string }
		}
	}
	if text := regexp.MustCompile(`\{"kind":"ClusterReport".*`).Find(output); text != nil {
		harness.Must(t, json.Unmarshal(text, &report))
	} else if strings.Contains(string(output), "Error") {
		t.Fatalf("kyverno apply %v:\n%s", policies, output)
	}
	verdicts := map[subject]verdict{}
	for _, result := range report.Results {
		name, found := result.Resources[0].Name, verdict{Result: result.Result}
		if result.Result == "fail" {
			found.Message = result.Message
		} else if result.Result == "pass" && mutating {
			text, err := os.ReadFile(filepath.Join(folder, "mutated", name+"-mutated.yaml"))
			harness.Must(t, err, yaml.Unmarshal(text, &found.Object))
		}
		index, err := strconv.Atoi(strings.TrimPrefix(name, "w"))
		harness.Must(t, err)
		verdicts[subject{result.Policy, index}] = found
	}
	return verdicts
}

func (b *bothEngines) byGavel(t *testing.T, mutating bool, policies []string) map[subject]verdict {
	var evaluations []bool
	engine, err := server.New(server.Options{Policies: policies, Modules: []rules.Module{kyverno.New()}, CEL: rules.CELOptions{
		Evaluated: func(handedOver bool) { evaluations = append(evaluations, handedOver) },
	}})
	harness.Must(t, err)
	verdicts := map[subject]verdict{}
	for i, object := range b.workloads {
		request := servertest.Request{Object: object, State: strings.ReplaceAll(lookedUp, "\n", "\n---\n") + "\n---\n" + shopNamespace}
		decided := servertest.Decide(t, explaining{engine}, request)
		// An explanation runs each mutation once more, so only this call counts.
		evaluations = nil
		servertest.Decide(t, engine, request)
		for _, handedOver := range evaluations {
			if b.evaluations++; handedOver {
				b.handedOver++
			}
		}
		for _, step := range decided.Decision.GetSteps() {
			found := verdict{Result: "pass"}
			if step.GetOutcome() == gavelv1.Step_OUTCOME_SKIPPED {
				continue
			} else if mutating {
				harness.Must(t, json.Unmarshal([]byte(decided.Object), &found.Object))
			}
			verdicts[subject{step.GetRule(), i}] = found
		}
		for _, finding := range decided.Decision.GetFindings() {
			found := verdict{Result: "error"}
			if message, failed := strings.CutPrefix(finding.GetMessage(), "Policy "+finding.GetRule()+" failed: "); failed {
				found = verdict{Result: "fail", Message: message}
			}
			verdicts[subject{finding.GetRule(), i}] = found
		}
	}
	return verdicts
}

// explaining has steps in its decisions, which tell a policy that passed from one that was skipped.
type explaining struct{ gavel.Decider }

func (e explaining) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	request.Explain = true
	return e.Decider.Decide(ctx, request)
}
