package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/clusterquota"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/rules/unique"
)

// cliPolicies deny privileged pods, and pods with images from outside registry.example.com.
const cliPolicies = "testdata/policies"

// cliRun is one run of the command line, in this process.
type cliRun struct {
	t              testing.TB
	stdout, stderr string
	exit           int
}

type cliOptions struct {
	stdin   string
	modules []rules.Module
}

func runCLI(t testing.TB, args ...string) cliRun { return cliOptions{}.run(t, args...) }

func (o cliOptions) run(t testing.TB, args ...string) cliRun {
	var stdout, stderr strings.Builder
	exit := command.Run(args, strings.NewReader(o.stdin), &stdout, &stderr, append(o.modules, podsecurity.New(), unique.New(), clusterquota.New())...)
	return cliRun{t, stdout.String(), stderr.String(), exit}
}

func (r cliRun) exits(want int) cliRun {
	r.t.Helper()
	if r.exit != want {
		r.t.Fatalf("exit code %d, want %d\n%s%s", r.exit, want, r.stdout, r.stderr)
	}
	return r
}

func (r cliRun) says(parts ...string) cliRun {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.stdout+r.stderr, part) {
			r.t.Errorf("the output lacks %q:\n%s%s", part, r.stdout, r.stderr)
		}
	}
	return r
}

func (r cliRun) omits(parts ...string) cliRun {
	r.t.Helper()
	for _, part := range parts {
		if strings.Contains(r.stdout+r.stderr, part) {
			r.t.Errorf("the output has %q:\n%s%s", part, r.stdout, r.stderr)
		}
	}
	return r
}

// cliResult is a result of -o json.
type cliResult struct {
	Source, Kind, Namespace, Name, Verdict string
	Findings                               []struct {
		Rule, Code, Field, Message, Excuse string
		Actions                            []string
		Line                               int
		Via                                *struct{ Count int }
	}
	Object map[string]any
}

func (r cliRun) results() []cliResult {
	r.t.Helper()
	var report struct{ Results []cliResult }
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		r.t.Fatalf("%v:\n%s%s", err, r.stdout, r.stderr)
	}
	return report.Results
}

// gives compares the results, each written as "verdict Kind namespace/name rule...".
func (r cliRun) gives(want ...string) cliRun {
	r.t.Helper()
	var got []string
	for _, result := range r.results() {
		line := fmt.Sprintf("%s %s %s/%s", result.Verdict, result.Kind, result.Namespace, result.Name)
		for _, finding := range result.Findings {
			line += " " + finding.Rule
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("results (-want +got):\n%s%s", diff, r.stderr)
	}
	return r
}

// saved writes documents to a new file, and returns its path.
func saved(t testing.TB, name string, documents ...string) string {
	return savedIn(t, t.TempDir(), name, documents...)
}

func savedIn(t testing.TB, folder, name string, documents ...string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(strings.Join(documents, "\n---\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// podWith is one line of YAML. Both arguments are members of a flow mapping.
func podWith(metadata, container string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {containers: [{name: app, %s}]}}", metadata, container)
}

const (
	goodContainer       = "image: registry.example.com/app:1"
	foreignContainer    = "image: docker.io/nginx:1"
	privilegedContainer = goodContainer + ", securityContext: {privileged: true}"
)

// validatingPolicy is a policy named after its resource, with a binding. Spec is members of a flow mapping.
func validatingPolicy(group, resource, spec string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[2]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [%[1]q], apiVersions: ["*"], resources: [%[2]s], operations: ["*"]}]},
  %[3]s}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[2]s},
  spec: {policyName: %[2]s, validationActions: [Deny]}}`, group, resource, spec)
}

func requiring(expression string) string {
	return fmt.Sprintf("validations: [{expression: %q}]", expression)
}

// probeModule makes a rule of two functions, for every write. Load it with probeRule.
type probeModule struct {
	mutate   func(object *unstructured.Unstructured)
	validate func(request *rules.Request) []rules.Finding
}

const probeRule = "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: probe}, spec: {module: probe}}"

func (probeModule) Name() string { return "probe" }

func (m probeModule) Compile(rules.Settings) (*rules.Rule, error) {
	all := []string{"*"}
	rule := &rules.Rule{AllowExisting: true, Match: registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{
		RuleWithOperations: registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.OperationAll},
			Rule:       registrationv1.Rule{APIGroups: all, APIVersions: all, Resources: all},
		},
	}}}}
	if m.mutate != nil {
		rule.Mutate = func(_ context.Context, _ *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
			m.mutate(object)
			return rules.Result{}, nil
		}
	}
	if m.validate != nil {
		rule.Validate = func(_ context.Context, request *rules.Request) (rules.Result, error) {
			return rules.Result{Findings: m.validate(request)}, nil
		}
	}
	return rule, nil
}

func (m probeModule) run(t testing.TB, args ...string) cliRun {
	return cliOptions{modules: []rules.Module{m}}.run(t, args...)
}

var addsOwner = probeModule{mutate: func(object *unstructured.Unstructured) {
	_ = unstructured.SetNestedField(object.Object, "shop", "metadata", "labels", "owner")
}}

const widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {
    spec: {type: object, properties: {size: {type: integer, default: 3}}},
    status: {type: object, properties: {ready: {type: boolean}}}}}}}]}}`

func findingOf(field, message string) func(*rules.Request) []rules.Finding {
	return func(*rules.Request) []rules.Finding {
		return []rules.Finding{{Code: "Probe", Field: field, Message: message}}
	}
}

const (
	quotaRule = "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: quota}, spec: {module: cluster-quota}}"
	hostsRule = `{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: hosts}, spec: {module: unique,
  match: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}]},
  settings: {kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}, path: "spec.rules[*].host"}}}`
)

func podQuota(namespace string, pods int) string {
	return fmt.Sprintf(`{apiVersion: gavel.dev/v1, kind: ClusterResourceQuota, metadata: {name: team}, spec: {
  selector: {labels: {matchLabels: {kubernetes.io/metadata.name: %s}}}, quota: {hard: {pods: "%d"}}}}`, namespace, pods)
}

func ingressWith(metadata, host string) string {
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {%s}, spec: {rules: [{host: %s}]}}", metadata, host)
}
