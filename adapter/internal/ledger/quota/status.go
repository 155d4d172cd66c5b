package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// The reasons of a quota's conditions.
const (
	reasonCounted         = "Counted"
	reasonCountFailed     = "CountFailed"
	reasonEnforced        = "Enforced"
	reasonInvalidSelector = "InvalidSelector"
	reasonUnknownName     = "UnknownResourceName"
	reasonNotCharged      = "ResourceNotCharged"
	reasonOutOfScope      = "ScopeNeverApplies"
	reasonOverLimit       = "OverLimit"
	reasonWithinLimits    = "WithinLimits"
)

// status returns what the count makes of the quota's latest status, but for the epoch and the namespaces.
// A failed count changes one condition and nothing else.
func (c *count) status(latest quotaapi.Status) quotaapi.Status {
	status := latest
	status.Conditions = slices.Clone(latest.Conditions)
	set := func(kind string, value metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: value, Reason: reason, Message: message, ObservedGeneration: c.quota.Generation,
		})
	}
	if c.err != nil {
		set(quotaapi.Counted, metav1.ConditionFalse, reasonCountFailed, c.err.Error())
		return status
	}
	status.ObservedGeneration = c.quota.Generation
	status.Total = c.summarize().total
	status.Reservations = c.outstanding(latest.Reservations)

	set(quotaapi.Counted, metav1.ConditionTrue, reasonCounted, "")
	switch {
	case c.selectorErr != nil:
		set(quotaapi.Enforced, metav1.ConditionFalse, reasonInvalidSelector, c.selectorErr.Error())
	case len(c.unenforced) > 0:
		var causes []string
		for _, limit := range c.unenforced {
			causes = append(causes, fmt.Sprintf("%s: %s", limit.name, limit.cause))
		}
		set(quotaapi.Enforced, metav1.ConditionFalse, c.unenforced[0].reason, strings.Join(causes, "; "))
	default:
		set(quotaapi.Enforced, metav1.ConditionTrue, reasonEnforced, "")
	}
	if within, over := quotamath.LessThanOrEqual(status.Total.Used, status.Total.Hard); within {
		set(quotaapi.Exceeded, metav1.ConditionFalse, reasonWithinLimits, "")
	} else {
		slices.Sort(over)
		set(quotaapi.Exceeded, metav1.ConditionTrue, reasonOverLimit,
			fmt.Sprintf("used: %s, limited: %s", quotaapi.Print(status.Total.Used, over), quotaapi.Print(status.Total.Hard, over)))
	}
	return status
}

// outstanding returns the reservations whose writes may have been stored after the list, or may yet be.
func (c *count) outstanding(reservations map[quotaapi.Key]quotaapi.Reservation) map[quotaapi.Key]quotaapi.Reservation {
	kept := map[quotaapi.Key]quotaapi.Reservation{}
	for key, entry := range reservations {
		replaced := key.Write().ResourceVersion
		listed, exists := c.object(objectKey(key))
		// Only for a reservation older than the list does absence from the list mean anything.
		earlier, predatesList := c.earlier[key]
		predatesList = predatesList && earlier.nonce == entry.Nonce
		open := slices.DeleteFunc(slices.Clone(entry.Creates()), func(uid types.UID) bool { return exists && listed.uid == uid || c.isDeleted(uid) })

		switch {
		case predatesList && earlier.expired:
		case replaced == "" && len(entry.Creates()) > 0 && len(open) == 0:
		case replaced == "":
			if entry.UID == "" {
				entry.UIDs = open
			}
			entry.Counted = quotamath.Mask(listed.usage, quotamath.ResourceNames(entry.Amount))
			kept[key] = entry
		case predatesList && listed.resourceVersion != replaced:
		case isLater(listed.resourceVersion, replaced):
		default:
			kept[key] = entry
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(kept)), func(key quotaapi.Key) bool { return key.IsAllowance() && key != wantedKey }) {
		delete(kept, wantedKey)
	}
	return kept
}

// isLater is false for resource versions that have no order, as an aggregated API's may not.
func isLater(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}
