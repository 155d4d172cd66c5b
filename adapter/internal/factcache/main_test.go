package factcache

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	patience  = time.Minute
	crdsPath  = "testdata/crds.yaml"
	statePath = "testdata/state.yaml"
)

var (
	shared    = testcluster.Shared{Options: testcluster.Options{CRDPaths: []string{crdsPath}}}
	loadState sync.Once
)

func TestMain(m *testing.M) { shared.Main(m) }

// server holds the objects of crdsPath and statePath. Tests that write use a namespace or a kind of their own.
func server(t *testing.T) *testcluster.Cluster {
	t.Helper()
	cluster := shared.Get(t)
	loadState.Do(func() {
		if _, err := cluster.Kubectl("", "create", "--validate=false", "--filename", statePath); err != nil {
			t.Fatal(err)
		}
	})
	return cluster
}

var (
	configMap = &gavelv1.Kind{ApiVersion: "v1", Kind: "ConfigMap"}
	secret    = &gavelv1.Kind{ApiVersion: "v1", Kind: "Secret"}
	namespace = &gavelv1.Kind{ApiVersion: "v1", Kind: "Namespace"}
	route     = &gavelv1.Kind{ApiVersion: "example.com/v1", Kind: "Route"}
	budget    = &gavelv1.Kind{ApiVersion: "example.com/v1", Kind: "Budget"}
)

func ask(query *gavelv1.ObjectQuery) *gavelv1.Query {
	return &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: query}}
}

func all(kind *gavelv1.Kind, in string) *gavelv1.Query {
	return ask(&gavelv1.ObjectQuery{Kind: kind, Namespace: in})
}

func byName(kind *gavelv1.Kind, in, name string) *gavelv1.Query {
	return ask(&gavelv1.ObjectQuery{Kind: kind, Namespace: in, Filter: &gavelv1.ObjectQuery_Name{Name: name}})
}

func fresh(kind *gavelv1.Kind, in, name string) *gavelv1.Query {
	query := byName(kind, in, name)
	query.GetObjects().Fresh = true
	return query
}

func labelled(kind *gavelv1.Kind, in, selector string) *gavelv1.Query {
	return ask(&gavelv1.ObjectQuery{Kind: kind, Namespace: in, Filter: &gavelv1.ObjectQuery_LabelSelector{LabelSelector: selector}})
}

func having(kind *gavelv1.Kind, in, path string, values ...string) *gavelv1.Query {
	match := &gavelv1.PathMatch{Path: path, Values: values}
	return ask(&gavelv1.ObjectQuery{Kind: kind, Namespace: in, Filter: &gavelv1.ObjectQuery_Having{Having: match}})
}

func selecting(name string) *gavelv1.Query {
	selection := &gavelv1.NamespaceSelection{Namespace: name, LabelsPath: "spec.labels", AnnotationsPath: "spec.annotations"}
	return ask(&gavelv1.ObjectQuery{Kind: budget, Filter: &gavelv1.ObjectQuery_Selecting{Selecting: selection}})
}

func schemaOf(kind *gavelv1.Kind) *gavelv1.Query {
	return &gavelv1.Query{Subject: &gavelv1.Query_Schema{Schema: kind}}
}

// summary spells a fact as "shop/a shop/b", "none", or the reason why it is unavailable.
func summary(fact *gavelv1.Fact) string {
	switch {
	case fact == nil:
		return "no fact"
	case fact.GetUnavailable() != nil:
		return strings.TrimPrefix(fact.GetUnavailable().GetReason().String(), "REASON_")
	case len(fact.GetFound().GetItems()) == 0:
		return "none"
	}
	var names []string
	for _, object := range fact.GetFound().GetItems() {
		item, err := factquery.NewItem(object.GetJson())
		if err != nil {
			return err.Error()
		}
		names = append(names, strings.TrimPrefix(item.Namespace+"/"+item.Name, "/"))
	}
	return strings.Join(names, " ")
}

// text is the JSON of a fact's objects, or why it has none.
func text(fact *gavelv1.Fact) string {
	var objects []string
	for _, object := range fact.GetFound().GetItems() {
		objects = append(objects, object.GetJson())
	}
	return strings.Join(objects, "\n") + fact.GetUnavailable().GetDetail()
}

func expect(t *testing.T, source facts.Source, query *gavelv1.Query, want string) *gavelv1.Fact {
	t.Helper()
	fact := source.Lookup(t.Context(), query)
	if got := summary(fact); got != want {
		t.Fatalf("%v: got %s, want %s\n%.500s", query, got, want, text(fact))
	}
	return fact
}

// awaitPeek waits until the cached answer holds the text.
func awaitPeek(t *testing.T, source *Source, query *gavelv1.Query, want string) {
	t.Helper()
	testcluster.Eventually(t, patience, func() error {
		if fact := source.Peek(query); !strings.Contains(summary(fact)+"\n"+text(fact), want) {
			return fmt.Errorf("%v: got %s %s, want %s", query, summary(fact), text(fact), want)
		}
		return nil
	})
}

func awaitState(t *testing.T, source *Source, want informers.State) {
	t.Helper()
	testcluster.Eventually(t, patience, func() error {
		if health := source.Health(); health[0].State != want {
			return fmt.Errorf("got %+v, want %s", health, want)
		}
		return nil
	})
}

func start(t *testing.T, config *rest.Config, options Options, reads ...*gavelv1.Read) *Source {
	t.Helper()
	source, err := New(config, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(source.Stop)
	source.SetReads(reads)
	return source
}

func ready(t *testing.T, config *rest.Config, reads ...*gavelv1.Read) *Source {
	t.Helper()
	source := start(t, config, Options{}, reads...)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := source.AwaitReady(ctx); err != nil {
		t.Fatal(err)
	}
	return source
}

func kubectl(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if _, err := server(t).Kubectl(stdin, args...); err != nil {
		t.Fatal(err)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// intercepted is a client of the real server whose requests pass through a function.
func intercepted(t *testing.T, intercept func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	config := rest.CopyConfig(server(t).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) { return intercept(request, next) })
	})
	return config
}
