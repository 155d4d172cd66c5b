package audit

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// miss reports a gap as an error too.
func (a *auditor) miss(gap report.Gap) {
	a.fail("%s", gap.Cause)
	a.report.Gaps = append(a.report.Gaps, gap)
}

func (a *auditor) missResource(listed kinds.Resource, interests []*gavelv1.Interest, err error) {
	rules := sets.New[string]()
	for _, interest := range interests {
		scopes, _ := auditable([]*gavelv1.Interest{interest})
		for _, scope := range scopes {
			if isIn(listed, scope) {
				rules.Insert(interest.GetRule())
			}
		}
	}
	const maxNamed = 10
	named := sets.List(rules)
	if len(named) > maxNamed {
		named = append(named[:maxNamed], fmt.Sprintf("%d more", len(named)-maxNamed))
	}
	a.miss(report.Gap{
		Cause:    fmt.Sprintf("cannot list %s: %v; unknown for them: %s", listed.GroupResource(), err, strings.Join(named, ", ")),
		Unlisted: &schema.GroupKind{Group: listed.Group, Kind: listed.Kind},
	})
}

// noteQuietGaps adds those that the warnings and the unknown findings tell of already.
func (a *auditor) noteQuietGaps(interests []*gavelv1.Interest) {
	for _, cause := range a.source.failures() {
		a.report.Gaps = append(a.report.Gaps, report.Gap{Cause: cause})
	}
	if len(a.MissingPolicies) > 0 {
		loaded := sets.New[string]()
		for _, interest := range interests {
			loaded.Insert(interest.GetRule())
		}
		a.report.Gaps = append(a.report.Gaps, report.Gap{Cause: strings.Join(a.MissingPolicies, "; "), Loaded: loaded})
	}
}
