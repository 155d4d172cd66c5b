package server_test

import (
	"context"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

// asking is a module that asks one query, and reports the keys of data that it is shown.
type asking struct {
	name  string
	read  rules.Read
	query rules.Query
}

func (a asking) Name() string { return a.name }

func (a asking) Compile(rules.Settings) (*rules.Rule, error) {
	return &rules.Rule{Reads: []rules.Read{a.read}, Validate: func(_ context.Context, request *rules.Request) (result rules.Result, err error) {
		found, err := request.Find(a.query)
		for _, object := range found {
			for key := range object.Get("data").Members() {
				result.Findings = append(result.Findings, rules.Finding{Code: a.name + " sees " + object.Name() + "." + key})
			}
		}
		return result, err
	}}, nil
}

func ruleOf(module string) string { return strings.Replace(rule(module, ""), "scripted", module, 1) }

var askingRequest = servertest.Request{
	Object: "{apiVersion: v1, kind: Secret, metadata: {name: s}}",
	State:  "{apiVersion: v1, kind: ConfigMap, metadata: {name: held}, data: {a: x, b: x}}",
}

func TestARuleSeesOnlyTheFieldsThatItDeclares(t *testing.T) {
	all := rules.Query{Kind: configMapKind}
	engine := servertest.New(t, ruleOf("narrow")+ruleOf("wide"),
		asking{"narrow", rules.Read{Kind: configMapKind, Fields: []string{"data.a"}}, all},
		asking{"wide", rules.Read{Kind: configMapKind}, all})
	var seen []string
	for _, finding := range servertest.Decide(t, engine, askingRequest).Decision.GetFindings() {
		seen = append(seen, finding.GetCode())
	}
	if got, want := strings.Join(seen, ", "), "narrow sees held.a, wide sees held.a, wide sees held.b"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnInvalidQueryFailsItsRuleAndSaysWhy(t *testing.T) {
	for want, query := range map[string]rules.Query{
		"more than one of":   {Kind: configMapKind, Name: "held", LabelSelector: "a=b"},
		"no kind":            {Name: "held"},
		"values and no path": {Kind: configMapKind, Having: rules.PathMatch{Values: []string{"x"}}},
		"has no namespace":   {Kind: configMapKind, Selecting: rules.NamespaceSelection{LabelsPath: "spec.selector"}},
		"never fresh":        {Kind: configMapKind, Schema: true, Fresh: true},
	} {
		engine := servertest.New(t, ruleOf("asking"), asking{"asking", rules.Read{Kind: configMapKind}, query})
		findings := servertest.Decide(t, engine, askingRequest).Decision.GetFindings()
		if len(findings) != 1 || findings[0].GetCode() != "Error" || !strings.Contains(findings[0].GetMessage(), want) {
			t.Errorf("got %v, want one error with %q", findings, want)
		}
	}
}

func TestNewCanBeTriedAgainWithTheSameRegistry(t *testing.T) {
	registry := prometheus.NewRegistry()
	bad, badLog, good := optionsFor(t, rule("r", "mode: loud")), optionsFor(t, rule("r", "")), optionsFor(t, rule("r", ""))
	badLog.DecisionLog = server.DecisionLogOptions{File: "unused", Sample: 2}
	for i, options := range []server.Options{bad, badLog, good} {
		options.Metrics = registry
		if _, err := server.New(options); (err == nil) != (i == 2) {
			t.Fatalf("try %d: %v", i, err)
		}
	}
	if families, err := registry.Gather(); err != nil || len(families) == 0 {
		t.Errorf("%d metrics are registered: %v", len(families), err)
	}
}
