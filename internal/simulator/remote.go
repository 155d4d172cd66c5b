package simulator

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Remote is a cluster that has to be asked. Only Facts is required. Errors have a factquery reason.
type Remote struct {
	Facts facts.Cache
	// Stored returns the object that a manifest would replace, or nil.
	Stored func(ctx context.Context, of kinds.Resource, namespace, name string) ([]byte, error)
	// Whole is set for a live cluster, whose Facts may keep only the fields that rules read.
	Whole func(context.Context, *gavelv1.Query) *gavelv1.Fact
	// Discover is set where an API server knows which kinds there are.
	Discover func(context.Context, schema.GroupVersionKind) (kinds.Resource, error)
	// Nodes stands in for a fact, in which a large cluster's do not fit.
	Nodes func(context.Context) ([]*corev1.Node, error)
}

// overlay is a remote cluster with the objects that have been written on top.
type overlay struct {
	Remote
	// ctx is that of the one call that the overlay serves. It is for the simulator's own reads.
	ctx     context.Context
	objects *facts.Files
	written map[schema.GroupKind]sets.Set[factquery.Key]
	// known spares each workload the reads that the last one made.
	known map[factquery.Scope]*gavelv1.Fact
}

// NewRemoteCluster returns a cluster for one call.
func NewRemoteCluster(ctx context.Context, policies *PolicyObjects, remote Remote) *Cluster {
	cluster := NewCluster(policies, NewState())
	cluster.remote = &overlay{
		Remote: remote, ctx: ctx, objects: cluster.state.objects,
		written: map[schema.GroupKind]sets.Set[factquery.Key]{}, known: map[factquery.Scope]*gavelv1.Fact{},
	}
	return cluster
}

func (o *overlay) noteWritten(kind schema.GroupKind, key factquery.Key) {
	if o.written[kind] == nil {
		o.written[kind] = sets.New[factquery.Key]()
	}
	o.written[kind].Insert(key)
}

// An asker gives the remote cluster's fact, or nil if that would take waiting.
type asker func(*gavelv1.Query) *gavelv1.Fact

func (o *overlay) waiting(ctx context.Context) asker {
	return func(query *gavelv1.Query) *gavelv1.Fact { return o.Facts.Lookup(ctx, query) }
}

// whole is for the simulator's own queries, which are by name or of all objects.
func (o *overlay) whole(query *gavelv1.Query) *gavelv1.Fact {
	lookup := o.Whole
	if lookup == nil {
		lookup = o.Facts.Lookup
	}
	scope := factquery.ScopeOf(query.GetObjects())
	if o.known[scope] == nil {
		o.known[scope] = lookup(o.ctx, query)
	}
	return o.known[scope]
}

// answer is nil where ask is.
func (o *overlay) answer(query *gavelv1.Query, ask asker) *gavelv1.Fact {
	if query.GetSchema() != nil {
		if own := o.objects.Peek(query); len(own.GetFound().GetItems()) > 0 {
			return own
		}
	}
	objects := query.GetObjects()
	if objects == nil {
		return ask(query)
	}
	kind := factquery.KindOf(objects.GetKind())
	if selecting := objects.GetSelecting(); selecting.GetNamespace() != "" &&
		(len(o.written[kind.GroupKind()]) > 0 || o.written[factquery.NamespaceKind.GroupKind()].Has(factquery.Key{Name: selecting.GetNamespace()})) {
		return o.selectAnew(query, ask)
	}
	fact := ask(query)
	switch {
	case fact == nil:
		return nil
	case fact.GetUnavailable().GetReason() == gavelv1.Unavailable_REASON_KIND_NOT_SERVED:
		return o.objects.Peek(query) // Its definition may have been written.
	case fact.GetFound() == nil:
		return fact
	case kind == factquery.NamespaceKind && objects.GetName() != "" && len(fact.GetFound().GetItems()) == 0:
		return o.objects.Peek(query) // It is written, or else made up.
	case len(o.written[kind.GroupKind()]) == 0, kind == factquery.NamespaceKind && objects.GetName() != "" && !o.written[kind.GroupKind()].Has(factquery.Key{Name: objects.GetName()}):
		return fact
	}
	return o.merge(kind, fact, o.objects.Peek(query))
}

// merge puts the written objects in the place of the stored ones.
func (o *overlay) merge(kind schema.GroupVersionKind, stored, own *gavelv1.Fact) *gavelv1.Fact {
	if own.GetFound() == nil {
		return own
	}
	items, err := itemsOf(stored)
	ownItems, ownErr := itemsOf(own)
	if err != nil || ownErr != nil {
		return factquery.Fact(own.GetQuery(), nil, errors.Join(err, ownErr))
	}
	items = slices.DeleteFunc(items, func(item *factquery.Item) bool { return o.written[kind.GroupKind()].Has(item.Key) })
	merged, err := factquery.AnswerTo(own.GetQuery().GetObjects(), kind, stored.GetFound().GetClusterScoped(), slices.Values(append(items, ownItems...)))
	return factquery.Fact(own.GetQuery(), merged, err)
}

// selectAnew finds the objects that select a namespace, where either side may have been written.
func (o *overlay) selectAnew(query *gavelv1.Query, ask asker) *gavelv1.Fact {
	objects := query.GetObjects()
	kind := factquery.KindOf(objects.GetKind())
	var found [2][]*factquery.Item
	var namespaced bool
	for i, part := range []*gavelv1.Query{
		objectQuery(factquery.NamespaceKind, "", objects.GetSelecting().GetNamespace()), objectQuery(kind, objects.GetNamespace(), ""),
	} {
		fact := o.answer(part, ask)
		if fact == nil {
			return nil
		}
		var err error
		if found[i], err = itemsOf(fact); err != nil {
			return factquery.Fact(query, nil, err)
		}
		namespaced = !fact.GetFound().GetClusterScoped()
	}
	candidates := factquery.NewStore(kind, namespaced)
	for _, item := range found[1] {
		candidates.Put(item)
	}
	selected, err := candidates.Find(objects, found[0][0])
	return factquery.Fact(query, selected, err)
}

func itemsOf(fact *gavelv1.Fact) ([]*factquery.Item, error) {
	if err := factquery.ErrorOf(fact); err != nil {
		return nil, err
	}
	items := make([]*factquery.Item, len(fact.GetFound().GetItems()))
	for i, object := range fact.GetFound().GetItems() {
		var err error
		if items[i], err = factquery.NewItem(admissions.Text(object)); err != nil {
			return nil, err
		}
	}
	return items, nil
}
