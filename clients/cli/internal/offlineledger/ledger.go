// Package offlineledger is the ledger of an offline run: what one checked object takes is not there for the next.
//
// It judges nothing itself. It puts the earlier objects' effects into a request's facts and has it
// decided again, so that wording, modes and exceptions are the rules' own.
package offlineledger

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Ledger remembers what the objects admitted so far have taken. It is not safe for concurrent use.
type Ledger struct {
	client   *gavel.Client
	accounts map[string]*account
	holders  map[claimKey]*admitted
	unnamed  int
}

// account is what was charged to one quota. An object that is given twice is stored once.
type account struct {
	total    corev1.ResourceList
	byObject map[identity]corev1.ResourceList
}

type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

type claimKey struct{ rule, domain, value string }

func keyOf(claim *gavelv1.Claim) claimKey {
	return claimKey{claim.GetRule(), claim.GetDomain(), claim.GetValue()}
}

// admitted is an object as it would be stored.
type admitted struct {
	identity
	json string
}

// New returns an empty ledger that decides with the decider.
func New(decider gavel.Decider) *Ledger {
	return &Ledger{client: gavel.NewClient(decider, nil), accounts: map[string]*account{}, holders: map[claimKey]*admitted{}}
}

// Admit returns the result of a request that comes after all those given before. Call it in input order.
func (l *Ledger) Admit(ctx context.Context, request *gavelv1.DecideRequest, result gavel.Result) (gavel.Result, error) {
	if !hasEffects(result.Decision) {
		return result, nil
	}
	object, err := l.stored(request.GetAdmission(), result.Decision)
	if err != nil {
		return gavel.Result{}, err
	}
	conflicts := l.conflicts(object, result.Decision.GetClaims())
	charged := slices.ContainsFunc(result.Decision.GetCharges(), func(charge *gavelv1.Charge) bool {
		return l.accounts[charge.GetLedger().GetName()] != nil
	})
	if charged || len(conflicts) > 0 {
		again := &gavelv1.DecideRequest{Admission: request.GetAdmission(), Phase: request.GetPhase(), Now: result.Decision.GetNow(), Explain: request.GetExplain()}
		for _, fact := range result.Facts {
			fact = editQuotas(fact, func(quota *quotaapi.Quota) bool { return l.addCharges(quota, object.identity) })
			again.Facts = append(again.Facts, withObjects(fact, conflicts))
		}
		if result, err = l.client.Decide(ctx, again); err != nil {
			return gavel.Result{}, err
		}
	}
	if !hasEffects(result.Decision) || request.GetAdmission().GetDryRun() {
		return result, nil
	}
	return result, l.record(object, result.Decision)
}

func hasEffects(decision *gavelv1.Decision) bool {
	return decision.GetAllowed() && len(decision.GetCharges())+len(decision.GetClaims()) > 0
}

func (l *Ledger) stored(admission *gavelv1.Admission, decision *gavelv1.Decision) (*admitted, error) {
	text, err := objectdiff.Apply([]byte(admission.GetObject().GetJson()), decision.GetJsonPatch())
	if err != nil {
		return nil, err
	}
	var object unstructured.Unstructured
	if err := kjson.Unmarshal(text, &object.Object); err != nil {
		return nil, fmt.Errorf("reading the admitted object: %w", err)
	}
	if kind := admission.GetTarget().GetKind(); kind != nil {
		object.SetGroupVersionKind(schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind()))
	}
	kind := object.GroupVersionKind().GroupKind()
	if object.GetNamespace() == "" && kind != (schema.GroupKind{Kind: "Namespace"}) {
		object.SetNamespace(admission.GetNamespace())
	}
	if object.GetName() == "" {
		l.unnamed++
		object.SetName(object.GetGenerateName() + "#" + strconv.Itoa(l.unnamed))
	}
	text, err = object.MarshalJSON()
	return &admitted{identity{kind, object.GetNamespace(), object.GetName()}, string(text)}, err
}

// conflicts are the other objects that hold any of the values.
func (l *Ledger) conflicts(object *admitted, claims []*gavelv1.Claim) (conflicts []*admitted) {
	for _, claim := range claims {
		if holder := l.holders[keyOf(claim)]; holder != nil && holder.identity != object.identity && !slices.Contains(conflicts, holder) {
			conflicts = append(conflicts, holder)
		}
	}
	return conflicts
}

// withObjects adds objects to the answer of a search by value, which is how a rule finds other holders.
func withObjects(fact *gavelv1.Fact, objects []*admitted) *gavelv1.Fact {
	query := fact.GetQuery().GetObjects()
	kind := schema.FromAPIVersionAndKind(query.GetKind().GetApiVersion(), query.GetKind().GetKind()).GroupKind()
	for _, object := range objects {
		if query.GetHaving() != nil && object.kind == kind {
			items := append(slices.Clip(fact.GetFound().GetItems()), gavelv1.JSONObject(object.json))
			fact = facts.Found(fact.GetQuery(), &gavelv1.Objects{Items: items, ClusterScoped: object.namespace == ""})
		}
	}
	return fact
}

func (l *Ledger) addCharges(quota *quotaapi.Quota, except identity) bool {
	earlier := l.accounts[quota.Name]
	if earlier == nil {
		return false
	}
	quota.Status.Total.Used = quotamath.Add(quota.Status.Total.Used, quotamath.Subtract(earlier.total, earlier.byObject[except]))
	return true
}

func (l *Ledger) record(object *admitted, decision *gavelv1.Decision) error {
	for _, claim := range decision.GetClaims() {
		if l.holders[keyOf(claim)] == nil {
			l.holders[keyOf(claim)] = object
		}
	}
	for _, charge := range decision.GetCharges() {
		amount, err := quotaapi.ParseAmounts(charge.GetAmount())
		if err != nil {
			return fmt.Errorf("the charge of rule %s: %w", charge.GetRule(), err)
		}
		name := charge.GetLedger().GetName()
		if l.accounts[name] == nil {
			l.accounts[name] = &account{byObject: map[identity]corev1.ResourceList{}}
		}
		charged := l.accounts[name]
		before := charged.byObject[object.identity]
		charged.byObject[object.identity] = quotamath.Max(before, amount)
		charged.total = quotamath.Add(charged.total, quotamath.Subtract(charged.byObject[object.identity], before))
	}
	return nil
}
