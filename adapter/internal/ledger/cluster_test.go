package ledger

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// configMapMeter is a server that charges each ConfigMap to the quota "team".
type configMapMeter struct{ gavel.Decider }

func (configMapMeter) Decide(context.Context, *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	charge := &gavelv1.Charge{Ledger: &gavelv1.Ledger{Kind: quotaKind, Name: "team"}, Amount: map[string]string{"configmaps": "1"}}
	return &gavelv1.DecideResponse{Revision: "r1", Outcome: &gavelv1.DecideResponse_Decision{Decision: &gavelv1.Decision{Charges: []*gavelv1.Charge{charge}}}}, nil
}

// watchCounter counts the open watches, by resource. More are asked for: an API server refuses
// a watch until its own cache of a new kind is ready.
type watchCounter struct {
	next    http.RoundTripper
	mu      *sync.Mutex
	watches map[string]int
}

func (c watchCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusOK && request.URL.Query().Has("watch") {
		c.add(request, 1)
		response.Body = watchBody{response.Body, sync.OnceFunc(func() { c.add(request, -1) })}
	}
	return response, err
}

func (c watchCounter) add(request *http.Request, change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watches[path.Base(request.URL.Path)] += change
}

type watchBody struct {
	io.ReadCloser
	closed func()
}

func (b watchBody) Close() error {
	b.closed()
	return b.ReadCloser.Close()
}

func TestAKindThatRulesAndTheLedgerBothNeedIsWatchedOnce(t *testing.T) {
	cluster := testcluster.New(t, testcluster.Options{CRDPaths: []string{"../../../deploy/chart/crds"}})
	var mu sync.Mutex
	watches, config := map[string]int{}, rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return watchCounter{next, &mu, watches} })
	caches, err := factcache.New(config, factcache.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer caches.Stop()
	// With so long an interval, only a watch can cause a recount.
	l, err := New(Options{Config: config, Informers: caches.Informers(), Decider: configMapMeter{}, Namespace: "default", RecountInterval: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	quotas := &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{Kind: quotaKind}}}
	policies := &gavelv1.DescribeResponse{
		Revision:   "r1",
		Interests:  []*gavelv1.Interest{{SideEffects: true, Resources: []*gavelv1.ResourceRule{{Groups: []string{""}, Resources: []string{"configmaps"}}}}},
		Prefetches: []*gavelv1.Prefetch{{Query: quotas, Resources: []string{"configmaps"}}},
		Reads: []*gavelv1.Read{
			{Kind: quotaKind, Ledger: true, Fields: []string{"status.total.used"}},
			{Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "Namespace"}, Fields: []string{"metadata.labels"}},
			{Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "ConfigMap"}, Fields: []string{"data.host"}},
		},
	}
	caches.SetReads(policies.GetReads())
	l.SetDescription(policies)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { l.Run(ctx) })
	defer running.Wait()
	defer stop()

	const team = `{"apiVersion":"gavel.dev/v1","kind":"ClusterResourceQuota","metadata":{"name":"team"},
		"spec":{"selector":{"annotations":{"team":"a"}},"quota":{"hard":{"configmaps":"5"}}}}`
	for _, step := range []struct{ command, used string }{
		{"create --filename=-", "0"},
		{"create configmap one", "0"},
		{"annotate namespace default team=a", "1"},
		{"create configmap two", "2"},
		{"delete configmap one", "1"},
	} {
		if _, err := cluster.Kubectl(team, strings.Fields(step.command)...); err != nil {
			t.Fatal(err)
		}
		// The fact has only the declared field, although the ledger sees the whole quota.
		testcluster.Eventually(t, time.Minute, func() error {
			items := caches.Peek(quotas).GetFound().GetItems()
			if len(items) != 1 || !strings.Contains(items[0].GetJson(), `"status":{"total":{"used":{"configmaps":"`+step.used+`"}}}`) {
				return fmt.Errorf("after %s: got %v, want %s used", step.command, items, step.used)
			}
			return nil
		})
	}
	testcluster.Eventually(t, time.Minute, func() error {
		mu.Lock()
		defer mu.Unlock()
		if want := (map[string]int{"namespaces": 1, "clusterresourcequotas": 1, "configmaps": 1, "valueclaims": 1}); !maps.Equal(watches, want) {
			return fmt.Errorf("got the watches %v, want %v", watches, want)
		}
		return nil
	})
}
