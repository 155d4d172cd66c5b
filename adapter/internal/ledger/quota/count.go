package quota

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

var leases = coordinationv1.Resource("leases")

// count is one recount of one quota, with what has been learnt of its objects since.
type count struct {
	// quota is as it was read before any object was listed.
	quota *quotaapi.Quota
	// epoch is that of the quota as it was read, or as this count last left it.
	epoch int64
	// superseded says that a later count failed, which storing this one again would hide.
	superseded bool
	// earlier has the reservations that were already there when their objects were last read.
	earlier map[quotaapi.Key]earlierReservation
	// isDeleted reports whether an object was seen deleted.
	isDeleted func(types.UID) bool
	revision  string
	// names has the names that are counted, by the resource that uses them.
	names map[schema.GroupResource][]corev1.ResourceName
	// previous, if not nil, is an earlier count with the same usage for each object.
	previous *count

	// members has the selected namespaces.
	members map[string]*member
	// summary is nil once a member has changed.
	summary    *summary
	resources  []kinds.Resource
	unenforced []unenforcedLimit
	// selectorErr says why nothing is selected, and err why the count is incomplete.
	selectorErr, err error
}

type earlierReservation struct {
	nonce string
	// expired says that it was old enough, by then, for its writes to have ended.
	expired bool
}

// member is one selected namespace.
type member struct {
	namespace storage.Object
	// objects is keyed as the creates of their names are.
	objects map[quotaapi.Key]objectUsage
	// used is their sum, or nil once one of them has changed.
	used corev1.ResourceList
}

// objectUsage is one stored object and what it uses.
type objectUsage struct {
	uid             types.UID
	resourceVersion string
	usage           corev1.ResourceList
}

// unenforcedLimit is a limit that nothing holds.
type unenforcedLimit struct {
	name          corev1.ResourceName
	reason, cause string
}

func newCount(quota *quotaapi.Quota, plan *effects.Plan, previous *count) *count {
	c := &count{
		quota: quota, epoch: quota.Status.Epoch, revision: plan.Revision,
		names:   map[schema.GroupResource][]corev1.ResourceName{},
		members: map[string]*member{}, earlier: map[quotaapi.Key]earlierReservation{},
	}
	// A count that failed midway has objects that were never measured.
	if previous != nil && previous.err == nil && previous.revision == plan.Revision &&
		previous.quota.UID == quota.UID && previous.quota.Generation == quota.Generation {
		c.previous = previous
	}
	for _, name := range quotaapi.Names(quota.Spec.Quota.Hard) {
		switch user, known := quotaapi.ResourceOf(name); {
		case !known:
			c.notEnforced(reasonUnknownName, "not a name that any object uses", name)
		case !plan.Charges(user):
			c.notEnforced(reasonNotCharged, "no rule charges "+user.String()+" (see the cluster-quota setting countResources)", name)
		default:
			c.names[user] = append(c.names[user], name)
			if user == leases {
				c.notEnforced(reasonNotCharged, "Leases are never sent to the webhook, so they are only counted", name)
			} else if why := quotaapi.WhyOutOfScope(quota.Spec.Quota, name); why != "" {
				c.notEnforced(reasonOutOfScope, why, name)
			}
		}
	}
	return c
}

// isBasisOf is false once a later count may have dropped reservations for objects that this one has not seen.
func (c *count) isBasisOf(latest *quotaapi.Quota) bool {
	return latest.UID == c.quota.UID && latest.Generation == c.quota.Generation && latest.Status.Epoch == c.epoch
}

// fail keeps the same one of several errors, whatever their order, so that the quota's condition does not change with each recount.
func (c *count) fail(err error) {
	if c.err == nil || effects.ServerIsDown(err) || !effects.ServerIsDown(c.err) && err.Error() < c.err.Error() {
		c.err = err
	}
}

func (c *count) notEnforced(reason, cause string, names ...corev1.ResourceName) {
	for _, name := range names {
		c.unenforced = append(c.unenforced, unenforcedLimit{name, reason, cause})
	}
}

func (c *count) selectMembers(all map[string]storage.Object) {
	selects, err := c.quota.Spec.Selector.Compile()
	if c.selectorErr = err; err != nil {
		return
	}
	for name, namespace := range all {
		if selects(&namespace.ObjectMeta) {
			c.members[name] = newMember(namespace)
		}
	}
}

func newMember(namespace storage.Object) *member {
	return &member{namespace: namespace, objects: map[quotaapi.Key]objectUsage{}}
}

func keyOf(from kinds.Resource, stored storage.Object) quotaapi.Key {
	return quotaapi.Write{Resource: from.GroupResource(), Namespace: stored.Namespace, Name: stored.Name}.Key()
}

// objectKey is the key of the object that a reservation is for.
func objectKey(reservation quotaapi.Key) quotaapi.Key {
	write := reservation.Write()
	write.ResourceVersion = ""
	return write.Key()
}

func (c *count) object(key quotaapi.Key) (counted objectUsage, exists bool) {
	if in := c.members[key.Write().Namespace]; in != nil {
		counted, exists = in.objects[key]
	}
	return counted, exists
}

func (c *count) size() (objects int) {
	for _, each := range c.members {
		objects += len(each.objects)
	}
	return objects
}

// put and remove ignore an object in a namespace that is not selected.
func (c *count) put(key quotaapi.Key, counted objectUsage) {
	if in := c.members[key.Write().Namespace]; in != nil {
		if !quotamath.Equals(in.objects[key].usage, counted.usage) {
			in.used, c.summary = nil, nil
		}
		in.objects[key] = counted
	}
}

func (c *count) remove(key quotaapi.Key) {
	if _, exists := c.object(key); exists {
		in := c.members[key.Write().Namespace]
		delete(in.objects, key)
		in.used, c.summary = nil, nil
	}
}

func (c *count) record(from kinds.Resource, stored storage.Object, usage corev1.ResourceList) {
	c.put(keyOf(from, stored), objectUsage{stored.UID, stored.ResourceVersion, usage})
}

// reuse records an object at its earlier usage, if nothing that the usage depends on has changed.
// The usage of an object that is being deleted also depends on the time.
func (c *count) reuse(from kinds.Resource, stored storage.Object) bool {
	if c.previous == nil || stored.DeletionTimestamp != nil {
		return false
	}
	earlier, known := c.previous.object(keyOf(from, stored))
	if !known || earlier.resourceVersion != stored.ResourceVersion ||
		c.previous.members[stored.Namespace].namespace.ResourceVersion != c.members[stored.Namespace].namespace.ResourceVersion {
		return false
	}
	c.record(from, stored, earlier.usage)
	return true
}
