package callers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/simulator/manifestcall"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A dry run shows the denials, the warnings and the mutated object, so no more than those is ever answered.
// A caller who could not make that dry run gets them only where they cannot quote what it may not read.

// answer is what may quote a fact.
type answer struct {
	findings []*gavelv1.Finding
	facts    []*gavelv1.Fact
	// mutated is of the answer's own object, and anyMutated of another whose words it borrows.
	mutated, anyMutated bool
	// noPatch says why the mutated object is withheld, if it is.
	noPatch string
}

func withheld(what, source string) string {
	return fmt.Sprintf("the %s is withheld, since it may quote %s, which you may not read", what, source)
}

var dryRunVerbs = map[gavelv1.Operation][]string{
	gavelv1.Operation_OPERATION_CREATE: {"create"},
	gavelv1.Operation_OPERATION_UPDATE: {"update", "patch"},
	gavelv1.Operation_OPERATION_DELETE: {"delete"},
}

// Withhold implements manifestcall.Guard.
func (g *guard) Withhold(ctx context.Context, judge *simulator.Judge, outcome *simulator.Outcome) error {
	if g.seesAll {
		return nil
	}
	withholdEffects(outcome.Last)
	outcome.Caveats.NotIdempotent = nil
	outcome.Caveats.OnlyChildren = make([]string, min(1, len(outcome.Caveats.OnlyChildren)))
	shown := answer{findings: slices.DeleteFunc(outcome.Findings, isSilent), facts: outcome.Facts, mutated: !slices.Equal(outcome.Received, outcome.Final)}
	if outcome.Findings = shown.findings; len(shown.findings) == 0 && !shown.mutated {
		return nil
	}
	var ownDryRun, podsDryRun bool
	var err error
	// A review can say what no real request could.
	if !simulator.IsReview(outcome.Document) {
		if ownDryRun, err = g.may(ctx, outcome.Resource, outcome.Namespace, dryRunVerbs[outcome.Operation]...); err == nil && ownDryRun {
			podsDryRun, err = g.may(ctx, workload.Pod.GroupResource(), outcome.Namespace, "create")
		}
		if err == nil && !ownDryRun {
			err = g.withholdStored(ctx, judge, outcome, &shown)
		}
	}
	inDryRun := func(finding *gavelv1.Finding) bool { return podsDryRun || ownDryRun && finding.GetVia() == nil }
	if err == nil {
		err = g.withhold(ctx, &shown, inDryRun)
	}
	if err == nil {
		err = g.withholdAdditions(ctx, outcome, &shown, inDryRun)
	}
	// How often one is repeated would count the pods.
	said := sets.New[string]()
	outcome.Findings = slices.DeleteFunc(shown.findings, func(finding *gavelv1.Finding) bool {
		text := finding.String()
		defer said.Insert(text)
		return finding.GetVia() != nil && said.Has(text)
	})
	if shown.noPatch != "" && shown.mutated {
		outcome.Final = outcome.Received
		outcome.Caveats.Mistakes = append(outcome.Caveats.Mistakes, manifest.Problem{Message: shown.noPatch})
	}
	return err
}

// withholdAdditions looks for the values themselves, since nearly every pod has some and few rules quote them.
func (g *guard) withholdAdditions(ctx context.Context, outcome *simulator.Outcome, shown *answer, inDryRun func(*gavelv1.Finding) bool) error {
	for _, addition := range outcome.Additions {
		readable, err := g.may(ctx, addition.From, addition.Namespace, "get", "list")
		if err != nil {
			return err
		} else if readable {
			continue
		}
		quotes := func(text string) bool {
			return slices.ContainsFunc(addition.Values, func(value string) bool { return strings.Contains(text, value) })
		}
		source, ofNodes := "one of the "+addition.From.Resource, addition.From.Resource == "nodes"
		for _, finding := range shown.findings {
			// No dry run tells where a DaemonSet's pods would go.
			if ofNodes {
				withholdCount(finding, outcome)
			}
			if (ofNodes || !inDryRun(finding)) && finding.GetCode() != quotaapi.CodeExceeded && quotes(finding.GetMessage()) {
				finding.Message = withheld("message", source)
			}
		}
		if shown.mutated && !inDryRun(&gavelv1.Finding{}) && quotes(string(outcome.Final)) && !quotes(string(outcome.Document.JSON)) {
			shown.noPatch = withheld("patch", source)
		}
	}
	return nil
}

