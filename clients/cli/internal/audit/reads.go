package audit

import (
	"slices"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// readsByRule leaves out the reads that give a rule no object of the cluster.
func readsByRule(reads []*gavelv1.Read) map[string][]*gavelv1.Read {
	byRule := map[string][]*gavelv1.Read{}
	for _, read := range reads {
		if read.GetSubject() == gavelv1.Read_SUBJECT_UNSPECIFIED && !read.GetLedger() {
			for _, rule := range read.GetRules() {
				byRule[rule] = append(byRule[rule], read)
			}
		}
	}
	return byRule
}

// traceReads notes on each finding which of the decision's facts its rule may have seen.
func (a *auditor) traceReads(result *report.Result, facts []*gavelv1.Fact) {
	for i := range result.Findings {
		finding := &result.Findings[i]
		if i > 0 && result.Findings[i-1].Rule == finding.Rule {
			finding.Reads = result.Findings[i-1].Reads
			continue
		}
		for _, fact := range facts {
			isEmpty := fact.GetFound() != nil && len(fact.GetFound().GetItems()) == 0
			mayHaveAsked := func(read *gavelv1.Read) bool {
				// A NamespacedRule's read names no namespace, but reaches only its own.
				return factquery.Covers(read, fact.GetQuery()) && (!read.GetNamespaced() || fact.GetQuery().GetObjects().GetNamespace() == result.Namespace)
			}
			if !isEmpty && slices.ContainsFunc(a.reads[finding.Rule], mayHaveAsked) {
				finding.Reads = append(finding.Reads, report.Read{
					Kind: factquery.ScopeOf(fact.GetQuery().GetObjects()).Kind.GroupKind(), Outside: isOutside(fact, result.Namespace), Failed: fact.GetFound() == nil,
				})
			}
		}
	}
}

func isOutside(fact *gavelv1.Fact, namespace string) bool {
	switch asked := factquery.ScopeOf(fact.GetQuery().GetObjects()); {
	case asked.Kind == factquery.NamespaceKind:
		return asked.Name != namespace
	case fact.GetFound().GetClusterScoped():
		return true
	case asked.Namespace != "" || fact.GetFound() == nil:
		return asked.Namespace != namespace
	default:
		return slices.ContainsFunc(fact.GetFound().GetItems(), func(object *gavelv1.Object) bool {
			item, err := factquery.NewItem(object.GetJson())
			return err != nil || item.Namespace != namespace
		})
	}
}
