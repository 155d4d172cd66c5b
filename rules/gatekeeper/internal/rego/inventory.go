package rego

import (
	"cmp"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
)

// The inventory has objects at cluster[apiVersion][kind][name] and namespace[namespace][apiVersion][kind][name].
const inventoryKey, clusterKey, namespacesKey = "inventory", "cluster", "namespace"

var (
	inventoryRoot  = ast.DefaultRootRef.Append(ast.StringTerm(inventoryKey))
	namespacesRoot = inventoryRoot.Append(ast.StringTerm(namespacesKey))
)

// Reference is a kind that a program looks for in the inventory. What it does not spell out is empty.
type Reference struct{ APIVersion, Kind string }

// Fits reports whether the reference can lead to the kind.
func (r Reference) Fits(kind schema.GroupVersionKind) bool {
	return cmp.Or(r.Kind, kind.Kind) == kind.Kind && (r.APIVersion == "" || r.APIVersion == kind.GroupVersion().String())
}

// References is empty for a program that does not read the inventory.
func (p *Program) References() []Reference { return p.references }

// Scans are the lines that read the inventory of every namespace.
func (p *Program) Scans() (lines []*field.Path) {
	for _, at := range p.scans {
		lines = append(lines, p.pathOf(mainFile, at))
	}
	return lines
}

// referencesOf takes a usage that is not merged, in which a variable key has not spread to the constant ones.
func referencesOf(inventory *usage) []Reference {
	found := map[Reference]bool{}
	// Keys are those that lead to the usage. A cluster-scoped object has "" for its namespace.
	var visit func(used *usage, keys []string)
	visit = func(used *usage, keys []string) {
		if len(keys) == 1 && keys[0] == clusterKey {
			keys = append(keys, "")
		}
		all := withAliases(used)
		goesOn := slices.ContainsFunc(all, func(u *usage) bool { return !u.isLeaf() })
		if len(all) > 0 && (len(keys) == 4 || !goesOn || slices.ContainsFunc(all, func(u *usage) bool { return u.whole })) {
			padded := append(slices.Clone(keys), "", "", "", "")
			found[Reference{APIVersion: padded[2], Kind: padded[3]}] = true
			return
		}
		for _, u := range all {
			if visit(u.each, append(slices.Clip(keys), "")); len(keys) == 0 {
				visit(u.each, []string{clusterKey})
			}
			for key, member := range u.members {
				visit(member, append(slices.Clip(keys), key))
			}
		}
	}
	visit(inventory, nil)
	return slices.SortedFunc(maps.Keys(found), func(a, b Reference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.APIVersion, b.APIVersion))
	})
}

// Synced is a kind that the inventory holds, and the sides that its objects may be on.
type Synced struct {
	Kind                      schema.GroupVersionKind
	ClusterScoped, Namespaced bool
}

// Inventory is data.inventory as one program can see it. It is immutable.
type Inventory struct {
	used     *usage
	kinds    []Synced
	reads    []rules.Read
	excludes func(*rules.Object) bool
}

// Inventory keeps the synced kinds that the program can reach. Excludes picks the objects that are not synced.
func (p *Program) Inventory(synced []Synced, excludes func(*rules.Object) bool) *Inventory {
	inventory := &Inventory{used: p.inventory, excludes: excludes}
	inCluster, inNamespaces := p.inventory.member(clusterKey), p.inventory.member(namespacesKey)
	inNamespace := inNamespaces.anyMember()
	for _, kind := range synced {
		var objects []*usage
		reaches := func(way ...*usage) bool {
			version := way[len(way)-1].member(kind.Kind.GroupVersion().String())
			ofKind := version.member(kind.Kind.Kind)
			objects = append(objects, ofKind.anyMember())
			// Whether a branch exists depends on every kind below it.
			return ofKind != nil || slices.ContainsFunc(append(way, p.inventory, version), func(u *usage) bool { return u != nil && u.tested })
		}
		kind.ClusterScoped, kind.Namespaced = kind.ClusterScoped && reaches(inCluster), kind.Namespaced && reaches(inNamespaces, inNamespace)
		if kind.ClusterScoped || kind.Namespaced {
			inventory.kinds = append(inventory.kinds, kind)
			inventory.reads = append(inventory.reads, rules.Read{Kind: kind.Kind, Fields: merge(objects...).fields(), Large: true})
		}
	}
	return inventory
}

// Reads declares the queries that evaluations may ask.
func (i *Inventory) Reads() []rules.Read { return slices.Clip(i.reads) }
