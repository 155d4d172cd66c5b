package quotaapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestWarningsNameWhatIsNeverCharged(t *testing.T) {
	charged, quotas := []string{"pods", "persistentvolumeclaims", "leases"}, &gavelv1.ObjectQuery{Kind: &gavelv1.Kind{ApiVersion: "gavel.dev/v1", Kind: Kind.Kind}}
	policies := &gavelv1.DescribeResponse{
		Interests:  []*gavelv1.Interest{{SideEffects: true, Resources: []*gavelv1.ResourceRule{{Groups: []string{"*"}, Resources: charged}}}},
		Prefetches: []*gavelv1.Prefetch{{Query: &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: quotas}}, Resources: charged}},
	}
	priority := func(terms ...string) string {
		return "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: " + strings.Join(terms, "}, {scopeName: PriorityClass, operator: ") + "}]}"
	}
	for _, c := range []struct{ name, scopes, want string }{
		{"requests.cpu", priority("In, values: [high]"), ""},
		{"count/pods", "scopes: [BestEffort, Terminating]", ""},
		{"requests.storage", "scopes: [VolumeAttributesClass]", ""},
		{"requests.nvidia.com/gpu", "", ""},
		{"requests.storage", priority("In, values: [high]"), "scope PriorityClass selects only pods"},
		{"pods", "scopes: [VolumeAttributesClass]", "selects only persistentvolumeclaims"},
		{"pods", "scopes: [Terminating, NotTerminating]", "no pod is in both"},
		{"pods", "scopes: [Terminated]", `there is no scope "Terminated"`},
		{"pods", priority("In, values: [high]", "In, values: [low]"), "no class satisfies"},
		{"limits.memory", "scopes: [BestEffort]", "asks for no CPU or memory"},
		{"request.cpu", "", `did you mean "requests.cpu"`},
		{"count/deployments", "", "no such resource"},
		{"count/nodes", "", "in no namespace"},
		{"count/leases.coordination.k8s.io", "", "never sent"},
		{"count/jobs.batch", "", "no rule charges jobs.batch"},
	} {
		text := fmt.Sprintf("apiVersion: gavel.dev/v1\nkind: ClusterResourceQuota\nmetadata: {name: q}\nspec:\n  selector: {labels: {matchLabels: {a: b}}}\n"+
			"  quota:\n    hard:\n      %s: '1'\n    %s\n", c.name, c.scopes)
		for document, err := range manifest.Read("q.yaml", strings.NewReader(text)) {
			if err != nil {
				t.Fatal(err)
			}
			got := Warnings(document, policies)
			if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || got[0].Line != 8 || !strings.Contains(got[0].Message, c.want)) {
				t.Errorf("%s with %s: got %v, want %q", c.name, c.scopes, got, c.want)
			}
		}
	}
}
