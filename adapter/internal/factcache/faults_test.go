package factcache

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// laggingWatches is a client whose watches open, and then deliver nothing.
func laggingWatches(t *testing.T) *rest.Config {
	return intercepted(t, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && request.URL.Query().Has("watch") {
			silence, writer := io.Pipe()
			events := response.Body
			context.AfterFunc(request.Context(), func() { writer.CloseWithError(events.Close()) })
			response.Body = silence
		}
		return response, err
	})
}

func TestALiveReadFindsWhatTheWatchHasNotDelivered(t *testing.T) {
	source := ready(t, laggingWatches(t), &gavelv1.Read{Kind: namespace}, &gavelv1.Read{Kind: budget})
	kubectl(t, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"new","annotations":{"owner":"ann"}}}`, "create", "--filename=-")
	for query, want := range map[*gavelv1.Query]string{byName(namespace, "", "new"): "new", selecting("new"): "everyone of-ann"} {
		if peeked := source.Peek(query); peeked != nil {
			t.Errorf("%v: Peek trusted a miss: %s", query, summary(peeked))
		}
		expect(t, source, query, want)
	}
}

func TestFreshReadsPassTheCache(t *testing.T) {
	kubectl(t, "", "create", "configmap", "moving")
	source := ready(t, laggingWatches(t), &gavelv1.Read{Kind: configMap, Name: "moving"})
	kubectl(t, "", "delete", "configmap", "moving")
	expect(t, source, byName(configMap, "default", "moving"), "default/moving")
	expect(t, source, fresh(configMap, "default", "moving"), "none")
}

func TestAMissThatCannotBeConfirmedInTimeIsNotAbsence(t *testing.T) {
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: route})
	source.liveReadLimiter = rate.NewLimiter(rate.Every(time.Hour), 1)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, want := range []string{"none", "NOT_SYNCED"} {
		if got := summary(source.Lookup(ctx, byName(route, "shop", "absent"))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAbsentParamsAreNoLimitOnAdmissions(t *testing.T) {
	source := ready(t, laggingWatches(t), &gavelv1.Read{Kind: configMap, Name: "optional"}, &gavelv1.Read{Kind: configMap, Namespace: "team-7"})
	kubectl(t, "", "create", "configmap", "optional")
	expect(t, source, byName(configMap, "default", "optional"), "default/optional")

	const admissions = 1000
	for i := range admissions {
		expect(t, source, byName(configMap, fmt.Sprint("team-", i%50), "optional"), "none")
	}
	if reads := testutil.ToFloat64(source.metrics.liveReads); reads > admissions/10 {
		t.Errorf("%v live reads", reads)
	}
}

func TestAKindThatCannotBeListedFailsAloneUntilItIsGranted(t *testing.T) {
	grant := func(resource string) {
		kubectl(t, "", "create", "clusterrole", "read-"+resource, "--verb=get,list,watch", "--resource="+resource)
		kubectl(t, "", "create", "clusterrolebinding", "read-"+resource, "--clusterrole=read-"+resource, "--user=limited")
	}
	kubectl(t, "", "create", "secret", "generic", "token", "--namespace=shop", "--from-literal=key=hunter2")
	grant("routes")
	config := rest.CopyConfig(server(t).Config)
	config.Impersonate.UserName = "limited"
	logs, logged := observer.New(zap.DebugLevel)
	source := start(t, config, Options{Logger: zap.New(logs)}, &gavelv1.Read{Kind: route}, &gavelv1.Read{Kind: secret})

	testcluster.Eventually(t, patience, source.Ready)
	awaitPeek(t, source, all(route, "bank"), "bank/web")
	for _, query := range []*gavelv1.Query{all(secret, "shop"), byName(secret, "shop", "absent"), fresh(secret, "shop", "absent")} {
		if got := text(expect(t, source, query, "FORBIDDEN")); !strings.Contains(got, "v1 Secret") {
			t.Errorf("%q does not name the kind", got)
		}
	}

	grant("secrets")
	const encoded = "aHVudGVyMg=="
	awaitPeek(t, source, all(secret, "shop"), encoded)
	if got := fmt.Sprint(logged.All()); !strings.Contains(got, "cache unavailable") || strings.Contains(got, encoded) {
		t.Errorf("want the refusal and no data in the log:\n%s", got)
	}
}

func TestAReadThatMaySucceedLaterInvitesARetry(t *testing.T) {
	for name, c := range map[string]struct {
		code int
		// paths are those that fail.
		paths, want string
	}{
		"an internal error":           {500, "/routes", "NOT_SYNCED"},
		"unavailable":                 {503, "/routes", "NOT_SYNCED"},
		"a timeout":                   {504, "/routes", "NOT_SYNCED"},
		"a token that was not found":  {401, "/routes", "NOT_SYNCED"},
		"the roles are not loaded":    {403, "/routes|/readyz", "NOT_SYNCED"},
		"nor are those for discovery": {403, ".", "NOT_SYNCED"},
		"a role is missing":           {403, "/routes", "FORBIDDEN"},
		"a bad request":               {400, "/routes", "UNSPECIFIED"},
	} {
		t.Run(name, func(t *testing.T) {
			source := ready(t, intercepted(t, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				if regexp.MustCompile(c.paths).MatchString(request.URL.Path) {
					return &http.Response{StatusCode: c.code, Body: http.NoBody}, nil
				}
				return next.RoundTrip(request)
			}), &gavelv1.Read{Kind: route})
			expect(t, source, fresh(route, "shop", "web"), c.want)
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			if got := summary(source.Lookup(ctx, all(route, "shop"))); got != c.want {
				t.Errorf("the cache gave %s", got)
			}
		})
	}
}

func TestARefusalJustBeforeTheAPIServerTurnsReadyIsNotBelieved(t *testing.T) {
	var refused atomic.Bool
	source := ready(t, intercepted(t, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/routes/web") && !refused.Swap(true) {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		}
		return next.RoundTrip(request)
	}))
	expect(t, source, fresh(route, "shop", "web"), "shop/web")
}

func TestFailedDiscoveryIsNotAbsence(t *testing.T) {
	// An aggregated API whose Service does not exist.
	const broken = `{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService","metadata":{"name":"v1.broken.example.com"},
		"spec":{"group":"broken.example.com","version":"v1","groupPriorityMinimum":1,"versionPriority":1,"service":{"namespace":"shop","name":"absent"}}}`
	kubectl(t, broken, "create", "--filename=-")
	t.Cleanup(func() { kubectl(t, broken, "delete", "--filename=-") })
	kind := &gavelv1.Kind{ApiVersion: "broken.example.com/v1", Kind: "Metric"}
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: kind})
	awaitState(t, source, informers.Failed)
	for _, query := range []*gavelv1.Query{all(kind, ""), fresh(kind, "shop", "a"), schemaOf(kind)} {
		if got := text(expect(t, source, query, "NOT_SYNCED")); !strings.Contains(got, "discovering broken.example.com/v1 Metric") {
			t.Errorf("%q does not name the cause", got)
		}
	}
	if err := source.Ready(); err != nil {
		t.Error(err)
	}
}

const lateCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: geese.late.example.com}
spec:
  group: late.example.com
  scope: Cluster
  names: {kind: Goose, plural: geese}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: %s}}}]`