// withholdCount takes a child's name too, which may hold its index.
func withholdCount(finding *gavelv1.Finding, outcome *simulator.Outcome) {
	if via := finding.GetVia(); via != nil {
		finding.Message = strings.ReplaceAll(finding.GetMessage(), via.GetName(), outcome.Name)
		via.Name, via.Count = outcome.Name, 1
	}
}

func isSilent(finding *gavelv1.Finding) bool {
	return !finding.GetUnknown() && !slices.ContainsFunc(finding.GetActions(), func(action gavelv1.Action) bool { return action != gavelv1.Action_ACTION_AUDIT })
}

func withholdEffects(decision *gavelv1.Decision) {
	if decision != nil {
		decision.Charges, decision.Claims, decision.AuditAnnotations = nil, nil, nil
	}
}

// withholdStored keeps of an update only the words and the patch that a create would get too.
func (g *guard) withholdStored(ctx context.Context, judge *simulator.Judge, outcome *simulator.Outcome, shown *answer) error {
	if outcome.Operation != gavelv1.Operation_OPERATION_UPDATE && outcome.Operation != gavelv1.Operation_OPERATION_DELETE {
		return nil
	}
	if mayGet, err := g.may(ctx, outcome.Resource, outcome.Namespace, "get"); mayGet || err != nil {
		return err
	}
	const source = "the stored object"
	created, err := judge.TryCreate(ctx, outcome.Document)
	if errors.Is(err, simulator.ErrNoServer) {
		return manifestcall.Unavailable(err)
	} else if err != nil {
		created = &simulator.Outcome{}
	}
	shown.facts = slices.Concat(shown.facts, created.Facts)
	shown.anyMutated = !slices.Equal(created.Received, created.Final)
	if shown.mutated && manifestcall.PatchOf(outcome) != manifestcall.PatchOf(created) {
		shown.noPatch = withheld("patch", source)
	}
	written := sync.OnceValue(func() jsondoc.Value { return simulator.Parsed(outcome.Document.JSON) })
	onCreate := map[simulator.FindingKey][]*gavelv1.Finding{}
	for _, finding := range slices.DeleteFunc(created.Findings, isSilent) {
		key := simulator.KeyOf(finding)
		onCreate[key] = append(onCreate[key], finding)
	}
	for _, finding := range shown.findings {
		twins := onCreate[simulator.KeyOf(finding)]
		switch {
		case finding.GetRule() == simulator.Gavel, finding.GetCode() == quotaapi.CodeExceeded:
		case slices.ContainsFunc(twins, func(twin *gavelv1.Finding) bool { return twin.GetMessage() == finding.GetMessage() }):
		case len(twins) == 1 && !g.namesHolder.Has(twins[0]):
			finding.Message = twins[0].GetMessage()
		default:
			finding.Message = withheld("message", source)
			if !hasField(written(), finding.GetField()) {
				finding.Field = ""
			}
		}
		withholdCount(finding, outcome) // It follows from the stored number of replicas.
	}
	return nil
}

// hasField reports whether the caller wrote a field itself. Another might be named after a key of what it may not read.
func hasField(written jsondoc.Value, field string) bool {
	path, err := fieldpath.Parse(field)
	return err == nil && path.Get(written).IsSet()
}

