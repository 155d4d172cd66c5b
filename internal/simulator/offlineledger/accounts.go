package offlineledger

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// usage has amounts by the name of their quota.
type usage map[string]corev1.ResourceList

func usageOf(decision *gavelv1.Decision) (usage, error) {
	used := usage{}
	for _, charge := range decision.GetCharges() {
		amount, err := quotaapi.ParseAmounts(charge.GetAmount())
		if err != nil {
			return nil, fmt.Errorf("the charge of rule %s: %w", charge.GetRule(), err)
		}
		name := charge.GetLedger().GetName()
		used[name] = quotamath.Max(used[name], amount)
	}
	return used, nil
}

func (u usage) times(count int64) usage {
	product := usage{}
	for quota, amount := range u {
		product[quota] = amount.DeepCopy()
		for name, quantity := range product[quota] {
			quantity.Mul(count)
			product[quota][name] = quantity
		}
	}
	return product
}

// account is what the run has added to one quota's usage, and what it has freed of the usage that the state gives.
type account struct{ charged, freed tally }

// tally counts an object once, however often it is given.
type tally struct {
	total    corev1.ResourceList
	byObject map[identity]corev1.ResourceList
}

func (t *tally) set(object identity, amount corev1.ResourceList) {
	if t.byObject == nil {
		t.byObject = map[identity]corev1.ResourceList{}
	}
	t.total = quotamath.Add(t.total, quotamath.Subtract(amount, t.byObject[object]))
	t.byObject[object] = amount
}

func (l *Ledger) accountOf(quota string) *account {
	if l.accounts[quota] == nil {
		l.accounts[quota] = &account{}
	}
	return l.accounts[quota]
}

func (l *Ledger) charge(used usage) {
	for quota, amount := range used {
		charged := &l.accountOf(quota).charged
		charged.set(l.deciding.identity, quotamath.Max(charged.byObject[l.deciding.identity], amount))
	}
}

// Free takes stored copies of a request's object out of their quotas' usage. Calling it again for the
// same object replaces the count, so 0 puts them back.
func (l *Ledger) Free(ctx context.Context, request *gavelv1.DecideRequest, copies int64) error {
	measured, err := l.decide(ctx, &gavelv1.DecideRequest{Admission: request.GetAdmission(), Now: request.GetNow(), Phase: gavelv1.Phase_PHASE_MEASURE})
	if err != nil {
		return err
	}
	each, err := usageOf(measured.Decision)
	for quota, amount := range each.times(copies) {
		l.accountOf(quota).freed.set(l.identify(request.GetAdmission()), amount)
	}
	return err
}

func (l *Ledger) addCharges(quota *quotaapi.Quota) bool {
	used, added := quota.Status.Total.Used, l.deciding.siblings[quota.Name]
	if earlier := l.accounts[quota.Name]; earlier != nil {
		// A quota without a status never counted what is freed.
		used = quotamath.SubtractWithNonNegativeResult(used, earlier.freed.total)
		added = quotamath.Add(added, quotamath.Subtract(earlier.charged.total, earlier.charged.byObject[l.deciding.identity]))
	}
	quota.Status.Total.Used = quotamath.Add(used, added)
	return added != nil
}