func TestACRDIsNoticedWhenItComesChangesAndGoes(t *testing.T) {
	goose := &gavelv1.Kind{ApiVersion: "late.example.com/v1", Kind: "Goose"}
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: goose}, &gavelv1.Read{Subject: gavelv1.Read_SUBJECT_SCHEMA})
	expect(t, source, all(goose, ""), "KIND_NOT_SERVED")
	expect(t, source, schemaOf(goose), "none")

	kubectl(t, fmt.Sprintf(lateCRD, "first"), "apply", "--filename=-")
	testcluster.Eventually(t, patience, func() error {
		return server(t).Apply(`{"apiVersion":"late.example.com/v1","kind":"Goose","metadata":{"name":"grey"}}`)
	})
	expect(t, source, byName(goose, "", "grey"), "grey")
	awaitPeek(t, source, all(goose, ""), "grey")

	expect(t, source, schemaOf(goose), "geese.late.example.com")
	kubectl(t, fmt.Sprintf(lateCRD, "second"), "apply", "--filename=-")
	awaitPeek(t, source, schemaOf(goose), "second")

	kubectl(t, "", "delete", "crd", "geese.late.example.com")
	testcluster.Eventually(t, patience, func() error {
		if got := summary(source.Lookup(t.Context(), all(goose, ""))); got != "KIND_NOT_SERVED" {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
	expect(t, source, fresh(goose, "", "grey"), "KIND_NOT_SERVED")
	expect(t, source, schemaOf(goose), "none")
}

func TestARequestWaitsForItsCache(t *testing.T) {
	release := make(chan struct{})
	config := intercepted(t, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		select {
		case <-release:
		case <-request.Context().Done():
		}
		return next.RoundTrip(request)
	})
	source := start(t, config, Options{}, &gavelv1.Read{Kind: route, Fields: []string{"spec.port"}})
	expectNotSynchronized(t, source, all(route, "bank"))
	if source.Ready() == nil {
		t.Error("ready with an empty cache")
	}

	// The cache that it waits for may be replaced meanwhile.
	time.AfterFunc(50*time.Millisecond, func() {
		source.SetReads([]*gavelv1.Read{{Kind: route}})
		close(release)
	})
	expect(t, source, all(route, "bank"), "bank/web")
}

func expectNotSynchronized(t *testing.T, source *Source, query *gavelv1.Query) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	fact := source.Lookup(ctx, query)
	if summary(fact) != "NOT_SYNCED" || !strings.Contains(text(fact), "caches not synchronized") || source.Peek(query) != nil {
		t.Errorf("got %s: %s", summary(fact), text(fact))
	}
}

