package rego

import (
	"maps"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

// usage is what a program can tell of a value. Nil is nothing.
type usage struct {
	whole bool
	// tested says that a reference ends here, so that it matters whether the value exists.
	tested  bool
	members map[string]*usage
	// each is for a list's items, and for the members whose key is not a constant.
	each *usage
	// aliases are the variables that may stand for the value. Merging takes them in.
	aliases []*usage
}

var wholeValue = &usage{whole: true}

// member is for a merged usage.
func (u *usage) member(key string) *usage {
	if u == nil || u.whole {
		return u
	}
	if named := u.members[key]; named != nil {
		return named
	}
	return u.each
}

// anyMember is the usage of a member whose key is not known.
func (u *usage) anyMember() *usage {
	if u == nil || u.whole {
		return u
	}
	return merge(append(slices.Collect(maps.Values(u.members)), u.each)...)
}

// withAliases lists the usages that are not nil and all their aliases, each once.
func withAliases(usages ...*usage) (all []*usage) {
	seen := map[*usage]bool{nil: true}
	for pending := slices.Clone(usages); len(pending) > 0; pending = pending[1:] {
		if next := pending[0]; !seen[next] {
			seen[next], all, pending = true, append(all, next), append(pending, next.aliases...)
		}
	}
	return all
}

// Aliases can form a cycle, or multiply. Past these bounds a value counts as used whole, which is never wrong.
const maxMergeDepth, maxMergeSteps = 32, 20_000

// merge gives one usage without aliases, in which a named member includes what applies to each.
func merge(usages ...*usage) *usage {
	steps := 0
	return mergeWithin(usages, 0, &steps)
}

func mergeWithin(usages []*usage, depth int, steps *int) *usage {
	usages = withAliases(usages...)
	if len(usages) == 0 {
		return nil
	}
	if *steps++; *steps > maxMergeSteps || depth > maxMergeDepth || slices.ContainsFunc(usages, func(u *usage) bool { return u.whole }) {
		return wholeValue
	}
	merged, named := &usage{members: map[string]*usage{}}, map[string][]*usage{}
	var each []*usage
	for _, u := range usages {
		merged.tested, each = merged.tested || u.tested, append(each, u.each)
		for key, member := range u.members {
			named[key] = append(named[key], member)
		}
	}
	merged.each = mergeWithin(each, depth+1, steps)
	for _, key := range slices.Sorted(maps.Keys(named)) {
		merged.members[key] = mergeWithin(slices.Concat(named[key], each), depth+1, steps)
	}
	return merged
}

// fields spells a merged usage of an object as the Fields of a rules.Read.
func (u *usage) fields() []string {
	if u == nil || u.isLeaf() && !u.whole {
		return []string{"metadata.name"}
	}
	if paths := u.appendFields(nil, ""); paths[0] != "" {
		return paths
	}
	return nil
}

func (u *usage) isLeaf() bool { return u.each == nil && len(u.members) == 0 }

func (u *usage) appendFields(paths []string, prefix string) []string {
	keys := slices.Sorted(maps.Keys(u.members))
	if u.isLeaf() || slices.ContainsFunc(keys, func(key string) bool { return key == "" || strings.ContainsAny(key, `]"'`) }) {
		return append(paths, prefix)
	}
	if u.each != nil {
		paths = u.each.appendFields(paths, prefix+"["+fieldpath.Wildcard+"]")
	}
	for _, key := range keys {
		path := strings.TrimPrefix(prefix+"."+key, ".")
		if strings.ContainsAny(key, ".[") {
			path = prefix + "[" + key + "]"
		}
		paths = u.members[key].appendFields(paths, path)
	}
	return paths
}
