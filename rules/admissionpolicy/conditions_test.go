package admissionpolicy_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server/servertest"
)

func conditionsOf(t *testing.T, expressions ...string) rules.Conditions {
	t.Helper()
	var sources []registrationv1.MatchCondition
	for i, expression := range expressions {
		sources = append(sources, registrationv1.MatchCondition{Name: fmt.Sprint("c", i), Expression: expression})
	}
	conditions, errs := admissionpolicy.CompileConditions(sources, field.NewPath("matchConditions"), rules.Environment{})
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return conditions
}

func TestConditionsDeclareWhatTheyRead(t *testing.T) {
	for expression, want := range map[string]struct {
		user  bool
		reads int
	}{
		"request.operation == 'CREATE'":                     {false, 0},
		"namespaceObject.metadata.name != 'a'":              {false, 1},
		"'a' in request.userInfo.groups":                    {true, 0},
		"[request].all(r, r.userInfo.username == 'a')":      {true, 0},
		"authorizer.requestResource.check('get').allowed()": {true, 1},
	} {
		if got := conditionsOf(t, "true", expression); got.ReadsUser != want.user || len(got.Reads) != want.reads {
			t.Errorf("%s: reads %v, and the user: %v", expression, got.Reads, got.ReadsUser)
		}
	}
}

var errNoFacts = errors.New("no facts")

type unavailableFacts struct{ asked int }

func (f *unavailableFacts) Lookup(rules.Query) (rules.Answer, error) {
	f.asked++
	return rules.Answer{}, errNoFacts
}

func TestNamespaceIsReadOnlyForAConditionThatNeedsIt(t *testing.T) {
	const isNull = "namespaceObject == null"
	for name, c := range map[string]struct {
		namespace, falseCondition string
		expressions               []string
		asked                     int
		err                       error
	}{
		"not mentioned":     {"shop", "", []string{"true"}, 0, nil},
		"after a false one": {"shop", "c0", []string{"false", isNull}, 0, nil},
		"cluster-scoped":    {"", "", []string{isNull}, 0, nil},
		"unavailable":       {"shop", "", []string{isNull}, 1, errNoFacts},
	} {
		facts := &unavailableFacts{}
		got, err := conditionsOf(t, c.expressions...).Match(t.Context(), &rules.Request{Namespace: c.namespace, Facts: facts})
		if got != c.falseCondition || !errors.Is(err, c.err) || facts.asked != c.asked {
			t.Errorf("%s: %q, %v after %d queries", name, got, err, facts.asked)
		}
	}
}

func TestRulesAndExceptionsSeeTheNamespace(t *testing.T) {
	engine := servertest.New(t, `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: baseline}
spec:
  module: pod-security
  settings: {level: baseline}
  matchConditions: [{name: not-sandbox, expression: "namespaceObject.metadata.name != 'sandbox'"}]
---
apiVersion: gavel.dev/v1
kind: Exception
metadata: {name: agents}
spec:
  rules: [baseline]
  matchConditions: [{name: trusted, expression: "'trusted' in namespaceObject.metadata.labels"}]
  owner: platform
  reason: Node agents
`, podsecurity.New())
	broken := []string{"spec hostNamespaces"}
	for namespace, want := range map[string]struct{ denied, excused []string }{"sandbox": {}, "shop": {denied: broken}, "agents": {excused: broken}} {
		result := servertest.Decide(t, engine, servertest.Request{
			Object: "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: " + namespace + "}, spec: {hostPID: true}}",
			State:  "{apiVersion: v1, kind: Namespace, metadata: {name: agents, labels: {trusted: always}}}",
		})
		if !slices.Equal(result.Findings(gavelv1.Action_ACTION_DENY), want.denied) || !slices.Equal(result.Findings(gavelv1.Action_ACTION_UNSPECIFIED), want.excused) {
			t.Errorf("%s: %v", namespace, result.Decision.GetFindings())
		}
	}
}
