package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// These handlers tell the scheduler what each watched change calls for.

func (s *scheduler) quotaChanged(e event[quotaapi.Quota]) {
	switch quota := e.after; {
	case e.before == nil || e.before.UID != quota.UID || e.before.Generation != quota.Generation:
		s.mu.Lock()
		if selects, err := quota.Spec.Selector.Compile(); err == nil && e.kind != watch.Deleted {
			s.selectors[quota.Name] = selects
		} else {
			delete(s.selectors, quota.Name)
		}
		s.mu.Unlock()
		s.schedule(quota.Name, 0)
		signal(s.urgent)
	case quota.Status.ObservedGeneration != quota.Generation:
		s.schedule(quota.Name, lazyDelay)
	case len(quota.Status.Reservations) > 0:
		s.stir(quota.Name, nil)
		if len(quota.Status.Reservations) > max(crowded, len(e.before.Status.Reservations)) {
			signal(s.urgent)
		}
	}
}

func (s *scheduler) objectChanged(of schema.GroupResource, e metadataEvent) {
	if of == namespaces.GroupResource() {
		s.namespaceChanged(e)
		return
	}
	changed := e.kind == watch.Modified && e.before.UID == e.after.UID
	if changed && !quotaapi.IsPricedByContent(of) {
		return
	}
	sharing, _ := s.quotas.GetIndexer().ByIndex(byMember, e.after.Namespace) // The index exists.
	for _, item := range sharing {
		quota := item.(*quotaapi.Quota)
		switch {
		case !limitsUseOf(quota, of):
		case e.kind == watch.Added:
			key := quotaapi.Write{Resource: of, Namespace: e.after.Namespace, Name: e.after.Name}.Key()
			s.stir(quota.Name, arrivals{key: {e.after.UID, time.Now()}})
		case changed:
			s.schedule(quota.Name, lazyDelay)
		case e.kind == watch.Deleted:
			s.recounter.sightings.deleted(e.after.UID)
			fallthrough
		default:
			s.schedule(quota.Name, 0)
		}
	}
}

func limitsUseOf(quota *quotaapi.Quota, of schema.GroupResource) bool {
	for name := range quota.Spec.Quota.Hard {
		if user, _ := quotaapi.ResourceOf(name); user == of {
			return true
		}
	}
	return false
}

func (s *scheduler) namespaceChanged(e metadataEvent) {
	for _, quota := range s.all() {
		s.mu.Lock()
		selects := s.selectors[quota.Name]
		s.mu.Unlock()
		if member := selects != nil && e.kind != watch.Deleted && selects(&e.after.ObjectMeta); member != quota.HasCounted(e.after.Name) {
			s.schedule(quota.Name, 0)
			signal(s.urgent)
		}
	}
}