// withhold takes out what may quote a fact that the caller may not read, unless a dry run would show it.
func (g *guard) withhold(ctx context.Context, shown *answer, inDryRun func(*gavelv1.Finding) bool) error {
	shown.findings = slices.DeleteFunc(shown.findings, isSilent)
	patchInDryRun := inDryRun(&gavelv1.Finding{})
	if patchInDryRun && !slices.ContainsFunc(shown.findings, func(finding *gavelv1.Finding) bool { return !inDryRun(finding) }) {
		return nil
	}
	// Any later rule may quote what a mutation has copied into an object.
	var copied string
	if shown.mutated || shown.anyMutated || slices.ContainsFunc(shown.findings, func(finding *gavelv1.Finding) bool { return finding.GetVia() != nil }) {
		mutating := sets.New[string]()
		for _, interest := range g.Policies.Description().GetInterests() {
			if interest.GetPhase() == gavelv1.Phase_PHASE_MUTATE {
				mutating.Insert(interest.GetRule())
			}
		}
		var err error
		if copied, err = g.unreadable(ctx, shown.facts, mutating); err != nil {
			return err
		}
	}
	if copied != "" && shown.mutated && !patchInDryRun {
		shown.noPatch = withheld("patch", copied)
	}
	byRule := map[string]string{}
	for _, finding := range shown.findings {
		if inDryRun(finding) || finding.GetRule() == simulator.Gavel {
			continue
		}
		source, known := byRule[finding.GetRule()]
		if !known {
			var err error
			if source, err = g.unreadable(ctx, shown.facts, sets.New(finding.GetRule())); err != nil {
				return err
			}
			byRule[finding.GetRule()] = source
		}
		switch {
		case copied != "":
			finding.Field, finding.Message = "", withheld("message", copied)
		case source != "":
			finding.Message = withheld("message", source)
		case g.namesHolder.Has(finding):
			finding.Message = withheld("message", "the value's holder")
		}
	}
	return nil
}

// unreadable names the kind of an object that one of the rules may have read, and the caller may not. It gives "" if there is none.
func (g *guard) unreadable(ctx context.Context, facts []*gavelv1.Fact, rules sets.Set[string]) (string, error) {
	for _, read := range g.Policies.Description().GetReads() {
		// Whoever may ask about a namespace could find out by asking how much of its quotas is left.
		if read.GetSubject() != gavelv1.Read_SUBJECT_UNSPECIFIED || read.GetLedger() || !rules.HasAny(read.GetRules()...) {
			continue
		}
		for _, fact := range facts {
			if len(fact.GetFound().GetItems()) == 0 || !factquery.Covers(read, fact.GetQuery()) {
				continue
			}
			if readable, err := g.mayRead(ctx, fact); !readable {
				return "an object of kind " + read.GetKind().GetKind(), err
			}
		}
	}
	return "", nil
}

func (g *guard) mayRead(ctx context.Context, fact *gavelv1.Fact) (bool, error) {
	query := fact.GetQuery().GetObjects()
	resource, err := g.resourceOf(ctx, factquery.KindOf(query.GetKind()))
	if err != nil {
		return false, nil //nolint:nilerr // What cannot be checked is withheld.
	}
	verbs := []string{"list"}
	if query.GetName() != "" {
		verbs = []string{"get", "list"}
	}
	if resource.GroupVersionKind() == factquery.NamespaceKind && query.GetName() != "" {
		// A RoleBinding can give get on its own Namespace.
		return g.may(ctx, resource.GroupResource(), query.GetName(), "get")
	}
	if everywhere, err := g.may(ctx, resource.GroupResource(), "", verbs...); everywhere || err != nil || !resource.Namespaced {
		return everywhere, err
	}
	for _, object := range fact.GetFound().GetItems() {
		item, err := factquery.NewItem(object.GetJson())
		if err != nil {
			return false, nil //nolint:nilerr // As above.
		}
		if allowed, err := g.may(ctx, resource.GroupResource(), item.Namespace, verbs...); !allowed {
			return false, err
		}
	}
	return true, nil
}
