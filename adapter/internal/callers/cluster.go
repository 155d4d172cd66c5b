package callers

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// remote is the cluster as one call reads it, giving up its turn for each wait.
func (c *call) remote() simulator.Remote {
	cluster := c.config.Cluster
	remote := simulator.Remote{Facts: callFacts{cluster.Facts, c.turn}, Stored: c.stored}
	if cluster.Discover != nil {
		remote.Whole = c.whole
		remote.Discover = func(ctx context.Context, kind schema.GroupVersionKind) (resource kinds.Resource, err error) {
			c.turn.aside(ctx, func() { resource, err = cluster.Discover(ctx, kind) })
			return resource, err
		}
	}
	if cluster.Nodes != nil {
		var once sync.Once
		var nodes []*corev1.Node
		var err error
		remote.Nodes = func(ctx context.Context) ([]*corev1.Node, error) {
			once.Do(func() { c.turn.aside(ctx, func() { nodes, err = cluster.Nodes(ctx) }) })
			return nodes, err
		}
	}
	return remote
}

// Each Pod takes three such reads, which the API server itself makes from caches.
const recentFor, maxRecent = time.Second, 64

func (c *call) whole(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	key := factquery.ScopeOf(query.GetObjects())
	if known, found := c.recent.Get(key); found {
		return known.(*gavelv1.Fact)
	}
	fresh := proto.CloneOf(query)
	fresh.GetObjects().Fresh = true
	fact := c.Remote.Facts.Lookup(ctx, fresh)
	if fact.GetFound() != nil {
		c.recent.Add(key, fact, recentFor)
	}
	return fact
}

type callFacts struct {
	facts.Cache
	turn *turn
}

func (f callFacts) Lookup(ctx context.Context, query *gavelv1.Query) (fact *gavelv1.Fact) {
	if fact = f.Peek(query); fact == nil {
		f.turn.aside(ctx, func() { fact = f.Cache.Lookup(ctx, query) })
	}
	return fact
}

func (c *call) stored(ctx context.Context, of kinds.Resource, namespace, name string) ([]byte, error) {
	// Even a verdict could tell whether a guess at a Secret's value is right.
	if c.guard != nil && of.GroupResource() == corev1.Resource("secrets") {
		if allowed, err := c.guard.may(ctx, of.GroupResource(), namespace, "get", "update", "patch"); err != nil {
			return nil, err
		} else if !allowed {
			return nil, factquery.Errorf(gavelv1.Unavailable_REASON_FORBIDDEN, "the caller may not get Secrets in %s", namespace)
		}
	}
	query := factquery.Named(of.GroupVersionKind(), namespace, name)
	query.GetObjects().Fresh = true
	fact := c.Remote.Facts.Lookup(ctx, query)
	// Files make up a Namespace that they lack.
	if items := fact.GetFound().GetItems(); len(items) > 0 && (of.Kind != "Namespace" || items[0].GetJson() != factquery.BareNamespace(name).JSON()) {
		return []byte(items[0].GetJson()), nil
	}
	return nil, factquery.ErrorOf(fact)
}
