package policyset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// refuseSharedNames keeps each name in findings and exceptions, and each params object, unambiguous.
func (l *loader) refuseSharedNames() {
	type identity struct{ kind, namespace, name string }
	first := map[identity]document{}
	claim := func(key identity, source document) {
		if earlier, taken := first[key]; taken && key.name != "" {
			l.refuse(source, strictjson.Mistake(field.NewPath("metadata", "name"),
				fmt.Sprintf("the name is taken by the %s at %s", earlier.Kind, earlier.Source())))
			return
		}
		first[key] = source
	}
	// Languages go first. Whether two of its own policies may share a name is each one's business.
	languageOf := map[string]string{}
	for _, policy := range l.policies {
		if policy.language != "" && languageOf[policy.name] != policy.language {
			languageOf[policy.name] = policy.language
			claim(identity{kind: ruleKind, name: policy.name}, policy.documents[0])
		}
	}
	for _, source := range l.ruleDocuments {
		claim(identity{kind: ruleKind, name: source.Name}, source)
	}
	for _, exception := range l.exceptions {
		claim(identity{kind: exceptionKind, name: exception.Name}, exception.source)
	}
	for _, source := range l.others {
		// Suites that are loaded together may each bring the same definition or params.
		key := identity{source.APIVersion + " " + source.Kind, source.Namespace, source.Name}
		if earlier, taken := first[key]; !taken || !earlier.object.SameAt(source.object) {
			claim(key, source)
		}
	}
}

// versionUse is the versions in which one entry reads one resource in one phase and operation.
type versionUse struct {
	entry    sourcedEntry
	versions []string
}

type useKey struct {
	resource  schema.GroupResource
	operation registrationv1.OperationType
	mutating  bool
}

func compareUses(a, b useKey) int {
	return cmp.Or(cmp.Compare(a.resource.String(), b.resource.String()), cmp.Compare(a.operation, b.operation))
}

// refuseVersionConflicts finds two rules that want one request in different versions. The server
// cannot convert, and a webhook is called once, so one of them could never run.
func (l *loader) refuseVersionConflicts() {
	earlier := map[useKey][]versionUse{}
	for _, entry := range l.entries {
		if entry.Scope.Exact || entry.Passive {
			continue
		}
		read := versionsRead(entry)
		for _, key := range slices.SortedFunc(maps.Keys(read), compareUses) {
			versions := read[key]
			conflict := slices.IndexFunc(earlier[key], func(use versionUse) bool {
				return !slices.ContainsFunc(use.versions, func(version string) bool { return slices.Contains(versions, version) })
			})
			if conflict >= 0 {
				other := earlier[key][conflict]
				l.refuse(entry.source, strictjson.Mistake(specPath, fmt.Sprintf(
					"reads %s in %v, but %q at %s reads it in %v, and Gavel cannot convert: use one version in both, or set matchPolicy to Exact in both",
					key.resource, versions, other.entry.Name, other.entry.source.Source(), other.versions)))
			} else if !slices.ContainsFunc(earlier[key], func(use versionUse) bool { return slices.Equal(use.versions, versions) }) {
				earlier[key] = append(earlier[key], versionUse{entry, versions})
			}
		}
	}
}

// versionsRead leaves out wildcards, and versions that no API server serves any more.
func versionsRead(entry sourcedEntry) map[useKey][]string {
	versions := map[useKey][]string{}
	for _, rule := range match.Intersect(entry.Scope, entry.Filter.Matcher) {
		operations := rule.Operations
		if slices.Contains(operations, registrationv1.OperationAll) {
			operations = []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete, registrationv1.Connect}
		}
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource := schema.GroupResource{Group: group, Resource: name}
				if strings.Contains(group+name, resourcerule.Wildcard) || !match.NamesServedVersion(&rule.Rule, resource) {
					continue
				}
				for _, operation := range operations {
					key := useKey{resource, operation, entry.Rule.Validate == nil}
					versions[key] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(versions[key], rule.APIVersions))))
				}
			}
		}
	}
	maps.DeleteFunc(versions, func(_ useKey, named []string) bool { return slices.Contains(named, resourcerule.Wildcard) })
	return versions
}
