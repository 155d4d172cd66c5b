package factcache

import (
	"cmp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestPlan(t *testing.T) {
	fields := func(paths ...string) []string { return paths }
	for name, c := range map[string]struct {
		reads []*gavelv1.Read
		want  string
	}{
		"fresh reads and access reviews need no cache": {[]*gavelv1.Read{{Kind: route, Fresh: true}, {Subject: gavelv1.Read_SUBJECT_ACCESS}}, ""},
		"reads of one scope share a cache": {
			[]*gavelv1.Read{{Kind: route, Fields: fields("a")}, {Kind: route, Fields: fields("b"), Indexes: fields("c")}}, "Route/: a b c;",
		},
		"a read of whole objects widens it": {[]*gavelv1.Read{{Kind: route, Fields: fields("a")}, {Kind: route}}, "Route/: all;"},
		"a narrow cache comes first, and has the wide one's fields": {
			[]*gavelv1.Read{{Kind: route, Fields: fields("a")}, {Kind: route, Namespace: "shop", Fields: fields("b")}}, "Route/shop: a b;Route/: a;",
		},
		"a path that does not parse keeps everything": {[]*gavelv1.Read{{Kind: route, Fields: fields("a[")}}, "Route/: all;"},
		"Namespaces keep their annotations":           {[]*gavelv1.Read{{Kind: namespace, Fields: fields("a")}}, "Namespace/: a metadata.annotations;"},
		"the ledger's kind is also kept whole":        {[]*gavelv1.Read{{Kind: budget, Fields: fields("a"), Ledger: true}}, "Budget/: a +whole;"},
	} {
		got := ""
		for _, spec := range plan(c.reads) {
			kept := sets.New[string]()
			for _, path := range spec.Fields {
				kept.Insert(strings.Join(path, "."))
			}
			got += spec.Scope.Kind.Kind + "/" + spec.Scope.Namespace + ": " + cmp.Or(strings.Join(sets.List(kept), " "), "all")
			if spec.Whole {
				got += " +whole"
			}
			got += ";"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
