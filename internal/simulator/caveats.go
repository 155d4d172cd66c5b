package simulator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// maxUnknownFields is how many are named for one document.
const maxUnknownFields = 100

// mistakesIn finds what an API server would refuse or drop, and what rules therefore do not see as it was meant.
func (j *Judge) mistakesIn(document *manifest.Document, of *objectType) (mistakes []manifest.Problem) {
	add := func(field, message string) {
		mistakes = append(mistakes, manifest.Problem{
			File: document.File, Line: document.LineOf(field), Field: field, Message: subjectOf(document) + ": " + message, Warning: true,
		})
	}
	kind := schema.FromAPIVersionAndKind(document.APIVersion, document.Kind)
	typed, _ := scheme.Scheme.New(kind) // Nothing is known of the lifecycle of a kind that it lacks.
	lifecycle, _ := typed.(kinds.Lifecycle)
	if why := j.cluster.release.WhyUnserved(kind, lifecycle); why != "" && (!of.custom || !of.hasResource()) {
		add("apiVersion", why)
	}
	if of.unserved {
		add("apiVersion", fmt.Sprintf("its CustomResourceDefinition does not serve %s", document.APIVersion))
	}
	if of.unknownFields == nil {
		return mistakes
	}
	parsed, err := jsondoc.Parse(string(document.JSON))
	if err != nil {
		return mistakes
	}
	object, _ := parsed.Root().Untyped().(map[string]any)
	unknown := of.unknownFields(object)
	for _, field := range unknown[:min(len(unknown), maxUnknownFields)] {
		if field.Field == "sops" {
			field.Message = manifest.Encrypted
		}
		add(field.Field, field.Error())
	}
	return mistakes
}

func (r *run) noteNotIdempotent(steps []*gavelv1.Step) {
	caveats := &r.outcome.Caveats
	for _, step := range steps {
		if step.GetNotIdempotent() == "" || caveats.NotIdempotent[step.GetRule()] != "" {
			continue
		}
		if caveats.NotIdempotent == nil {
			caveats.NotIdempotent = map[string]string{}
		}
		caveats.NotIdempotent[step.GetRule()] = step.GetNotIdempotent()
	}
}

func (r *run) rulesByMadeUpNamespace() []string {
	if r.madeUpNamespace == "" {
		return nil
	}
	readsNamespace := func(query *gavelv1.Query) bool {
		objects := query.GetObjects()
		return objects.GetName() == r.madeUpNamespace && factquery.KindOf(objects.GetKind()) == factquery.NamespaceKind
	}
	// The rule that charges quotas reads the Namespace only for their selectors.
	namesSuffice := func(query *gavelv1.Query) bool {
		return query.GetObjects().GetSelecting() != nil && !r.cluster.state.quotasReadLabels && r.cluster.remote == nil
	}
	rules := sets.New[string]()
	for _, step := range r.outcome.Steps {
		if slices.ContainsFunc(step.GetRead(), readsNamespace) && !slices.ContainsFunc(step.GetRead(), namesSuffice) {
			rules.Insert(step.GetRule())
		}
	}
	return sets.List(rules)
}

// rulesOnChildren lists the rules that may match what is made from a kind, and that no caveat has named yet.
func (j *Judge) rulesOnChildren(kind workload.Kind) sets.Set[string] {
	var made []schema.GroupResource
	if kind.Is(workload.StatefulSet) {
		made = append(made, schema.GroupResource{Resource: "persistentvolumeclaims"})
	}
	for child, makes := kind.Child(); makes; child, makes = child.Child() {
		made = append(made, child.GroupResource())
	}
	rules := sets.New[string]()
	for _, interest := range j.description.GetInterests() {
		for _, rule := range interest.GetResources() {
			if !j.onlyChildren.Has(interest.GetRule()) && slices.Contains(rule.GetOperations(), gavelv1.Operation_OPERATION_CREATE) &&
				slices.ContainsFunc(made, func(resource schema.GroupResource) bool { return resourcerule.Covers(rule, resource, "") }) {
				rules.Insert(interest.GetRule())
			}
		}
	}
	return rules
}

// noteRulesOnlyForChildren tries the candidates on a workload's children. Their resources alone do not tell,
// as selectors, exclusions and conditions may pass over the workload, or the pods too.
func (r *run) noteRulesOnlyForChildren(ctx context.Context, kind workload.Kind, w *write, candidates sets.Set[string]) error {
	type entry struct{ rule, binding string }
	skipped := sets.New[entry]()
	for _, step := range r.outcome.Steps {
		if candidates.Has(step.GetRule()) && step.GetOutcome() == gavelv1.Step_OUTCOME_SKIPPED && step.GetMismatch() != gavelv1.Step_MISMATCH_NAMESPACE_SELECTOR {
			skipped.Insert(entry{step.GetRule(), step.GetBinding()})
		}
	}
	for _, step := range r.outcome.Steps {
		if step.GetOutcome() != gavelv1.Step_OUTCOME_SKIPPED {
			skipped.Delete(entry{step.GetRule(), step.GetBinding()})
		}
	}
	if len(skipped) == 0 {
		return nil
	}
	met := sets.New[string]()
	// The probe has a run of its own, and must not change the names that are made up after it.
	defer func(serial int) { r.serial = serial }(r.serial)
	probe := &run{Judge: r.Judge, outcome: Outcome{Document: r.outcome.Document}, traced: true, madeUpNamespace: r.madeUpNamespace}
	c := controller{run: probe, kind: kind, write: w, dryRun: true, probing: true}
	c.judged = func(_ *write, _ string, result *admitted, _ int64) {
		for _, step := range result.steps {
			if skipped.Has(entry{step.GetRule(), step.GetBinding()}) {
				probe.outcome.Steps = append(probe.outcome.Steps, step)
				if step.GetOutcome() != gavelv1.Step_OUTCOME_SKIPPED {
					met.Insert(step.GetRule())
				}
			}
		}
	}
	// What cannot be made is an error only for those who ask for it.
	if err := c.reconcile(ctx); errors.Is(err, ErrNoServer) {
		return err
	}
	// The real Namespace might select these.
	met.Insert(probe.rulesByMadeUpNamespace()...)
	r.outcome.Caveats.OnlyChildren = sets.List(met)
	r.onlyChildren.Insert(r.outcome.Caveats.OnlyChildren...)
	return nil
}
