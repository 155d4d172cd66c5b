// Package offlineledger is the ledger of an offline run: what one checked object takes is not there for the next.
//
// It judges nothing itself. It puts the earlier objects' effects into a request's facts, so that wording,
// modes and exceptions are the rules' own.
package offlineledger

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Ledger remembers what the objects admitted so far have taken. It is not safe for concurrent use.
type Ledger struct {
	decide   func(context.Context, *gavelv1.DecideRequest) (gavel.Result, error)
	accounts map[string]*account
	holders  map[claimKey]*holder
	unnamed  int

	// deciding is the object that facts are being looked up for.
	deciding struct {
		identity
		// siblings is what the copies before it have taken of each quota.
		siblings  usage
		conflicts []*holder
	}
}

type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

// A Decide reaches one decision, with the client's help.
type Decide func(client *gavel.Client, ctx context.Context, request *gavelv1.DecideRequest) (gavel.Result, error) //nolint:revive // It is the type of a method expression.

// New returns an empty ledger on top of a state, which takes the place of the client's source.
func New(client *gavel.Client, state facts.Cache, decide Decide) *Ledger {
	ledger := &Ledger{accounts: map[string]*account{}, holders: map[claimKey]*holder{}}
	client = client.WithSource(Edited(state, ledger.withEffects))
	ledger.decide = func(ctx context.Context, request *gavelv1.DecideRequest) (gavel.Result, error) {
		return decide(client, ctx, request)
	}
	return ledger
}

func (l *Ledger) withEffects(fact *gavelv1.Fact) *gavelv1.Fact {
	if len(l.accounts)+len(l.deciding.siblings) > 0 {
		fact = editQuotas(fact, l.addCharges)
	}
	return withHolders(fact, l.deciding.conflicts)
}

// Terms say how a request counts.
type Terms struct {
	// Copies is how many objects like this one are written, as a workload's pods are. With none, it need fit no quota.
	Copies int64
	// DryRun leaves the ledger as it was.
	DryRun bool
	// JoinsState says that the caller adds an admitted object to the state, where rules find its unique values.
	JoinsState bool
}

// Result is the decision on the first copy that is refused, or else on the last.
type Result struct {
	gavel.Result
	// Admitted counts the copies that are allowed.
	Admitted int64
	// Limited says that a quota limits the object.
	Limited bool
}

// Decide decides a request that comes after all those given before.
func (l *Ledger) Decide(ctx context.Context, request *gavelv1.DecideRequest, terms Terms) (Result, error) {
	l.deciding.identity, l.deciding.siblings, l.deciding.conflicts = l.identify(request.GetAdmission()), nil, nil
	first, err := l.decide(ctx, request)
	if err == nil {
		if l.deciding.conflicts = l.conflicts(first.Decision.GetClaims()); len(l.deciding.conflicts) > 0 {
			first, err = l.decide(ctx, request)
		}
	}
	if err != nil {
		return Result{}, err
	}
	each, err := usageOf(first.Decision)
	if err != nil {
		return Result{}, err
	}
	result := Result{Result: first, Limited: len(each) > 0 || slices.ContainsFunc(first.Decision.GetFindings(), exceedsQuota)}
	if terms.Copies == 0 {
		waiveLimits(first.Decision)
	}
	if terms.Copies == 0 || !first.Decision.GetAllowed() {
		return result, nil
	}
	if result.Admitted = terms.Copies; terms.Copies > 1 && len(each) > 0 {
		if result.Result, result.Admitted, err = l.decideCopies(ctx, request, each, terms.Copies); err != nil {
			return Result{}, err
		}
	}
	if terms.DryRun || request.GetAdmission().GetDryRun() {
		return result, nil
	}
	l.charge(each.times(result.Admitted))
	if terms.JoinsState {
		return result, nil
	}
	return result, l.hold(request.GetAdmission(), first.Decision)
}

// decideCopies finds how many copies fit, given that one does. It halves the range, as there may be millions.
func (l *Ledger) decideCopies(ctx context.Context, request *gavelv1.DecideRequest, each usage, copies int64) (deciding gavel.Result, fit int64, _ error) {
	fit = 1
	for tried, tooMany := copies, copies+1; fit+1 < tooMany; tried = (fit + tooMany) / 2 {
		l.deciding.siblings = each.times(tried - 1)
		result, err := l.decide(ctx, request)
		switch {
		case err != nil:
			return result, 0, err
		case !result.Decision.GetAllowed():
			deciding, tooMany = result, tried
		case tried == copies:
			return result, copies, nil
		default:
			fit = tried
		}
	}
	return deciding, fit, nil
}

func exceedsQuota(finding *gavelv1.Finding) bool { return finding.GetCode() == quotaapi.CodeExceeded }

func waiveLimits(decision *gavelv1.Decision) {
	if slices.ContainsFunc(decision.GetFindings(), exceedsQuota) {
		decision.Findings = slices.DeleteFunc(decision.GetFindings(), exceedsQuota)
		decision.Verdict = severity.Gravest(decision.GetFindings(), severity.Of).Verdict()
		decision.Allowed = decision.GetVerdict() == gavelv1.Verdict_VERDICT_ALLOW
	}
}

func (l *Ledger) identify(admission *gavelv1.Admission) identity {
	object := identity{factquery.KindOf(admission.GetTarget().GetKind()).GroupKind(), admission.GetNamespace(), admission.GetName()}
	if object.kind.Kind == "" || object.name == "" {
		var root jsondoc.Value
		if parsed, err := jsondoc.Parse(admission.GetObject().GetJson()); err == nil {
			root = parsed.Root()
		}
		object.kind = cmp.Or(object.kind, schema.FromAPIVersionAndKind(root.Member("apiVersion").Text(), root.Member("kind").Text()).GroupKind())
		object.namespace = cmp.Or(root.Get("metadata", "namespace").Text(), object.namespace)
		if object.name = cmp.Or(object.name, root.Get("metadata", "name").Text()); object.name == "" {
			l.unnamed++
			object.name = root.Get("metadata", "generateName").Text() + "#" + strconv.Itoa(l.unnamed)
		}
	}
	if object.kind == factquery.NamespaceKind.GroupKind() {
		object.namespace = ""
	}
	return object
}
