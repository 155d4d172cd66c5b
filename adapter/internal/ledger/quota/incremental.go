package quota

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// watchLag is how far the watches of objects and of quotas may usually be apart.
	watchLag = time.Second
	// matchWithin is how long it may take to see both an object and its reservation, when there are allowances.
	matchWithin = allowanceLife + watchLag
	// minReads objects are always read one by one. Many more may cost more than a recount.
	minReads = 100
)

// Changes are what watches have seen of one quota's objects, by the key of their create, and of its namespaces.
type Changes struct {
	Created map[quotaapi.Key]Creation
	// Modified has when each object was first seen to change.
	Modified map[quotaapi.Key]time.Time
	Deleted  sets.Set[quotaapi.Key]
	// Namespaces has the resourceVersion that each was last seen with, or "" for one that was deleted.
	Namespaces map[string]string
}

// Creation is an object that was seen stored.
type Creation struct {
	UID  types.UID
	Seen time.Time
}

// NewChanges returns none.
func NewChanges() *Changes {
	return &Changes{map[quotaapi.Key]Creation{}, map[quotaapi.Key]time.Time{}, sets.New[quotaapi.Key](), map[string]string{}}
}

func (c *Changes) addLater(later *Changes) {
	maps.Copy(c.Created, later.Created)
	for key, seen := range later.Modified {
		c.Modified[key] = cmp.Or(c.Modified[key], seen)
	}
	maps.Copy(c.Deleted, later.Deleted)
	maps.Copy(c.Namespaces, later.Namespaces)
}

// NextAction is what a quota needs after CountChanges.
type NextAction int

// The actions.
const (
	NoAction NextAction = iota
	CountAgain
	RecountNow
)

// CountChanges brings the last count up to date, and stores it again. It takes what it has dealt with out of changes.
//
// A created object is counted at the usage that it was admitted with, and a deleted one is dropped.
// Only the other objects that changed are read, and only the namespaces that changed are listed. That
// is as safe as a recount, because each object's usage is covered by its own reservations.
func (r *Recounter) CountChanges(ctx context.Context, plan *effects.Plan, quota *quotaapi.Quota, changes *Changes) NextAction {
	c := r.counts[quota.Name]
	switch {
	case c == nil || c.revision != plan.Revision || c.superseded:
		return RecountNow
	case c.quota.UID == quota.UID && c.epoch > quota.Status.Epoch:
		return CountAgain // The cache has yet to see the last write.
	case !c.isBasisOf(quota):
		return RecountNow
	}
	c.takeIn(changes, quota)
	// Expiry is judged before the reads, so that a write stored at the last moment is read.
	expired := r.olderThan(r.env.Expiry, quota)
	unsure := c.unsure(changes, c.outstanding(quota.Status.Reservations), r.olderThan(matchWithin, quota), expired)
	// An allowance that has expired may have covered any object.
	needsRecount := slices.ContainsFunc(expired.UnsortedList(), quotaapi.Key.IsAllowance) ||
		len(unsure)+len(changes.Namespaces) > minReads+len(c.members)/2+c.size()/objectsPerList
	if !needsRecount {
		calculator := newUsageCalculator(r.env, plan)
		if calculator.readNamespaces(ctx, c, changes.Namespaces) != nil || calculator.readObjects(ctx, c, unsure) != nil {
			c.superseded = true
			return RecountNow // That reports the failure, if it lasts.
		}
		clear(changes.Namespaces)
		for key := range unsure {
			delete(changes.Created, key)
			delete(changes.Modified, key)
		}
		maps.DeleteFunc(c.earlier, func(key quotaapi.Key, _ earlierReservation) bool { return quota.Status.Reservations[key].Nonce == "" })
		for key, entry := range quota.Status.Reservations {
			if unsure.Has(objectKey(key)) {
				c.earlier[key] = earlierReservation{entry.Nonce, expired.Has(key)}
			}
		}
	}
	switch {
	case r.save(ctx, c, quota) != nil || needsRecount:
		return RecountNow
	case len(changes.Created)+len(changes.Modified)+len(c.outstanding(quota.Status.Reservations)) > 0:
		return CountAgain
	}
	return NoAction
}

// takeIn deals with the changes that need no read.
func (c *count) takeIn(changes *Changes, quota *quotaapi.Quota) {
	for key := range changes.Deleted {
		if counted, _ := c.object(key); c.isDeleted(counted.uid) {
			c.remove(key)
		}
	}
	clear(changes.Deleted)
	maps.DeleteFunc(changes.Created, func(key quotaapi.Key, created Creation) bool {
		counted, exists := c.object(key)
		if counted.uid == created.UID || c.isDeleted(created.UID) {
			return true
		}
		// It never replaces an object: the watch may be behind the list.
		entry := quota.Status.Reservations[key]
		if !exists && entry.UID == created.UID {
			c.put(key, objectUsage{uid: created.UID, usage: quotamath.Mask(entry.Amount, c.names[key.Write().Resource])})
			return true
		}
		return false
	})
	maps.DeleteFunc(changes.Namespaces, func(name, version string) bool {
		return c.members[name] != nil && c.members[name].namespace.ResourceVersion == version
	})
}

// unsure returns the objects that only a read can tell about. old and expired are reservations.
func (c *count) unsure(changes *Changes, outstanding map[quotaapi.Key]quotaapi.Reservation, old, expired sets.Set[quotaapi.Key]) sets.Set[quotaapi.Key] {
	keys, timeout := sets.New[quotaapi.Key](), watchLag
	for key, entry := range outstanding {
		switch {
		case key.IsAllowance():
			timeout = matchWithin
		// A write that has met no object is looked for once, and then again when it has expired.
		case expired.Has(key), old.Has(key) && c.earlier[key].nonce != entry.Nonce, !old.Has(key) && key != objectKey(key):
			keys.Insert(objectKey(key))
		}
	}
	for key, created := range changes.Created {
		if time.Since(created.Seen) > timeout || slices.Contains(outstanding[key].Creates(), created.UID) {
			keys.Insert(key)
		}
	}
	for key, seen := range changes.Modified {
		if time.Since(seen) > lazyDelay {
			keys.Insert(key)
		}
	}
	return keys
}
