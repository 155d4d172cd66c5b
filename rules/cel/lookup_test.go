package cel_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/rules"
)

// answers holds objects by name, and remembers what it was asked.
type answers struct {
	objects map[string]*rules.Object
	asked   []rules.Query
}

func (a *answers) Lookup(query rules.Query) (rules.Answer, error) {
	a.asked = append(a.asked, query)
	if object := a.objects[query.Name]; object != nil {
		return rules.Answer{Objects: []*rules.Object{object}}, nil
	}
	return rules.Answer{}, nil
}

func TestLookupsAskExactlyWhatTheyDeclare(t *testing.T) {
	service := corev1.SchemeGroupVersion.WithKind("Service")
	for settings, want := range map[string]struct {
		query rules.Query
		read  rules.Read
	}{
		"byName: object.metadata.name, fresh: true": {
			rules.Query{Kind: service, Namespace: "shop", Name: "web", Fresh: true}, rules.Read{Kind: service, Fresh: true},
		},
		`byName: "'dns'", namespace: "'system'"`: {
			rules.Query{Kind: service, Namespace: "system", Name: "dns"}, rules.Read{Kind: service, Namespace: "system", Name: "dns"},
		},
		"byLabels: object.metadata.labels": {rules.Query{Kind: service, Namespace: "shop", LabelSelector: "a=1,b=2"}, rules.Read{Kind: service}},
		"byLabels: object.spec.selector":   {rules.Query{Kind: service, Namespace: "shop", LabelSelector: "a=1,c"}, rules.Read{Kind: service}},
		`byLabels: "'a in (x)'"`:           {rules.Query{Kind: service, Namespace: "shop", LabelSelector: "a in (x)"}, rules.Read{Kind: service}},
		`allNamespaces: true, byPath: {path: "spec.ports[*].port", values: "[80, 443, 80]"}`: {
			rules.Query{Kind: service, Having: rules.PathMatch{Path: "spec.ports[*].port", Values: []string{"443", "80"}}},
			rules.Read{Kind: service, Indexes: []string{"spec.ports[*].port"}},
		},
	} {
		rule := compile(t, pods, `{lookups: [{name: unused, kind: {apiVersion: v1, kind: Secret}, byName: "'x'"},
			{name: s, kind: {apiVersion: v1, kind: Service}, `+settings+`}],
			validations: [{expression: "dyn(lookups.s) == null || size(lookups.s) == 0"}, {expression: "dyn(lookups.s) != 1"}]}`)
		facts, request := &answers{}, creating(t, "{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {b: '2', a: '1'}}, "+
			"spec: {selector: {matchLabels: {a: '1'}, matchExpressions: [{key: c, operator: Exists}]}}}")
		request.Facts = facts
		expect(t, rule, request)
		if difference := cmp.Diff([]rules.Query{want.query}, facts.asked) + cmp.Diff(want.read, rule.Reads[1]); difference != "" {
			t.Errorf("%s (-want +got):\n%s", settings, difference)
		}
	}
}

func TestOwnersChain(t *testing.T) {
	rule := compile(t, pods, `{lookups: [
		{name: set, kind: {apiVersion: apps/v1, kind: ReplicaSet}, ownerOf: object, fields: [spec.replicas]},
		{name: deployment, kind: {apiVersion: apps/v1, kind: Deployment}, ownerOf: lookups.set}],
		validations: [{expression: lookups.deployment == null, messageExpression: lookups.deployment.metadata.name}]}`)
	facts := &answers{objects: map[string]*rules.Object{
		"web-1": parse(t, "{metadata: {uid: u1, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}}"),
		"web":   parse(t, "{metadata: {name: web}}"),
	}}
	const owner = "apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: u1, controller: true"
	for reference, want := range map[string][]string{
		owner:                                    {"Forbidden : web"},
		strings.Replace(owner, "u1", "older", 1): nil,
		strings.Replace(owner, "true", "false", 1): nil,
		strings.Replace(owner, "apps", "other", 1): nil,
	} {
		request := creating(t, "{apiVersion: v1, kind: Pod, metadata: {ownerReferences: [{"+reference+"}]}}")
		request.Facts = facts
		expect(t, rule, request, want...)
	}
	if fields := rule.Reads[0].Fields; !slices.Contains(fields, "metadata.ownerReferences") {
		t.Errorf("a cache of %v would lack the next owner", fields)
	}
	if kind := facts.asked[0].Kind; kind != appsv1.SchemeGroupVersion.WithKind("ReplicaSet") {
		t.Errorf("first asked for %v", kind)
	}
}

func TestLookupShowsOnlyItsFields(t *testing.T) {
	rule := compile(t, pods, `{lookups: [{name: c, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'c'", fields: [data.a]}],
		validations: [{expression: "false", messageExpression: "lookups.c.metadata.name + ': ' + lookups.c.data.map(k, string(k)).join(' ')"}]}`)
	request := creating(t, "{apiVersion: v1, kind: Pod}")
	request.Facts = &answers{objects: map[string]*rules.Object{"c": parse(t, "{metadata: {name: c}, data: {a: x, b: x}}")}}
	expect(t, rule, request, "Forbidden : c: a")
}

func TestErrorsDoNotQuoteASecret(t *testing.T) {
	const lookups = `lookups: [{name: s, kind: {apiVersion: v1, kind: Secret}, byName: "'s'"}], `
	request := creating(t, "{apiVersion: v1, kind: Pod, metadata: {name: web}}")
	request.Facts = &answers{objects: map[string]*rules.Object{"s": parse(t, "{data: {token: hunter2}}")}}
	rule := compile(t, pods, "{"+lookups+`validations: [
		{expression: "object.metadata[lookups.s.data.token] == 1"}, {expression: "ip(lookups.s.data.token).isLoopback()"}, {expression: "lookups.s.data.tokn == ''"}],
		mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/x', value: object[lookups.s.data.token]}]"}}]}`)
	result, err := rule.Validate(t.Context(), request)
	if err != nil || len(result.Findings) != 3 || !strings.HasSuffix(result.Findings[2].Message, "no such key: tokn") {
		t.Fatalf("%+v, %v", result, err)
	}
	_, err = rule.Mutate(t.Context(), request, request.Object.Unstructured())
	if said := fmt.Sprint(result, err); err == nil || strings.Contains(said, "hunter2") {
		t.Errorf("said %s", said)
	}
}
