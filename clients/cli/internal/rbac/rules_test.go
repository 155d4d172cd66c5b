package rbac

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/leastrole"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestRules(t *testing.T) {
	configMap := &gavelv1.Kind{ApiVersion: "v1", Kind: "ConfigMap"}
	matching := func(sideEffects bool, group string, resources ...string) []*gavelv1.Interest {
		return []*gavelv1.Interest{{SideEffects: sideEffects, Resources: []*gavelv1.ResourceRule{{Groups: []string{group}, Resources: resources}}}}
	}
	for name, test := range map[string]struct {
		reads     []*gavelv1.Read
		interests []*gavelv1.Interest
		want      []string
	}{
		"matching alone needs nothing": {interests: matching(false, "", "pods")},
		"one named object": {
			reads: []*gavelv1.Read{{Kind: configMap, Name: "limits"}},
			want:  []string{"/configmaps [limits] [get list watch]"},
		},
		"a selector is never read by name": {
			reads: []*gavelv1.Read{{Kind: configMap, LabelSelector: "a=b"}},
			want:  []string{"/configmaps [] [list watch]"},
		},
		"a fresh read is never watched": {
			reads: []*gavelv1.Read{{Kind: configMap, Fresh: true}},
			want:  []string{"/configmaps [] [get]"},
		},
		"a wider grant is not repeated": {
			reads: []*gavelv1.Read{{Kind: configMap, Fresh: true}, {Kind: configMap, Name: "limits"}},
			want:  []string{"/configmaps [] [get]", "/configmaps [limits] [list watch]"},
		},
		"access reviews and schemas": {
			reads: []*gavelv1.Read{{Subject: gavelv1.Read_SUBJECT_ACCESS}, {Subject: gavelv1.Read_SUBJECT_SCHEMA}},
			want: []string{
				"apiextensions.k8s.io/customresourcedefinitions [] [get list watch]",
				"authorization.k8s.io/subjectaccessreviews [] [create]",
			},
		},
		"a quota": {
			reads:     []*gavelv1.Read{{Kind: &gavelv1.Kind{ApiVersion: "gavel.dev/v1", Kind: "ClusterResourceQuota"}, Ledger: true}},
			interests: matching(true, "", "pods", "pods/resize"),
			want: []string{
				"/namespaces [] [list watch]",
				"/pods [] [get list watch]",
				"coordination.k8s.io/leases [] [create]",
				"coordination.k8s.io/leases [gavel-ledger] [get update]",
				"gavel.dev/clusterresourcequotas [] [get list watch]",
				"gavel.dev/clusterresourcequotas/status [] [update]",
				"gavel.dev/valueclaims [] [create delete get list update watch]",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plurals, err := LoadPlurals(nil, nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, rule := range leastrole.Rules(&gavelv1.DescribeResponse{Reads: test.reads, Interests: test.interests}, plurals.Of, false) {
				got = append(got, fmt.Sprint(rule.APIGroups[0], "/", rule.Resources[0], " ", rule.ResourceNames, rule.Verbs))
			}
			if diff := cmp.Diff(test.want, got); diff != "" || len(plurals.Guesses) > 0 {
				t.Errorf("guesses %q, rules (-want +got):\n%s", plurals.Guesses, diff)
			}
		})
	}
}

func TestPluralsComeFromCRDsOrAreSaidToBeGuessed(t *testing.T) {
	plurals, err := LoadPlurals(nil, []string{"-"}, strings.NewReader(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mice.example.com}
spec: {group: example.com, scope: Cluster, names: {kind: Mouse, plural: mice}, versions: [{name: v1}]}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := plurals.Of(schema.GroupKind{Group: "example.com", Kind: "Mouse"}); got != "mice" || len(plurals.Guesses) > 0 {
		t.Errorf("got %q with guesses %q, want mice from the CRD", got, plurals.Guesses)
	}
	goose := schema.GroupKind{Group: "example.com", Kind: "Goose"}
	plurals.Of(goose)
	if got := plurals.Of(goose); got != "gooses" || len(plurals.Guesses) != 1 || !strings.Contains(plurals.Guesses[0], "Goose.example.com") {
		t.Errorf("got %q with guesses %q, want one guess that names the kind", got, plurals.Guesses)
	}
}
