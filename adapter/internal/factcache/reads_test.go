package factcache

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestParamsThatChangeWhileUnboundAreReadAnew(t *testing.T) {
	kubectl(t, "", "create", "configmap", "rebound", "--from-literal=max=1")
	read, query := &gavelv1.Read{Kind: configMap, Namespace: "default", Name: "rebound"}, byName(configMap, "default", "rebound")
	source := ready(t, server(t).Config, read)
	awaitPeek(t, source, query, `"max":"1"`)

	source.SetReads(nil)
	if health := source.Health(); len(health) != 0 {
		t.Fatalf("caches remain: %+v", health)
	}
	kubectl(t, "", "patch", "configmap", "rebound", "--patch", `{"data":{"max":"2"}}`)
	source.SetReads([]*gavelv1.Read{read})
	if got := text(expect(t, source, query, "default/rebound")); !strings.Contains(got, `"max":"2"`) {
		t.Errorf("got %s, want the new value", got)
	}
}

func TestCachesFollowChanges(t *testing.T) {
	query := labelled(configMap, "default", "followed=true")
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: configMap, Namespace: "default", LabelSelector: "followed=true"})
	kubectl(t, "", "create", "configmap", "followed")
	for _, step := range []struct{ command, want string }{
		{"label configmap followed followed=true", "default/followed"},
		{"annotate configmap followed note=changed", `"note":"changed"`},
		{"label configmap followed followed-", "none"},
		{"label configmap followed followed=true", "default/followed"},
		{"delete configmap followed", "none"},
	} {
		kubectl(t, "", strings.Fields(step.command)...)
		awaitPeek(t, source, query, step.want)
	}
}

func TestAReloadKeepsTheCachesThatAreStillWanted(t *testing.T) {
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: route, Fields: []string{"spec"}})
	query := byName(route, "shop", "web")
	before := source.cacheFor(query.GetObjects())
	source.SetReads([]*gavelv1.Read{{Kind: budget}, {Kind: route, Fields: []string{"spec.port"}, Indexes: []string{"spec.rules[*].host"}}})
	if source.cacheFor(query.GetObjects()) != before || source.Peek(query) == nil {
		t.Error("the cache was dropped")
	}
}

func TestCachesKeepOnlyDeclaredFieldsAndWidenWithTheReads(t *testing.T) {
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: route, Fields: []string{"spec.rules[*].host"}})
	query := byName(route, "shop", "web")
	if got := text(source.Peek(query)); !strings.Contains(got, `"spec":{"rules":[{"host":"a.example.com"},{"host":"b.example.com"}]}`) {
		t.Errorf("got %s, want only the hosts", got)
	}
	// A filter on a field that the cache has dropped must not find nothing.
	expect(t, source, having(route, "", "spec.port", "8080"), "shop/api")

	source.SetReads([]*gavelv1.Read{{Kind: route, Fields: []string{"spec.port"}}})
	if got := text(expect(t, source, query, "shop/web")); !strings.Contains(got, `"spec":{"port":80}`) {
		t.Errorf("got %s, want the port", got)
	}
}

func TestAQueryThatFitsTwoReadsHasTheFieldsOfBoth(t *testing.T) {
	source := ready(t, server(t).Config,
		&gavelv1.Read{Kind: route, Namespace: "shop", Fields: []string{"spec.port"}},
		&gavelv1.Read{Kind: route, Name: "web", Fields: []string{"spec.big"}},
		&gavelv1.Read{Kind: route, Namespace: "shop", Name: "api"},
	)
	if got := text(source.Peek(byName(route, "shop", "web"))); !strings.Contains(got, `"spec":{"big":9007199254740993,"port":80}`) {
		t.Errorf("got %s, want the two declared fields", got)
	}
	if got := text(source.Peek(byName(route, "shop", "api"))); !strings.Contains(got, "c.example.com") {
		t.Errorf("got %s, want the whole object", got)
	}
}

func TestAQueryAheadOfItsReadGoesLiveAndAsksForTheReads(t *testing.T) {
	var refreshes atomic.Int32
	source := start(t, server(t).Config, Options{Refresh: func() { refreshes.Add(1) }}, &gavelv1.Read{Kind: route, Namespace: "bank"})
	expect(t, source, all(route, "bank"), "bank/web")
	expect(t, source, all(route, "shop"), "shop/api shop/web")
	if got := refreshes.Load(); got != 1 {
		t.Errorf("got %d refreshes, want 1", got)
	}
}

type countedBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (c countedBody) Read(into []byte) (int, error) {
	count, err := c.ReadCloser.Read(into)
	c.total.Add(int64(count))
	return count, err
}

func TestANamedReadNeitherFetchesNorKeepsOtherObjects(t *testing.T) {
	const objects, objectBytes = 2000, 100_000
	kubectl(t, "", "create", "namespace", "crowded")
	forEach := func(from, to int, do func(name string) error) {
		var calls errgroup.Group
		calls.SetLimit(8)
		for i := from; i < to; i++ {
			calls.Go(func() error { return do(fmt.Sprint("c", i)) })
		}
		if err := calls.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	// One at a time: on a busy machine, deleting the collection outlasts the API server's timeout.
	defer forEach(0, objects, func(name string) error {
		return server(t).Client.CoreV1().ConfigMaps("crowded").Delete(t.Context(), name, metav1.DeleteOptions{})
	})
	fill := func(from, to int) {
		forEach(from, to, func(name string) error {
			object := fmt.Appendf(nil, `{"metadata":{"name":%q},"data":{"a":"%s"}}`, name, strings.Repeat("x", objectBytes))
			return create(t, "/api/v1/namespaces/crowded/configmaps", object)
		})
	}
	var transferred atomic.Int64
	config := intercepted(t, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil {
			response.Body = countedBody{response.Body, &transferred}
		}
		return response, err
	})

	fill(0, objects/2)
	source := ready(t, config, &gavelv1.Read{Kind: configMap, Namespace: "crowded", Name: "c7"})
	fill(objects/2, objects)
	// Once this change has come through, so has any event about the others.
	kubectl(t, "", "label", "configmap", "--namespace=crowded", "c7", "last=change")
	awaitPeek(t, source, byName(configMap, "crowded", "c7"), `"last":"change"`)

	if health := source.Health()[0]; health.Objects != 1 || health.Bytes > 2*objectBytes {
		t.Errorf("cached %d objects of %d bytes, want one", health.Objects, health.Bytes)
	}
	if got := transferred.Load(); got < 2*objectBytes || got > 3*objectBytes {
		t.Errorf("transferred %d bytes, want those of two versions of one object", got)
	}
}

func TestAccessReviews(t *testing.T) {
	review := func(group string) *gavelv1.Query {
		spec := fmt.Sprintf(`{"user":"ann","groups":[%q],"resourceAttributes":{"verb":"delete","resource":"pods"}}`, group)
		return &gavelv1.Query{Subject: &gavelv1.Query_Access{Access: gavelv1.JSONObject(spec)}}
	}
	source := ready(t, server(t).Config)
	for group, want := range map[string]string{"system:masters": `"allowed":true`, "visitors": `"allowed":false`} {
		if got := text(source.Lookup(t.Context(), review(group))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", group, got, want)
		}
	}
	expect(t, start(t, server(t).Config, Options{ReadOnly: true}), review("system:masters"), "NOT_SUPPLIED")
}

func TestMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	source := start(t, server(t).Config, Options{Metrics: registry}, &gavelv1.Read{Kind: route})
	expect(t, source, byName(route, "shop", "web"), "shop/web")
	expect(t, source, byName(route, "shop", "absent"), "none")
	expect(t, source, fresh(unknownKind, "", "any"), "KIND_NOT_SERVED")
	err := testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP gavel_cache_objects Objects cached, by kind.
# TYPE gavel_cache_objects gauge
gavel_cache_objects{kind="example.com/v1 Route"} 4
# HELP gavel_fact_live_reads_total Queries that went to the API server, by cause.
# TYPE gavel_fact_live_reads_total counter
gavel_fact_live_reads_total{cause="fresh"} 1
gavel_fact_live_reads_total{cause="miss"} 1
# HELP gavel_fact_lookups_total Queries about the cluster, by result.
# TYPE gavel_fact_lookups_total counter
gavel_fact_lookups_total{result="found"} 2
gavel_fact_lookups_total{result="kind_not_served"} 1
`), "gavel_cache_objects", "gavel_fact_live_reads_total", "gavel_fact_lookups_total")
	if err != nil {
		t.Error(err)
	}
}
