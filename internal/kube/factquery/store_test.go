package factquery

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var thingKind = schema.GroupVersionKind{Version: "v1", Kind: "Thing"}

func mustItem(t testing.TB, format string, args ...any) *Item {
	t.Helper()
	item, err := NewItem(fmt.Sprintf(format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return item
}

func selectingQuery(namespace string) *gavelv1.ObjectQuery {
	return &gavelv1.ObjectQuery{Filter: &gavelv1.ObjectQuery_Selecting{
		Selecting: &gavelv1.NamespaceSelection{Namespace: namespace, LabelsPath: "spec.selector"},
	}}
}

// A model that scans plain values checks that indexes and remembered selections follow every change.
func TestStoreAgreesWithAScanThroughChanges(t *testing.T) {
	type thing struct{ label, host, selects, json string }
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() string { return string(rune('a' + random.IntN(3))) }
	store, model := NewStore(thingKind, true), map[Key]thing{}
	for step := range 2000 {
		key := Key{pick(), pick()}
		if random.IntN(4) == 0 {
			store.Delete(key)
			delete(model, key)
		} else {
			next := thing{label: pick(), host: pick(), selects: pick()}
			item := mustItem(t, `{"metadata":{"namespace":%q,"name":%q,"labels":{"l":%q}},"spec":{"hosts":[%q,%[4]q],"selector":{"matchLabels":{"team":%q}}},"step":%d}`,
				key.Namespace, key.Name, next.label, next.host, next.selects, step)
			next.json = item.JSON()
			store.Put(item)
			model[key] = next
		}

		value := pick()
		team := mustItem(t, `{"metadata":{"name":"shop","labels":{"team":%q}}}`, value)
		for query, matches := range map[*gavelv1.ObjectQuery]func(Key) bool{
			{Namespace: value}: func(key Key) bool { return key.Namespace == value },
			{Filter: &gavelv1.ObjectQuery_Name{Name: value}}:                          func(key Key) bool { return key.Name == value },
			{Filter: &gavelv1.ObjectQuery_LabelSelector{LabelSelector: "l=" + value}}: func(key Key) bool { return model[key].label == value },
			{Filter: &gavelv1.ObjectQuery_Having{Having: &gavelv1.PathMatch{Path: "spec.hosts[*]", Values: []string{value}}}}: func(key Key) bool {
				return model[key].host == value
			},
			selectingQuery("shop"): func(key Key) bool { return model[key].selects == value },
		} {
			var got, want []string
			for key := range maps.Keys(model) {
				if matches(key) {
					want = append(want, model[key].json)
				}
			}
			slices.Sort(want) // Each starts with its namespace and name.
			found, err := store.Find(query, team)
			for _, object := range found.GetItems() {
				got = append(got, object.GetJson())
			}
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("step %d, %v: got %q (%v), want %q", step, query, got, err, want)
			}
		}
	}
}

func quota(t testing.TB, team, used int) *Item {
	t.Helper()
	return mustItem(t, `{"metadata":{"name":"q%d","labels":{"team":"t%[1]d"}},"spec":{"selector":{"matchLabels":{"team":"t%[1]d"}}},"status":{"used":%d}}`, team, used)
}

func TestAChangeOfStatusKeepsRememberedSelections(t *testing.T) {
	store, namespace := NewStore(thingKind, false), mustItem(t, `{"metadata":{"name":"shop","labels":{"team":"t0"}}}`)
	store.Put(quota(t, 0, 1))
	if _, err := store.Find(selectingQuery("shop"), namespace); err != nil {
		t.Fatal(err)
	}
	changed := quota(t, 0, 2)
	store.Put(changed)
	if len(store.selections[selectorPaths{labels: "spec.selector"}].remembered) != 1 {
		t.Error("the selection was forgotten")
	}
	if found, _ := store.Find(selectingQuery("shop"), namespace); found.GetItems()[0].GetJson() != changed.JSON() {
		t.Errorf("got %v, want the new status", found)
	}
}

// BenchmarkFind shows that a lookup costs about the same among 1,000 objects as among one.
func BenchmarkFind(b *testing.B) {
	namespace := mustItem(b, `{"metadata":{"name":"shop","labels":{"team":"t0"}}}`)
	for _, by := range []struct {
		name  string
		query *gavelv1.ObjectQuery
	}{
		{"name", &gavelv1.ObjectQuery{Filter: &gavelv1.ObjectQuery_Name{Name: "q0"}}},
		{"label", &gavelv1.ObjectQuery{Filter: &gavelv1.ObjectQuery_LabelSelector{LabelSelector: "team=t0"}}},
		{"having", &gavelv1.ObjectQuery{Filter: &gavelv1.ObjectQuery_Having{
			Having: &gavelv1.PathMatch{Path: "spec.selector.matchLabels.team", Values: []string{"t0"}},
		}}},
		{"selecting", selectingQuery("shop")},
	} {
		for _, objects := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%s/objects=%d", by.name, objects), func(b *testing.B) {
				store := NewStore(thingKind, false)
				for team := range objects {
					store.Put(quota(b, team, 0))
				}
				for b.Loop() {
					if found, err := store.Find(by.query, namespace); len(found.GetItems()) != 1 {
						b.Fatal(found, err)
					}
				}
			})
		}
	}
}
