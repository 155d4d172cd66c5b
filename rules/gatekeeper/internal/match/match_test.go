package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/rules"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func object(t *testing.T, text string) *rules.Object {
	t.Helper()
	if text == "" {
		return nil
	}
	converted, err := yaml.YAMLToJSON([]byte(text))
	parsed, parseErr := rules.ParseObject(string(converted))
	if err := errors.Join(err, parseErr); err != nil {
		t.Fatal(err)
	}
	return parsed
}

// onlyNamespace is a cluster with one Namespace.
type onlyNamespace struct{ *rules.Object }

func (n onlyNamespace) Lookup(query rules.Query) (answer rules.Answer, _ error) {
	if query.Name == n.Name() {
		answer.Objects = append(answer.Objects, n.Object)
	}
	return answer, nil
}

const (
	pod       = "{apiVersion: v1, kind: Pod, metadata: {name: web-1, namespace: team-shop, labels: {app: web}}}"
	unnamed   = "{apiVersion: v1, kind: Pod, metadata: {generateName: web-, namespace: team-shop}}"
	namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team-shop, labels: {tier: gold}}}"
	role      = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:web'}}"
)

func TestMismatch(t *testing.T) {
	for _, c := range []struct{ name, spec, object, old, want string }{
		{"nothing matches everything", "{}", role, "", ""},
		{"a kind in any group", "kinds: [{kinds: [Pod]}]", pod, "", ""},
		{"any kind of a group", "kinds: [{apiGroups: [''], kinds: ['*']}]", role, "", "kinds"},
		{"group and kind fit in one entry", "kinds: [{apiGroups: [apps], kinds: [Pod]}, {apiGroups: [''], kinds: [Service]}]", pod, "", "kinds"},
		{"a Namespace is cluster-scoped", "scope: Namespaced", namespace, "", "scope"},
		{"a Pod is not", "scope: Cluster", pod, "", "scope"},
		{"another scope is any", "scope: Other", pod, "", ""},
		{"a prefix", "namespaces: [lab, team-*]", pod, "", ""},
		{"a suffix", "namespaces: ['*-lab']", pod, "", "namespaces"},
		{"a part", "excludedNamespaces: ['*m-s*']", pod, "", "excludedNamespaces"},
		{"a whole name", "namespaces: [team]", pod, "", "namespaces"},
		{"a Namespace goes by its name", "excludedNamespaces: [team-shop]", namespace, "", "excludedNamespaces"},
		{"and by its labels", "namespaceSelector: {matchLabels: {tier: gold}}", strings.Replace(namespace, "gold", "tin", 1), "", "namespaceSelector"},
		{"others outside namespaces pass", "{namespaces: [a], excludedNamespaces: ['*'], namespaceSelector: {matchLabels: {a: b}}}", role, "", ""},
		{"the Namespace is selected", "namespaceSelector: {matchLabels: {tier: gold}}", pod, "", ""},
		{"the Namespace is not", "namespaceSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}", pod, "", "namespaceSelector"},
		{"labels", "labelSelector: {matchLabels: {app: web}}", unnamed, "", "labelSelector"},
		{"the old object's labels", "labelSelector: {matchLabels: {app: web}}", unnamed, pod, ""},
		{"a deleted object", "name: web-1", "", pod, ""},
		{"one object must fit all", "{name: '*b-1', labelSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}", unnamed, pod, "name"},
		{"a name with a colon", "name: 'system:*'", role, "", ""},
		{"a prefix of generateName", "name: we*", unnamed, "", ""},
		{"no suffix of generateName", "name: '*b-'", unnamed, "", "name"},
		{"no whole generateName", "name: web-", unnamed, "", "name"},
		{"the source", "source: Generated", pod, "", "source"},
	} {
		t.Run(c.name, func(t *testing.T) {
			matcher, errs := Compile(decode[Spec](t, c.spec), nil)
			if len(errs) > 0 {
				t.Fatal(errs)
			}
			why, err := matcher.Mismatch(&rules.Request{Object: object(t, c.object), OldObject: object(t, c.old), Facts: onlyNamespace{object(t, namespace)}}, Original)
			if got, _, _ := strings.Cut(strings.TrimPrefix(why, "match."), " "); got != c.want || err != nil {
				t.Errorf("got %q and %v, want a mismatch of %q", why, err, c.want)
			}
		})
	}
}

func TestAnUnknownNamespaceIsAnError(t *testing.T) {
	matcher, _ := Compile(decode[Spec](t, "namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}"), nil)
	if why, err := matcher.Mismatch(&rules.Request{Object: object(t, pod), Facts: onlyNamespace{}}, Original); err == nil {
		t.Errorf("got %q and no error", why)
	}
}

