package policyset

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// refuseSharedNames keeps each name in findings and exceptions, and each params object, unambiguous.
func (l *loader) refuseSharedNames() {
	type identity struct{ kind, namespace, name string }
	first := map[identity]document{}
	claim := func(key identity, source document) {
		if earlier, taken := first[key]; taken && key.name != "" {
			l.refuse(source, nameTaken(earlier))
			return
		}
		first[key] = source
	}
	// Files go first, and among them languages. Whether two of its own policies may share a name is each one's business.
	rank := func(p policy) int {
		return slices.Index([][2]bool{{false, false}, {false, true}, {true, true}, {true, false}}, [2]bool{p.documents[0].isSynced, p.language == ""})
	}
	languageOf := map[string]string{}
	for _, policy := range slices.SortedStableFunc(slices.Values(l.policies), func(a, b policy) int { return rank(a) - rank(b) }) {
		if policy.language == "" || languageOf[policy.name] != policy.language {
			languageOf[policy.name] = policy.language
			claim(identity{kind: policyapi.Rule, name: policy.name}, policy.documents[0])
		}
	}
	for _, isSynced := range []bool{false, true} {
		for _, exception := range l.exceptions {
			if exception.source.isSynced == isSynced {
				claim(identity{kind: policyapi.Exception, name: exception.Name}, exception.source)
			}
		}
	}
	for _, source := range l.others {
		// Suites that are loaded together may each bring the same definition or params.
		key := identity{source.APIVersion + " " + source.Kind, source.Namespace, source.Name}
		if earlier, taken := first[key]; !taken || !earlier.object.SameAt(source.object) {
			claim(key, source)
		}
	}
}

var namePath = field.NewPath("metadata", "name")

func nameTaken(by document) *field.Error {
	return strictjson.Mistake(namePath, fmt.Sprintf("the name is taken by the %s at %s", by.Kind, by.Source()))
}
