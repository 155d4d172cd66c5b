package factcache

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var (
	mouse        = &gavelv1.Kind{ApiVersion: "example.com/v1", Kind: "Mouse"}
	routeV2      = &gavelv1.Kind{ApiVersion: "example.com/v2", Kind: "Route"}
	retiredRoute = &gavelv1.Kind{ApiVersion: "example.com/v1beta1", Kind: "Route"}
	unknownKind  = &gavelv1.Kind{ApiVersion: "example.com/v1", Kind: "Unicorn"}
	unknownGroup = &gavelv1.Kind{ApiVersion: "nowhere.example.com/v1", Kind: "Route"}
	daemonSet    = &gavelv1.Kind{ApiVersion: "apps/v1", Kind: "DaemonSet"}
	oldDaemonSet = &gavelv1.Kind{ApiVersion: "apps/v1beta2", Kind: "DaemonSet"}
)

var contract = []struct {
	name  string
	query *gavelv1.Query
	want  string
	// holds is a part of the objects' JSON, or of the reason why there are none.
	holds string
}{
	{"all, by namespace and then name", all(route, ""), "bank/web default/unplaced shop/api shop/web", ""},
	{"all of a namespace", all(route, "shop"), "shop/api shop/web", ""},
	{"all of a namespace that does not exist", all(route, "absent"), "none", ""},
	{"a built-in kind has its type", all(configMap, "shop"), "shop/limits", `"kind":"ConfigMap"`},
	{"a built-in kind has its version", all(configMap, "shop"), "shop/limits", `"apiVersion":"v1"`},
	{"a built-in kind with no objects", all(daemonSet, ""), "none", ""},
	{"a name, with exact integers", byName(route, "shop", "web"), "shop/web", "9007199254740993"},
	{"a name in every namespace", byName(route, "", "web"), "bank/web shop/web", ""},
	{"a name that nothing has", byName(route, "shop", "absent"), "none", ""},
	{"an empty name", byName(route, "shop", ""), "none", ""},
	{"a name with a slash", byName(route, "shop", "web/status"), "none", ""},
	{"a namespace with a slash", byName(route, "shop/routes", "web"), "none", ""},
	{"a fresh read", fresh(route, "shop", "web"), "shop/web", ""},
	{"a fresh read of nothing", fresh(route, "absent", "web"), "none", ""},
	{"a cluster-scoped kind ignores the namespace", byName(budget, "shop", "team-a"), "team-a", ""},
	{"a Namespace has its name label", byName(namespace, "", "shop"), "shop", `"kubernetes.io/metadata.name":"shop"`},
	{"Namespaces by label", labelled(namespace, "", "team"), "bank shop", ""},
	{"another served version", byName(routeV2, "shop", "web"), "shop/web", `"apiVersion":"example.com/v2"`},
	{"a label", labelled(route, "", "tier=front"), "bank/web shop/web", ""},
	{"a label in a namespace", labelled(route, "bank", "tier=front"), "bank/web", ""},
	{"a set of labels and an absent one", labelled(route, "", "tier in (front,back),!public"), "bank/web shop/api", ""},
	{"a negated label", labelled(route, "", "tier!=front"), "default/unplaced shop/api", ""},
	{"an empty selector", labelled(route, "shop", ""), "shop/api shop/web", ""},
	{"a malformed selector", labelled(route, "", "tier in"), "UNSPECIFIED", "tier in"},
	{"having any value, once each", having(route, "", "spec.rules[*].host", "a.example.com", "b.example.com"), "bank/web shop/web", ""},
	{"having a value in a namespace", having(route, "bank", "spec.rules[*].host", "a.example.com"), "bank/web", ""},
	{"having no values", having(route, "", "spec.rules[*].host"), "none", ""},
	{"having a number", having(route, "", "spec.port", "8080"), "shop/api", ""},
	{"having a boolean", having(route, "", "spec.tls", "true"), "shop/api", ""},
	{"having a malformed path", having(route, "", "spec[", "x"), "UNSPECIFIED", "unclosed"},
	{"selecting by labels or annotations", selecting("shop"), "everyone of-ann team-a", ""},
	{"selecting by the name label", selecting("bank"), "by-name everyone", ""},
	{"selecting a namespace that does not exist", selecting("absent"), "by-name everyone", ""},
	{"selecting no namespace", selecting(""), "none", ""},
	{"an unknown kind", all(unknownKind, ""), "KIND_NOT_SERVED", "Unicorn"},
	{"an unknown group", fresh(unknownGroup, "shop", "web"), "KIND_NOT_SERVED", "nowhere.example.com"},
	{"a version that is switched off", all(retiredRoute, ""), "KIND_NOT_SERVED", "v1beta1"},
	{"a built-in version that is gone", all(oldDaemonSet, ""), "KIND_NOT_SERVED", "v1beta2"},
	{"a schema", schemaOf(mouse), "mice.example.com", "openAPIV3Schema"},
	{"the schema of a built-in kind", schemaOf(configMap), "none", ""},
	{"the schema of an unknown kind", schemaOf(unknownKind), "none", ""},
	{"as many objects as the limit", labelled(mouse, "bank", "!extra"), mice(factquery.MaxObjects), ""},
	{"one object too many", all(mouse, "bank"), "TOO_LARGE", "Mouse"},
	{"too many bytes", all(mouse, "shop"), "TOO_LARGE", "2 MiB"},
	{"a large query", large(all(mouse, "shop")), "shop/fat-0 shop/fat-1 shop/fat-2", ""},
	{"one of the large objects", byName(mouse, "shop", "fat-0"), "shop/fat-0", ""},
	{"an object nested too deeply", byName(mouse, "default", "deep"), "UNSPECIFIED", "levels deep"},
	{"a filter that the deep object might pass", having(mouse, "default", "spec.a", "x"), "UNSPECIFIED", "default/deep"},
}

