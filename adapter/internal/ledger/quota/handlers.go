package quota

import (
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
		c.enqueueCreations(quota.Name, nil)
		if len(quota.Status.Reservations) > max(urgentReservations, len(e.Old.Status.Reservations)) {
			c.urgent.Store(true)
		}
	}
}

func (c *Controller) objectChanged(of schema.GroupResource, e informers.Event[informers.Object]) {
	changed := e.Type == watch.Modified && e.Old.UID == e.Object.UID
	if changed && !quotaapi.UsageDependsOnContent(of) {
		return
	}
	for _, quota := range c.quotas.ByIndex(e.Object.Namespace) {
		switch {
		case !limitsUseOf(quota, of):
		case e.Type == watch.Added:
			key := quotaapi.Write{Resource: of, Namespace: e.Object.Namespace, Name: e.Object.Name}.Key()
			c.enqueueCreations(quota.Name, Creations{key: {e.Object.UID, time.Now()}})
		case changed:
			c.enqueueRecount(quota.Name, lazyDelay)
		case e.Type == watch.Deleted:
			c.recounter.tombstones.Add(e.Object.UID)
			fallthrough
		default:
			c.enqueueRecount(quota.Name, 0)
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

func (c *Controller) namespaceChanged(e informers.Event[informers.Object]) {
	var namespace metav1.PartialObjectMetadata
	_ = json.Unmarshal([]byte(e.Object.JSON), &namespace) // The API server has validated it.
	for _, quota := range c.quotas.List() {
		c.mu.Lock()
		selects := c.selectors[quota.Name]
		c.mu.Unlock()
		if member := selects != nil && e.Type != watch.Deleted && selects(&namespace.ObjectMeta); member != quota.HasCounted(e.Object.Name) {
			c.enqueueRecount(quota.Name, 0)
			c.urgent.Store(true)
		}
	}
}