func TestCachesRecoverFromARestartOfTheAPIServer(t *testing.T) {
	source := ready(t, server(t).Config, &gavelv1.Read{Kind: configMap, Name: "after-restart"}, &gavelv1.Read{Kind: route})
	kubectl(t, "", "create", "role", "ordinary", "--verb=get", "--resource=configmaps")
	kubectl(t, "", "create", "rolebinding", "ordinary", "--role=ordinary", "--user=ordinary")
	config := rest.CopyConfig(server(t).Config)
	config.Impersonate.UserName = "ordinary"
	ordinary := ready(t, config)
	if err := server(t).StopAPIServer(); err != nil {
		t.Fatal(err)
	}
	awaitState(t, source, informers.Syncing)
	expectNotSynchronized(t, source, all(route, "bank"))
	if err := source.Ready(); err != nil {
		t.Errorf("a lost watch ended readiness: %v", err)
	}
	newcomer := start(t, server(t).Config, Options{}, &gavelv1.Read{Kind: route})
	if newcomer.AwaitReady(t.Context()) == nil || newcomer.Ready() == nil {
		t.Error("ready without ever reaching the cluster")
	}

	// The API server answers before it has loaded its roles, which an administrator would not notice.
	starting, started := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	reading.Go(func() {
		for trigger.Sleep(starting, 5*time.Millisecond) {
			if fact := ordinary.Lookup(starting, fresh(configMap, "default", "absent")); summary(fact) != "NOT_SYNCED" && summary(fact) != "none" {
				t.Errorf("during the start: %s: %s", summary(fact), text(fact))
				return
			}
		}
	})
	err := server(t).StartAPIServer()
	started()
	if reading.Wait(); err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	awaitPeek(t, source, all(route, "bank"), "bank/web")
	t.Logf("recovered %v after the API server was ready", time.Since(began))
	kubectl(t, "", "create", "configmap", "after-restart")
	awaitPeek(t, source, byName(configMap, "default", "after-restart"), "default/after-restart")
	testcluster.Eventually(t, patience, newcomer.Ready)
}
