package conformance

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
)

// knownMisses are the cases that must differ from the API server, by suite and name, with the tag that allows it.
var knownMisses = map[[2]string]string{
	{"int-versus-double", `type(object.spec.v) == int | {"v": 2.0}`}: "original-number-form",
	{"int-versus-double", `object.spec.v + 1 == 3 | {"v": 2.0}`}:     "original-number-form",
	{"authorizer", "admin"}:               "authorizer",
	{"authorizer", "alice with the role"}: "authorizer",
	{"authorizer", "alice without it"}:    "authorizer",
}

// setup is one way to run a suite. All must give the same answers.
type setup struct {
	name string
	cel  rules.CELOptions
	// stateInPolicies also loads the suite's params and definitions as policy files.
	stateInPolicies bool
}

var setups = []setup{
	{name: "reference", cel: rules.CELOptions{ReferenceOnly: true}},
	{name: "compiled"},
	{name: "compiled with params in the policy files", stateInPolicies: true},
}

// setupsFor spares the suites that run up to the cost limit, which take seconds and have no params. Under the
// race detector they take ten times that, so they run once: near the limit the compiled evaluator hands over anyway.
func setupsFor(suite string) []setup {
	switch {
	case !strings.HasPrefix(suite, "cost-per-expression-"):
		return setups
	case harness.RaceEnabled():
		return setups[1:2]
	default:
		return setups[:2]
	}
}

func TestEdges(t *testing.T) { runSource(t, "testdata/edges", 632) }

func TestKubescape(t *testing.T) { runSource(t, testcluster.External(t, "conformance/kubescape"), 662) }

func TestGatekeeperLibrary(t *testing.T) {
	runSource(t, testcluster.External(t, "conformance/gatekeeper-library"), 109)
}

func runSource(t *testing.T, source string, leastCases int) {
	files, err := filepath.Glob(filepath.Join(source, "*", "cases.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, file := range files {
		suite, cases := filepath.Dir(file), readLines[recordedCase](t, file)
		total += len(cases)
		t.Run(filepath.Base(suite), func(t *testing.T) {
			t.Parallel()
			for _, setup := range setupsFor(filepath.Base(suite)) {
				t.Run(setup.name, func(t *testing.T) { runSuite(t, suite, cases, setup) })
			}
		})
	}
	if total < leastCases {
		t.Errorf("found %d cases in %s, want at least %d", total, source, leastCases)
	}
}

func runSuite(t *testing.T, suite string, cases []recordedCase, setup setup) {
	state := stateFiles(suite)
	policies := []string{filepath.Join(suite, "policy.yaml")}
	if setup.stateInPolicies {
		policies = append(policies, state...)
	}
	source, err := facts.Load(state...)
	if err != nil {
		t.Fatal(err)
	}
	client := newClient(t, server.Options{Policies: policies, CEL: setup.cel}, source)
	for _, c := range cases {
		decision, err := c.run(t, client)
		switch tag, listed := knownMisses[[2]string{filepath.Base(suite), c.Name}]; {
		case !listed && err != nil:
			t.Errorf("%s: %v\nfindings: %v", c.Name, err, decision.GetFindings())
		case listed && err == nil:
			t.Errorf("%s: passes now, so take it off the known misses, here and in the docs", c.Name)
		case listed && !slices.Contains(c.Needs, tag):
			t.Errorf("%s: a known miss must be tagged %q", c.Name, tag)
		case tag == "authorizer" && decision.GetVerdict() != gavelv1.Verdict_VERDICT_UNKNOWN:
			t.Errorf("%s: got %v with no authorizer, want unknown", c.Name, decision.GetVerdict())
		}
	}
}

func stateFiles(suite string) []string {
	state := []string{filepath.Join(suite, "state.yaml")}
	if _, err := os.Stat(filepath.Join(suite, "crds.yaml")); err == nil {
		state = append(state, filepath.Join(suite, "crds.yaml"))
	}
	return state
}

func newClient(t *testing.T, options server.Options, source facts.Source) *gavel.Client {
	t.Helper()
	decider, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	client := gavel.NewClient(decider, source)
	if _, err := client.Describe(t.Context()); err != nil {
		t.Fatal(err)
	}
	return client
}

// run returns the decision, and how it differs from the recorded one.
func (c *recordedCase) run(t *testing.T, client *gavel.Client) (*gavelv1.Decision, error) {
	t.Helper()
	parsed, err := review.Parse(fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":%s}`, c.Request))
	if err != nil {
		t.Fatalf("%s: %v", c.Name, err)
	}
	// The client's default deadline is too short for the costliest cases on a busy machine.
	ctx, cancel := context.WithTimeout(t.Context(), 5*timeout)
	defer cancel()
	result, err := client.Decide(ctx, &gavelv1.DecideRequest{Admission: parsed.Admission})
	if err != nil {
		t.Fatalf("%s: %v", c.Name, err)
	}
	return result.Decision, c.compare([]byte(parsed.Admission.GetObject().GetJson()), result.Decision)
}

func TestDocsListEveryKnownMiss(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/admission-policies.md")
	if err != nil {
		t.Fatal(err)
	}
	for miss := range knownMisses {
		if row := fmt.Sprintf("| `%s` | `%s` |", miss[0], strings.ReplaceAll(miss[1], "|", `\|`)); !strings.Contains(string(docs), row) {
			t.Errorf("the docs lack the row %s", row)
		}
	}
}
