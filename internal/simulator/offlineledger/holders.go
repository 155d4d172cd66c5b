package offlineledger

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

type claimKey struct{ rule, domain, value string }

func keyOf(claim *gavelv1.Claim) claimKey {
	return claimKey{claim.GetRule(), claim.GetDomain(), claim.GetValue()}
}

// holder is an object that has a unique value and is not in the state, as it would be stored.
type holder struct {
	identity
	json string
}

// hold gives the decision's claims to the object being decided.
func (l *Ledger) hold(admission *gavelv1.Admission, decision *gavelv1.Decision) error {
	if len(decision.GetClaims()) == 0 {
		return nil
	}
	text, err := jsonpatch.Patched([]byte(admission.GetObject().GetJson()), decision.GetJsonPatch())
	if err != nil {
		return err
	}
	var object unstructured.Unstructured
	if err := kjson.Unmarshal(text, &object.Object); err != nil {
		return fmt.Errorf("reading the admitted object: %w", err)
	}
	if kind := admission.GetTarget().GetKind(); kind != nil {
		object.SetGroupVersionKind(factquery.KindOf(kind))
	}
	object.SetNamespace(l.deciding.namespace)
	object.SetName(l.deciding.name)
	if text, err = object.MarshalJSON(); err != nil {
		return err
	}
	admitted := &holder{l.deciding.identity, string(text)}
	for _, claim := range decision.GetClaims() {
		if l.holders[keyOf(claim)] == nil {
			l.holders[keyOf(claim)] = admitted
		}
	}
	return nil
}

// conflicts are the other objects that hold any of the values.
func (l *Ledger) conflicts(claims []*gavelv1.Claim) (conflicts []*holder) {
	for _, claim := range claims {
		if other := l.holders[keyOf(claim)]; other != nil && other.identity != l.deciding.identity && !slices.Contains(conflicts, other) {
			conflicts = append(conflicts, other)
		}
	}
	return conflicts
}

// withHolders adds objects to the answer of a search by value, which is how a rule finds other holders.
func withHolders(fact *gavelv1.Fact, holders []*holder) *gavelv1.Fact {
	query := fact.GetQuery().GetObjects()
	for _, object := range holders {
		if query.GetHaving() != nil && object.kind == factquery.KindOf(query.GetKind()).GroupKind() {
			items := append(slices.Clip(fact.GetFound().GetItems()), gavelv1.JSONObject(object.json))
			fact = facts.Found(fact.GetQuery(), &gavelv1.Objects{Items: items, ClusterScoped: object.namespace == ""})
		}
	}
	return fact
}
