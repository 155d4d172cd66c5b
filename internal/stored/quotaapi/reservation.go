package quotaapi

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	quotamath "k8s.io/apiserver/pkg/quota/v1"
)

// The codes of a quota's denials, whether the rule or the ledger makes them.
const (
	CodeExceeded   = "QuotaExceeded"
	CodeNotCounted = "QuotaNotCounted"
)

// Key names writes of which at most one can be in storage at a time: the creates of one name, as
// "<resource>[.<group>]/<namespace>/<name>", or the updates of one version of an object, as the
// same followed by "/<resourceVersion>".
type Key string

const allowancePrefix = "allowances.gavel.dev//"

// AllowanceKey names what one replica has reserved ahead, for writes in any of the quota's namespaces.
func AllowanceKey(id string) Key { return Key(allowancePrefix + id) }

// IsAllowance reports whether the key is an AllowanceKey.
func (k Key) IsAllowance() bool { return strings.HasPrefix(string(k), allowancePrefix) }

// Write is a Key taken apart.
type Write struct {
	Resource  schema.GroupResource
	Namespace string
	Name      string
	// ResourceVersion is that of the object that an update replaces. It is empty for a create.
	ResourceVersion string
}

// Key returns the key that the write is reserved under.
func (w Write) Key() Key {
	key := w.Resource.String() + "/" + w.Namespace + "/" + w.Name
	if w.ResourceVersion != "" {
		key += "/" + w.ResourceVersion
	}
	return Key(key)
}

// Write takes the key apart.
func (k Key) Write() Write {
	var parts [4]string
	copy(parts[:], strings.SplitN(string(k), "/", len(parts)))
	return Write{schema.ParseGroupResource(parts[0]), parts[1], parts[2], parts[3]}
}

// Reservation is usage set aside for the writes of one Key, until a recount finds out what became of them.
type Reservation struct {
	// Amount is the most that any of the writes adds.
	Amount corev1.ResourceList `json:"amount"`
	// Counted is what an existing object of the same name uses. A create can only be stored once
	// that object is gone, so this much of Amount need not be held twice.
	Counted corev1.ResourceList `json:"counted,omitempty"`
	// UID is that of the object being created. It is empty for updates, and when several creates share the key.
	UID types.UID `json:"uid,omitempty"`
	// UIDs has those of the creates that share the key, less any that were seen to end. If neither field
	// is set for a create, its writes can only expire.
	UIDs []types.UID `json:"uids,omitempty"`
	// Nonce changes with each write that is admitted, which restarts the wait for expiry.
	Nonce string `json:"nonce"`
	// Provisional says that the room may soon be free: the write had yet to pass another quota, or may
	// be counted already, or this is an allowance.
	Provisional bool `json:"provisional,omitempty"`
}

// Creates returns the UIDs of the creates that may still be stored, or nothing if not all are known.
func (r Reservation) Creates() []types.UID {
	if r.UID != "" {
		return []types.UID{r.UID}
	}
	return r.UIDs
}

// Held is what the reservation keeps from other writes.
func (r Reservation) Held() corev1.ResourceList {
	if len(r.Counted) == 0 {
		return r.Amount
	}
	return quotamath.RemoveZeros(quotamath.SubtractWithNonNegativeResult(r.Amount, r.Counted))
}

// Reserved adds up what is held by the reservations that include accepts, or by all if it is nil.
func (s *Status) Reserved(include func(Key, Reservation) bool) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for key, reservation := range s.Reservations {
		if include == nil || include(key, reservation) {
			AddTo(sum, reservation.Held())
		}
	}
	return sum
}

// ReservedByNamespace adds up what is held for the writes in each namespace.
func (s *Status) ReservedByNamespace() map[string]corev1.ResourceList {
	sums := map[string]corev1.ResourceList{}
	for key, reservation := range s.Reservations {
		namespace := key.Write().Namespace
		if sums[namespace] == nil {
			sums[namespace] = corev1.ResourceList{}
		}
		AddTo(sums[namespace], reservation.Held())
	}
	return sums
}

// Demand is what one write asks of a quota.
type Demand struct {
	Key    Key
	Amount corev1.ResourceList
	Limit  corev1.ResourceList
}

// Excess returns the denial of a demand that does not fit beside what is used and reserved, or "".
func (q *Quota) Excess(demand Demand) string {
	return q.excess(demand, func(key Key, _ Reservation) bool { return key != demand.Key })
}

// CertainExcess is Excess if every provisional reservation were withdrawn.
func (q *Quota) CertainExcess(demand Demand) string {
	return q.excess(demand, func(key Key, other Reservation) bool { return key != demand.Key && !other.Provisional })
}

// FitsButForAllowances reports whether the demand would fit once every allowance is given back unspent.
func (q *Quota) FitsButForAllowances(demand Demand) bool {
	return q.excess(demand, func(key Key, _ Reservation) bool { return key != demand.Key && !key.IsAllowance() }) == ""
}

// FitsButForReservations reports whether the demand would fit if no recent write were stored.
func (q *Quota) FitsButForReservations(demand Demand) bool {
	return q.excess(demand, func(Key, Reservation) bool { return false }) == ""
}

func (q *Quota) excess(demand Demand, competes func(Key, Reservation) bool) string {
	own := q.Status.Reservations[demand.Key]
	held, needed := own.Held(), Reservation{Amount: demand.Amount, Counted: own.Counted}.Held()
	reserved := q.Status.Reserved(competes)
	taken := quotamath.Add(q.Status.Total.Used, reserved)
	after := quotamath.Add(taken, needed)

	var exceeded []corev1.ResourceName
	for _, name := range Names(needed) {
		limit, limited := demand.Limit[name]
		if need := needed[name]; limited && need.Cmp(held[name]) > 0 && limit.Cmp(after[name]) < 0 {
			exceeded = append(exceeded, name)
		}
	}
	if len(exceeded) == 0 {
		return ""
	}
	message := fmt.Sprintf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
		q.Name, Print(demand.Amount, exceeded), Print(taken, exceeded), Print(demand.Limit, exceeded))
	if inFlight := quotamath.RemoveZeros(quotamath.Mask(reserved, exceeded)); len(inFlight) > 0 {
		message += fmt.Sprintf(" (used includes %s reserved for recent writes)", Print(inFlight, Names(inFlight)))
	}
	return message
}

// NotCounted is the denial of a write whose names the quota has not counted yet.
func (q *Quota) NotCounted(names []corev1.ResourceName) string {
	return fmt.Sprintf("status unknown for quota: %s, resources: %s", q.Name, JoinNames(names))
}

// HasUsed reports whether every name has a count.
func (s *Status) HasUsed(names []corev1.ResourceName) bool {
	for _, name := range names {
		if _, counted := s.Total.Used[name]; !counted {
			return false
		}
	}
	return true
}
