package report

import (
	"fmt"
	"regexp"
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
	message := MaskName(f.Message, subjectName)
	if f.Via != nil {
		message = MaskName(message, f.Via.Name)
	}
	return FindingKey{f.Rule, f.Binding, f.Code, field, message, fmt.Sprint(f.Actions)}
}

// MaskName puts * wherever the name is a whole word of the text.
func MaskName(text, name string) string {
	if !strings.Contains(text, name) {
		return text
	}
	return nameWord.ReplaceAllStringFunc(text, func(word string) string {
		if word == name {
			return "*"
		}
		return word
	})
}

// nameWord leaves out the full stop that ends a sentence.
var nameWord = regexp.MustCompile(`[-\w]+(?:\.[-\w]+)*`)
