package quota

import (
	"context"
	"maps"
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
)

// Creations are objects that a watch has seen stored, by the key of their create.
type Creations map[quotaapi.Key]Creation

// Creation is one of them.
type Creation struct {
	UID  types.UID
	Seen time.Time
}

// NextAction is what a quota needs after CountCreations.
type NextAction int

// The actions, the most pressing last.
const (
	NoAction NextAction = iota
	CountAgain
	// RecountLater is for a reservation that has met no object, and can only expire.
	RecountLater
	RecountNow
)

// CountCreations moves the reservations of created objects into the last count, at the usage that
// they were admitted with, and stores that count again. It lists nothing. It takes the objects that
// are then counted out of the map.
func (r *Recounter) CountCreations(ctx context.Context, plan *effects.Plan, quota *quotaapi.Quota, created Creations) NextAction {
	c := r.counts[quota.Name]
	switch {
	case c == nil || c.revision != plan.Revision || c.superseded:
		return RecountNow
	case c.quota.UID == quota.UID && c.epoch > quota.Status.Epoch:
		return CountAgain // The cache has yet to see the last write.
	case !c.isBasisOf(quota):
		return RecountNow
	}
	for key, entry := range quota.Status.Reservations {
		c.addCreated(key, entry, created[key].UID)
	}
	if r.save(ctx, c, quota) != nil {
		return RecountNow // That reports the failure, if it lasts.
	}
	maps.DeleteFunc(created, func(key quotaapi.Key, each Creation) bool { return c.objects[key].uid == each.UID })
	return nextActionFor(c.outstanding(quota.Status.Reservations), r.olderThan(matchWithin, quota), created)
}

func nextActionFor(outstanding map[quotaapi.Key]quotaapi.Reservation, old sets.Set[quotaapi.Key], created Creations) (needed NextAction) {
	timeout := watchLag
	for key := range outstanding {
		switch needed = max(needed, CountAgain); {
		case old.Has(key):
			needed = RecountLater
		case key.Write().ResourceVersion != "":
			return RecountNow
		case key.IsAllowance():
			timeout = matchWithin
		}
	}
	for _, each := range created {
		if needed = max(needed, CountAgain); time.Since(each.Seen) > timeout {
			return RecountNow // Nothing was reserved for it.
		}
	}
	return needed
}

// addCreated counts the object that a reservation was for. It never replaces one: the watch may be behind the list.
func (c *count) addCreated(key quotaapi.Key, entry quotaapi.Reservation, stored types.UID) {
	write := key.Write()
	_, isMember := c.members[write.Namespace]
	if _, counted := c.objects[key]; isMember && !counted && stored != "" && stored == entry.UID {
		c.objects[key] = objectUsage{uid: stored, usage: quotamath.Mask(entry.Amount, c.names[write.Resource])}
	}
}
