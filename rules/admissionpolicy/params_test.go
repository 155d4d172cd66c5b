package admissionpolicy_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/rules"
)

const (
	// showsMax fails with its param's value.
	showsMax  = `validations: [{expression: "false", messageExpression: "string(params.spec.max)"}]`
	shopLimit = "{apiVersion: example.com/v1, kind: Limit, metadata: {name: l, namespace: shop, labels: {a: b}}, spec: {max: 1}}"
)

func TestReadsAreTheNarrowest(t *testing.T) {
	holds := validations("true")
	for name, c := range map[string]struct {
		policy, binding string
		files           []string
		reads           []rules.Read
		prefetch        []rules.Query
	}{
		"nothing mentioned":        {policy: onConfigMaps + validations("object.data.namespaceObject == 'authorizer'")},
		"namespace in a condition": {policy: onConfigMaps + holds + `, matchConditions: [{name: a, expression: "namespaceObject == null"}]`},
		"namespace in a variable": {
			policy: onConfigMaps + holds + ", variables: [{name: a, expression: namespaceObject.metadata.name}]",
			reads:  []rules.Read{rules.NamespaceRead()}, prefetch: []rules.Query{rules.NamespaceQuery(rules.RequestNamespace)},
		},
		"authorizer": {policy: onConfigMaps + validations("authorizer.requestResource.check('get').allowed()"), reads: []rules.Read{{Access: true}}},
		"one named object": {
			policy: onConfigMaps + takesConfigMap + holds, binding: paramRef("name: a, namespace: b"),
			reads: []rules.Read{{Kind: configMapKind, Namespace: "b", Name: "a"}}, prefetch: []rules.Query{{Kind: configMapKind, Namespace: "b", Name: "a"}},
		},
		"a selector in the request's namespace": {
			policy: onConfigMaps + takesConfigMap + holds, binding: paramRef("selector: {matchLabels: {a: b}}"),
			reads:    []rules.Read{{Kind: configMapKind, LabelSelector: "a=b"}},
			prefetch: []rules.Query{{Kind: configMapKind, Namespace: rules.RequestNamespace, LabelSelector: "a=b"}},
		},
		"params in the files":            {policy: onConfigMaps + takesLimit + holds, binding: paramRef("name: l, namespace: shop"), files: []string{shopLimit}},
		"a known kind and no paramRef":   {policy: onConfigMaps + takesConfigMap + holds},
		"merging into a built-in kind":   {policy: matching(`"", apps`, "pods, deployments") + applies("Object{}")},
		"merging into a kind in a file":  {policy: matching("example.com", "limits") + applies("Object{}"), files: []string{limitCRD}},
		"merging into the cluster's CRD": {policy: matching("example.com", "limits") + applies("Object{}"), reads: []rules.Read{{Schema: true}}},
		"merging into any group":         {policy: matching(`"*"`, "deployments") + applies("Object{}"), reads: []rules.Read{{Schema: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			rule := compile(t, bound(c.policy, c.binding), c.files...)[0].Rule
			if diff := cmp.Diff(c.reads, rule.Reads) + cmp.Diff(c.prefetch, rule.Prefetch); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParamsComeFromTheFilesOrElseTheCluster(t *testing.T) {
	inCluster := factsFunc(func(rules.Query) (rules.Answer, error) {
		return rules.Answer{Objects: parse(t, "{spec: {max: 2}}")}, nil
	})
	notServed := factsFunc(func(rules.Query) (rules.Answer, error) { return rules.Answer{}, rules.ErrKindNotServed })
	const unplaced = "{apiVersion: example.com/v1, kind: Limit, metadata: {name: l}, spec: {}}"
	for name, c := range map[string]struct {
		ref, namespace string
		files          []string
		cluster        factsFunc
		want           string
	}{
		"by name":                             {"name: l", "shop", []string{shopLimit}, nil, "1"},
		"by selector":                         {"selector: {matchLabels: {a: b}}", "shop", []string{shopLimit}, nil, "1"},
		"another namespace":                   {"name: l", "bank", []string{shopLimit}, inCluster, "2"},
		"another name":                        {"name: m, namespace: shop", "shop", []string{shopLimit}, inCluster, "2"},
		"defaulted as when applied":           {"name: l, namespace: default", "shop", []string{limitCRD, unplaced}, nil, "3"},
		"an object makes its kind known":      {"name: m", "shop", []string{shopLimit}, notServed, "no params found"},
		"a definition makes its kind known":   {"name: m", "shop", []string{limitCRD}, notServed, "no params found"},
		"an unknown kind":                     {"name: m", "shop", nil, notServed, "failed to find resource referenced by paramKind"},
		"no namespace for a known kind":       {"name: l", "", []string{limitCRD}, nil, "cannot use namespaced paramRef"},
		"no namespace for the cluster's kind": {"name: l", "", nil, inCluster, "cannot use namespaced paramRef"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.cluster == nil {
				c.cluster = noFacts(t)
			}
			rule := compile(t, bound(onConfigMaps+takesLimit+showsMax, paramRef(c.ref)), c.files...)[0].Rule
			got := messages(rule.Validate(t.Context(), createConfigMap(t, c.namespace, "", c.cluster)))
			if got != c.want && (len(c.want) == 1 || !strings.Contains(got, c.want)) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestChangedParamsDecide(t *testing.T) {
	rule := compile(t, bound(onConfigMaps+takesLimit+showsMax, paramRef("name: l")))[0].Rule
	for _, want := range []string{"1", "2", "1"} {
		request := createConfigMap(t, "shop", "", func(rules.Query) (rules.Answer, error) {
			return rules.Answer{Objects: parse(t, "{metadata: {name: l, resourceVersion: '1'}, spec: {max: "+want+"}}")}, nil
		})
		if got := messages(rule.Validate(t.Context(), request)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestGuardStandsOnlyWhereItCanMatter(t *testing.T) {
	const narrow = "matchResources: {objectSelector: {matchLabels: {a: b}}}"
	for name, c := range map[string]struct {
		policy, binding string
		guarded         bool
	}{
		"a custom kind and a narrow binding": {takesLimit, narrow, true},
		"a binding that sees every request":  {takesLimit, "", false},
		"a built-in kind":                    {takesConfigMap, narrow, false},
		"failures are ignored":               {takesLimit + "failurePolicy: Ignore, ", narrow, false},
	} {
		bindings := compile(t, bound(onConfigMaps+c.policy+showsMax, paramRef("name: l")+c.binding))
		if guarded := bindings[0].Name == ""; guarded != c.guarded {
			t.Errorf("%s: got guarded=%v", name, guarded)
		}
	}
}
