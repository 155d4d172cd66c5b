package offlineledger

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// WithQuotaStatus gives a quota that has no status one with nothing used. That is what a quota in a
// state file means; in a cluster it means that its usage has yet to be calculated.
func WithQuotaStatus(state facts.Cache) facts.Cache {
	return Edited(state, func(fact *gavelv1.Fact) *gavelv1.Fact { return editQuotas(fact, initializeStatus) })
}

func initializeStatus(quota *quotaapi.Quota) bool {
	if len(quota.Status.Total.Used) > 0 {
		return false
	}
	hard := quota.Spec.Quota.Hard
	quota.Status.Total = corev1.ResourceQuotaStatus{Hard: hard, Used: quotaapi.Zeros(quotaapi.Names(hard))}
	return true
}

// editQuotas returns a copy of a fact about quotas, with those for which edit returns true replaced.
// A quota that does not decode stays as it is, for the rule to report.
func editQuotas(fact *gavelv1.Fact, edit func(*quotaapi.Quota) bool) *gavelv1.Fact {
	if fact.GetFound() == nil || !quotaapi.IsKind(fact.GetQuery().GetObjects().GetKind()) {
		return fact
	}
	items := slices.Clone(fact.GetFound().GetItems())
	for i, item := range items {
		var quota quotaapi.Quota
		if json.Unmarshal([]byte(item.GetJson()), &quota) == nil && edit(&quota) {
			text, _ := json.Marshal(quota) // It has just been read from JSON.
			items[i] = gavelv1.JSONObject(string(text))
		}
	}
	return facts.Found(fact.GetQuery(), &gavelv1.Objects{Items: items, ClusterScoped: true})
}
