package simulator

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// judgeChildren adds to a workload's outcome how all that is made from it fares.
func (r *run) judgeChildren(ctx context.Context, kind workload.Kind, w *write, own *admitted) error {
	outcome := &r.outcome
	merged := mergedFindings{outcome: outcome, places: map[FindingKey][]int{}}
	for i, finding := range outcome.Findings {
		merged.index(finding, i)
	}
	explained := sets.New[string]()
	c := controller{run: r, kind: kind, write: w, dryRun: !own.isStored() || w.terms.DryRun}
	c.judged = func(child *write, template string, result *admitted, copies int64) {
		outcome.Verdict = graver(outcome.Verdict, result.verdict)
		if result.verdict == gavelv1.Verdict_VERDICT_DENY {
			copies -= result.last.Admitted
		}
		for _, finding := range result.findings {
			if finding.GetField() != "" {
				finding.Field = fieldInOwner(finding.GetField(), child.object, template, w.object)
			}
			finding.Via = &gavelv1.Children{Kind: child.object.GetKind(), Name: cmp.Or(child.object.GetName(), child.generatedName), Count: max(copies, 1), Template: template}
			merged.add(finding, w.object.GetName())
		}
		if !explained.Has(template) {
			explained.Insert(template)
			for _, step := range result.steps {
				step.Child = child.object.GetKind()
				outcome.Steps = append(outcome.Steps, step)
			}
		}
		outcome.Caveats.NoNodes = outcome.Caveats.NoNodes || kind.Is(workload.DaemonSet) && result.last.Limited && r.cluster.remote == nil && len(r.cluster.state.nodes) == 0
	}
	return c.reconcile(ctx)
}

// fieldInOwner turns a field of a child into the one of its workload that it comes from. Items of lists go by their
// names, since controllers and mutations add others. One that the workload lacks has its name in place of an index.
func fieldInOwner(field string, child *unstructured.Unstructured, template string, owner *unstructured.Unstructured) string {
	path, err := fieldpath.Parse(field)
	if err != nil {
		return field
	}
	var inChild, inOwner any = child.Object, owner.Object
	templatePath, _ := fieldpath.Parse(template) // None is the whole object.
	for _, step := range templatePath {
		inOwner = member(inOwner, step)
	}
	var moved []string
	for _, step := range path {
		_, isItem := inChild.([]any)
		inChild = member(inChild, step)
		if isItem {
			own := itemLike(inChild, inOwner, step)
			moved, step = append(moved, "["+step+"]", "["+own+"]"), own
		}
		inOwner = member(inOwner, step)
	}
	var text strings.Builder
	for pair := range slices.Chunk(moved, 2) {
		before, after, found := strings.Cut(field, pair[0])
		if !found {
			break
		}
		text.WriteString(before + pair[1])
		field = after
	}
	return strings.TrimPrefix(template+"."+text.String()+field, ".")
}

func itemLike(item, list any, index string) string {
	name, _ := member(item, "name").(string)
	if name == "" || member(member(list, index), "name") == name {
		return index
	}
	items, _ := list.([]any)
	if at := slices.IndexFunc(items, func(other any) bool { return member(other, "name") == name }); at >= 0 {
		return strconv.Itoa(at)
	}
	return name
}

func member(value any, step string) any {
	switch value := value.(type) {
	case map[string]any:
		return value[step]
	case []any:
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(value) {
			return value[index]
		}
	}
	return nil
}

// mergedFindings shows one mistake once, whether a rule finds it in the workload, its ReplicaSet or each of its pods.
type mergedFindings struct {
	outcome *Outcome
	places  map[FindingKey][]int
}

// FindingKey is what two findings of one mistake share, whatever their words.
type FindingKey struct{ rule, binding, code, field string }

// KeyOf returns a finding's key.
func KeyOf(finding *gavelv1.Finding) FindingKey {
	return FindingKey{finding.GetRule(), finding.GetBinding(), finding.GetCode(), finding.GetField()}
}

func (m *mergedFindings) index(finding *gavelv1.Finding, place int) {
	m.places[KeyOf(finding)] = append(m.places[KeyOf(finding)], place)
}

func (m *mergedFindings) add(finding *gavelv1.Finding, ownerName string) {
	for _, place := range m.places[KeyOf(finding)] {
		known := m.outcome.Findings[place]
		switch {
		case !saysTheSame(known, finding, ownerName):
			continue
		case rank(finding) < rank(known):
			m.outcome.Findings[place] = finding
		case known.Via != nil && known.Via.Kind == finding.Via.Kind && rank(finding) == rank(known):
			known.Via.Count += finding.Via.Count
		}
		return
	}
	m.index(finding, len(m.outcome.Findings))
	m.outcome.Findings = append(m.outcome.Findings, finding)
}

func rank(finding *gavelv1.Finding) int { return slices.Index(severity.Levels, severity.Of(finding)) }

func saysTheSame(known, added *gavelv1.Finding, ownerName string) bool {
	if added.GetCode() == quotaapi.CodeExceeded {
		// Each pod finds more of the quota used.
		return known.Via != nil && known.Via.Kind == added.Via.Kind
	}
	// A message may name its object, and the engine may add a remark in brackets.
	plain := func(finding *gavelv1.Finding) string {
		if finding.Via == nil {
			return finding.GetMessage()
		}
		return strings.ReplaceAll(finding.GetMessage(), finding.Via.Name, ownerName)
	}
	a, b := plain(known), plain(added)
	return a == b || strings.HasPrefix(a, b+" (") || strings.HasPrefix(b, a+" (")
}