func TestMistakesHaveTheirPaths(t *testing.T) {
	_, errs := Compile(decode[Spec](t, `{namespaces: [a, 'b*c'], excludedNamespaces: [Shop], name: '***', source: Mine,
  namespaceSelector: {matchExpressions: [{key: a, operator: In}]}, labelSelector: {matchExpressions: [{key: a, operator: Is}]}}`), field.NewPath("m"))
	errs = append(errs, decode[Exclusions](t, "[{excludedNamespaces: ['a b'], processes: ['*', webhooks]}]").Check(field.NewPath("c"))...)
	var got []string
	for _, err := range errs {
		got = append(got, err.Field)
	}
	if want := []string{
		"m.namespaces[1]", "m.excludedNamespaces[0]", "m.namespaceSelector.matchExpressions[0].values", "m.labelSelector.matchExpressions[0].operator",
		"m.name", "m.source", "c[0].excludedNamespaces[0]", "c[0].processes[1]",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExclusionsGoByProcess(t *testing.T) {
	exclusions := decode[Exclusions](t, "[{excludedNamespaces: [team-*], processes: [audit]}, {excludedNamespaces: ['*'], processes: [sync]}, {excludedNamespaces: [lab], processes: ['*']}]")
	for _, c := range []struct {
		process Process
		object  string
		want    bool
	}{
		{Audit, pod, true}, {Audit, namespace, true}, {Audit, role, false}, {Webhook, pod, false}, {Sync, role, true},
		{MutationWebhook, strings.Replace(pod, "team-shop", "lab", 1), true},
	} {
		if got := exclusions.Mismatch(c.process, &rules.Request{OldObject: object(t, c.object)}) != ""; got != c.want {
			t.Errorf("%s excludes %s: %t", c.process, c.object, got)
		}
	}
}

func TestCatalog(t *testing.T) {
	catalog := NewCatalog(rules.Environment{Objects: []*rules.Object{object(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  spec: {group: example.com, scope: Cluster, names: {kind: Mouse, plural: mice}, versions: [{name: v1}]}}`)}})
	for _, c := range []struct {
		name, kinds string
		operation   registrationv1.OperationType
		want        string
	}{
		{"a built-in kind", "[{apiGroups: [apps], kinds: [Deployment]}]", "CREATE", `["apps"] deployments`},
		{"a defined kind", "[{apiGroups: [example.com], kinds: [Mouse]}]", "CREATE", `["example.com"] mice`},
		{"an unknown kind", "[{apiGroups: [example.com], kinds: [Mouse, Goose]}]", "CREATE", `["example.com"] *`},
		{"a kind of a newer release", "[{apiGroups: [apps], kinds: [Newer]}]", "CREATE", `["apps"] *`},
		{"a custom kind beside a built-in one", "[{apiGroups: [apps, argoproj.io], kinds: [Deployment, Rollout]}]", "CREATE", `["argoproj.io"] *, ["apps"] deployments`},
		{"any group may have the kind", "[{kinds: [Service]}]", "UPDATE", `["*"] *, [""] services/status`},
		{"a kind that has moved", "[{apiGroups: [networking.k8s.io], kinds: [Ingress]}, {apiGroups: [extensions], kinds: [Ingress]}]", "CREATE", `["extensions" "networking.k8s.io"] ingresses`},
		{"subresources that hold the kind", "[{apiGroups: [''], kinds: [Pod]}]", "UPDATE", `[""] pods, [""] pods/ephemeralcontainers, [""] pods/resize`},
		{"a kind that only subresources hold", "[{apiGroups: [policy], kinds: [Eviction]}]", "CREATE", `[""] pods/eviction`},
		{"a connection", "[{apiGroups: [''], kinds: [PodExecOptions, Pod]}]", "CONNECT", `[""] pods/exec`},
		{"no request", "[{apiGroups: [''], kinds: [Pod]}]", "CONNECT", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			resources, isSent := catalog.Validating(decode[[]Kinds](t, c.kinds), c.operation)
			var got []string
			for _, rule := range resources.ResourceRules {
				got = append(got, fmt.Sprintf("%q %s", rule.APIGroups, strings.Join(rule.Resources, "+")))
			}
			if strings.Join(got, ", ") != c.want || isSent != (c.want != "") {
				t.Errorf("got %s (%t), want %s", strings.Join(got, ", "), isSent, c.want)
			}
		})
	}
}
