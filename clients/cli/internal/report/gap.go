package report

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Gap is something that an audit could not do, so that a finding which it lacks may not be mended.
// With only a Cause, it is a fact that could not be read, and the findings that needed it are unknown.
type Gap struct {
	Cause string
	// Unlisted is a kind whose objects were not all listed. One with only a group stands for all its kinds.
	Unlisted *schema.GroupKind
	// Unjudged is an object that got no decision, or else its controller.
	Unjudged *Result
	// Loaded are the rules that ran. It is nil unless others may be missing.
	Loaded sets.Set[string]
}

// Read is a lookup that a finding's message may quote.
type Read struct {
	Kind schema.GroupKind
	// Outside says that it reached beyond the namespace of the finding's object, and Failed that it got no answer.
	Outside, Failed bool
}
