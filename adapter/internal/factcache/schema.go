package factcache

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func crdName(r kinds.Resource) string { return r.Name + "." + r.Group }

func noSchema() (*gavelv1.Objects, error) { return &gavelv1.Objects{ClusterScoped: true}, nil }

// peekSchema returns neither objects nor an error when it cannot tell.
func (s *Source) peekSchema(kind schema.GroupVersionKind) (*gavelv1.Objects, error) {
	if _, builtIn := kinds.ByKind(kind); builtIn {
		return noSchema()
	}
	at, _ := s.informers.Known(kind)
	c := s.caches.Load().schemas[crdName(at)]
	if c == nil {
		return nil, nil
	}
	if store := c.Status().Store; store != nil {
		if crd := store.Get(factquery.Key{Name: crdName(at)}); crd != nil {
			return factquery.Answer(factquery.CRDKind, true, factquery.Only(crd))
		}
	}
	return nil, nil
}

// schema reads a kind's CustomResourceDefinition, and watches it from then on.
// All of a cluster's definitions together would be too large to keep.
func (s *Source) schema(ctx context.Context, kind schema.GroupVersionKind) (*gavelv1.Objects, error) {
	at, err := s.informers.Discover(ctx, kind)
	if factquery.ReasonOf(err) == gavelv1.Unavailable_REASON_KIND_NOT_SERVED {
		return noSchema()
	}
	if err != nil {
		return nil, err
	}
	found, err := s.readLive(ctx, factquery.Named(factquery.CRDKind, "", crdName(at)).GetObjects(), factquery.SchemaProjection, causeSchema)
	if len(found.GetItems()) > 0 && !s.isView {
		s.watchSchema(crdName(at))
	}
	return found, err
}

func (s *Source) watchSchema(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if current := s.caches.Load(); current.schemas != nil && current.schemas[name] == nil {
		s.setCaches(current.planned, true, append(slices.Collect(maps.Keys(current.schemas)), name))
	}
}
