package quota

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// readNamespaces counts each namespace anew, or drops it if it is no longer selected.
func (c *usageCalculator) readNamespaces(ctx context.Context, into *count, names map[string]string) error {
	if len(names) == 0 || into.selectorErr != nil {
		return nil
	}
	selects, _ := into.quota.Spec.Selector.Compile() // It has compiled before.
	selected := map[string][]*count{}
	for name := range names {
		within, cancel := context.WithTimeout(ctx, storage.CallTimeout)
		namespace, err := c.env.Objects.GetMetadata(within, storage.Namespaces, "", name)
		if cancel(); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		delete(into.members, name)
		if into.summary = nil; err == nil && selects(&namespace.ObjectMeta) {
			into.members[name], selected[name] = newMember(namespace), []*count{into}
		}
	}
	for _, from := range into.resources {
		c.list(ctx, from, selected, selected)
	}
	return into.err
}

// readObjects counts each object anew, or drops it if it is gone.
func (c *usageCalculator) readObjects(ctx context.Context, into *count, keys sets.Set[quotaapi.Key]) error {
	resources := map[schema.GroupResource]kinds.Resource{}
	for _, from := range into.resources {
		resources[from.GroupResource()] = from
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelMeasures)
	for key := range keys {
		object := key.Write()
		from, isCounted := resources[object.Resource]
		if !isCounted || into.members[object.Namespace] == nil {
			continue
		}
		get := c.env.Objects.GetMetadata
		if quotaapi.UsageDependsOnContent(object.Resource) {
			get = c.env.Objects.Get
		}
		group.Go(func() error {
			within, cancel := context.WithTimeout(ctx, storage.CallTimeout)
			defer cancel()
			stored, err := get(within, from, object.Namespace, object.Name)
			if err == nil {
				return c.countPage(ctx, from, []storage.Object{stored}, map[string][]*count{object.Namespace: {into}})
			} else if !apierrors.IsNotFound(err) {
				return err
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			into.remove(key)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return into.err
}
