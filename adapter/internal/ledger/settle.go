package ledger

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// watchLag is how far the watches of objects and of quotas may usually be apart.
	watchLag = time.Second
	// meetWithin is how long an object and its reservation may take to meet, when there are allowances.
	meetWithin = allowanceLife + watchLag
)

// arrivals are objects that a watch has seen stored, by the key of their create.
type arrivals map[quotaapi.Key]arrival

type arrival struct {
	uid  types.UID
	seen time.Time
}

// remedy is what a quota needs after it was settled.
type remedy int

const (
	nothing remedy = iota
	settleAgain
	// recountLater is for a reservation that has met no object, and can only expire.
	recountLater
	recountNow
)

// settle moves the reservations of arrivals into the last count, at the price that they were
// admitted at, and stores that count again. It lists nothing. It takes the arrivals that are then
// counted out of the map.
func (r *recounter) settle(ctx context.Context, plan *plan, quota *quotaapi.Quota, arrived arrivals) remedy {
	c := r.counts[quota.Name]
	switch {
	case c == nil || c.revision != plan.revision || c.superseded:
		return recountNow
	case c.quota.UID == quota.UID && c.epoch > quota.Status.Epoch:
		return settleAgain // The cache has yet to see the last write.
	case !c.isBasisOf(quota):
		return recountNow
	}
	for key, entry := range quota.Status.Reservations {
		c.admit(key, entry, arrived[key].uid)
	}
	if r.save(ctx, c, quota) != nil {
		return recountNow // That reports the failure, if it lasts.
	}
	maps.DeleteFunc(arrived, func(key quotaapi.Key, each arrival) bool { return c.objects[key].uid == each.uid })
	return remedyFor(c.outstanding(quota.Status.Reservations), r.olderThan(meetWithin, quota), arrived)
}

func remedyFor(outstanding map[quotaapi.Key]quotaapi.Reservation, old sets.Set[quotaapi.Key], arrived arrivals) (needed remedy) {
	patience := watchLag
	for key := range outstanding {
		switch needed = max(needed, settleAgain); {
		case old.Has(key):
			needed = recountLater
		case key.Write().ResourceVersion != "":
			return recountNow
		case key.IsAllowance():
			patience = meetWithin
		}
	}
	for _, each := range arrived {
		if needed = max(needed, settleAgain); time.Since(each.seen) > patience {
			return recountNow // Nothing was reserved for it.
		}
	}
	return needed
}

// admit counts the object that a reservation was for. It never replaces one: the watch may be behind the list.
func (c *count) admit(key quotaapi.Key, entry quotaapi.Reservation, stored types.UID) {
	write := key.Write()
	_, isMember := c.members[write.Namespace]
	if _, counted := c.objects[key]; isMember && !counted && stored != "" && stored == entry.UID {
		c.objects[key] = priced{uid: stored, price: quotamath.Mask(entry.Amount, c.names[write.Resource])}
	}
}
