package policyset

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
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