func large(query *gavelv1.Query) *gavelv1.Query {
	query.GetObjects().Large = true
	return query
}

func TestEverySourceKeepsTheContract(t *testing.T) {
	files, err := facts.Load(statePath, crdsPath)
	if err != nil {
		t.Fatal(err)
	}
	if !testing.Short() {
		server(t) // It must not first start on another goroutine.
	}
	addMice(t, files)
	reads := []*gavelv1.Read{{Subject: gavelv1.Read_SUBJECT_SCHEMA}}
	for _, test := range contract {
		if kind := test.query.GetObjects().GetKind(); kind != nil {
			reads = append(reads, &gavelv1.Read{Kind: kind})
		}
	}
	sources := map[string]facts.Cache{"files": files}
	if !testing.Short() {
		sources["cached"], sources["live"] = ready(t, server(t).Config, reads...), ready(t, server(t).Config)
	}
	for name, source := range sources {
		for _, test := range contract {
			if name == "files" && strings.Contains(test.name, "deep") {
				continue // Such a file does not load.
			}
			t.Run(name+"/"+test.name, func(t *testing.T) {
				fact := expect(t, source, test.query, test.want)
				if fact.GetQuery() != test.query {
					t.Error("the fact does not carry its query")
				}
				if got := text(fact); !strings.Contains(got, test.holds) || strings.Contains(got, "managedFields") {
					t.Errorf("got %.500s, want %s and no managedFields", got, test.holds)
				}
				kind := test.query.GetObjects().GetKind()
				if found := fact.GetFound(); found != nil && found.GetClusterScoped() != (kind == nil || kind == budget || kind == namespace) {
					t.Errorf("cluster-scoped is %v", found.GetClusterScoped())
				}
				if peeked := source.Peek(test.query); peeked != nil && text(peeked) != text(fact) {
					t.Errorf("Peek gave %s", summary(peeked))
				}
			})
		}
	}
}

func mice(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("bank/m%04d", i)
	}
	return strings.Join(names, " ")
}

// addMice gives the cluster and the files objects that reach the limits.
func addMice(t *testing.T, files *facts.Files) {
	t.Helper()
	var creates errgroup.Group
	creates.SetLimit(16)
	add := func(in, name, labels, spec string) error {
		object := fmt.Appendf(nil, `{"apiVersion":"example.com/v1","kind":"Mouse","metadata":{"namespace":%q,"name":%q,"labels":%s},"spec":%s}`,
			in, name, labels, spec)
		if !testing.Short() {
			creates.Go(func() error { return create(t, "/apis/example.com/v1/namespaces/"+in+"/mice", object) })
		}
		return files.Add(object)
	}
	errs := []error{add("bank", "extra", `{"extra":"true"}`, "{}")}
	for i := range factquery.MaxObjects {
		errs = append(errs, add("bank", fmt.Sprintf("m%04d", i), "{}", "{}"))
	}
	for i := range 3 {
		errs = append(errs, add("shop", fmt.Sprint("fat-", i), "{}", `"`+strings.Repeat("x", factquery.MaxBytes/3)+`"`))
	}
	if add("default", "deep", "{}", strings.Repeat("[", 600)+strings.Repeat("]", 600)) == nil {
		t.Error("the files took an object that is nested too deeply")
	}
	if err := errors.Join(append(errs, creates.Wait())...); err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path string, object []byte) error {
	request := server(t).Client.CoreV1().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json")
	return request.Body(object).Do(t.Context()).Error()
}
