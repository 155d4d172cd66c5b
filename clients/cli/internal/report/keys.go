package report

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SubjectKey names what a result is about: an object, together with the pods that it controls.
type SubjectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

// Key is the same in every version of the object's kind.
func (r *Result) Key() SubjectKey {
	return SubjectKey{schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind(), r.Namespace, r.Name}
}

// FindingKey is equal for one mistake as it shows in a workload's template and in each of its pods.
type FindingKey struct{ rule, binding, code, field, message, actions string }

// Key takes the name of the result's object.
func (f *Finding) Key(subjectName string) FindingKey {
	field := strings.TrimPrefix(f.Field, "spec.jobTemplate.")
	field = strings.TrimPrefix(field, "spec.template.")
	// A message may name the object that it is about, which is another for each pod.
	words := strings.FieldsFunc(f.Message, func(r rune) bool { return strings.ContainsRune(" \"'`/:,;()[]=", r) })
	for i, word := range words {
		if name := strings.TrimSuffix(word, "."); name == subjectName || f.Via != nil && name == f.Via.Name {
			words[i] = ""
		}
	}
	return FindingKey{f.Rule, f.Binding, f.Code, field, strings.Join(words, " "), fmt.Sprint(f.Actions)}
}
