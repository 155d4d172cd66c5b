package quota

import (
	"cmp"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// These handlers tell the controller what each watched change calls for.

func (c *Controller) quotaChanged(e informers.Event[quotaapi.Quota]) {
	switch quota := e.Object; {
	case e.Old == nil || e.Old.UID != quota.UID || e.Old.Generation != quota.Generation:
		c.mu.Lock()
		if selects, err := quota.Spec.Selector.Compile(); err == nil && e.Type != watch.Deleted {
			c.selectors[quota.Name] = selects
		} else {
			delete(c.selectors, quota.Name)
		}
		c.mu.Unlock()
		c.enqueueRecount(quota.Name, 0)
		c.urgent.Store(true)
	case quota.Status.ObservedGeneration != quota.Generation:
		c.enqueueRecount(quota.Name, lazyDelay)
	case len(quota.Status.Reservations) > 0:
		c.enqueueChanges(quota.Name, nil)
		if len(quota.Status.Reservations) > max(urgentReservations, len(e.Old.Status.Reservations)) {
			c.urgent.Store(true)
		}
	// A replica of an earlier release drops the packed namespaces when it writes.
	case e.Old.Status.PackedNamespaces != nil && quota.Status.PackedNamespaces == nil,
		e.Old.Annotations[quotaapi.ListNamespacesAnnotation] != quota.Annotations[quotaapi.ListNamespacesAnnotation]:
		c.enqueueChanges(quota.Name, nil)
	}
}

func (c *Controller) objectChanged(of schema.GroupResource, e informers.Event[informers.Object]) {
	changed := e.Type == watch.Modified && e.Old.UID == e.Object.UID
	if changed && !quotaapi.UsageDependsOnContent(of) {
		return
	}
	key := quotaapi.Write{Resource: of, Namespace: e.Object.Namespace, Name: e.Object.Name}.Key()
	for _, quota := range c.quotas.ByIndex(e.Object.Namespace) {
		if !limitsUseOf(quota, of) {
			continue
		}
		c.enqueueChanges(quota.Name, func(changes *Changes) {
			if changed {
				changes.Modified[key] = cmp.Or(changes.Modified[key], time.Now())
				return
			}
			// After a gap in the watch, one event may stand for a deletion and a creation.
			if e.Type != watch.Added {
				c.recounter.tombstones.Add(cmp.Or(e.Old, e.Object).UID)
				changes.Deleted.Insert(key)
				delete(changes.Modified, key)
			}
			if e.Type != watch.Deleted {
				changes.Created[key] = Creation{e.Object.UID, time.Now()}
			}
		})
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

func (c *Controller) namespaceChanged(e informers.Event[informers.Object]) {
	var before, after metav1.PartialObjectMetadata
	// The API server has validated them.
	_ = json.Unmarshal([]byte(cmp.Or(e.Old, e.Object).JSON), &before)
	_ = json.Unmarshal([]byte(e.Object.JSON), &after)
	version := e.Object.ResourceVersion
	if e.Type == watch.Deleted {
		version = ""
	}
	for _, quota := range c.quotas.List() {
		c.mu.Lock()
		selects := c.selectors[quota.Name]
		c.mu.Unlock()
		if selects != nil && (selects(&before.ObjectMeta) || selects(&after.ObjectMeta) || quota.Status.Lists(e.Object.Name)) {
			c.enqueueChanges(quota.Name, func(changes *Changes) { changes.Namespaces[e.Object.Name] = version })
		}
	}
}
