package wire

import (
	corev1 "k8s.io/api/core/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// Charge writes a rule's charge. One that is not enforced carries no limit.
func Charge(rule string, charge rules.Charge, enforced bool) *gavelv1.Charge {
	ledger := charge.Ledger
	written := &gavelv1.Charge{
		Rule:   rule,
		Ledger: &gavelv1.Ledger{Kind: kindTo(ledger.Kind), Name: ledger.Name, Uid: string(ledger.UID), Generation: ledger.Generation},
		Amount: quantities(charge.Amount),
	}
	if enforced {
		written.Limit = quantities(charge.Limit)
	}
	return written
}

func quantities(list corev1.ResourceList) map[string]string {
	texts := make(map[string]string, len(list))
	for name, quantity := range list {
		texts[string(name)] = quantity.String()
	}
	return texts
}

// Claim writes a rule's claim.
func Claim(rule string, claim rules.Claim, enforced bool) *gavelv1.Claim {
	return &gavelv1.Claim{
		Rule: rule, Domain: claim.Domain, Value: claim.Value, Field: claim.Field,
		SharedInNamespace: claim.SharedInNamespace, Advisory: !enforced, Optional: claim.Optional,
	}
}
