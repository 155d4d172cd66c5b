package expansion

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/rules"
)

// maxLevels is how deep Gatekeeper expands.
const maxLevels = 30

// Child is an object that expansion made.
type Child struct {
	// Request writes the child, in the parent's operation. It has no resource and no user, and an old object only in a
	// DELETE. Rules that judge the child share it, and so its Memo.
	Request *rules.Request
	// Prefix starts the message of each of its violations.
	Prefix string
	// Action is deny, warn or dryrun where that overrides the Constraint's, and otherwise "".
	Action string
}

// Children returns the children of the request's object, mutated, each followed by its own. They are made once for
// each request. Callers must not change the list.
func (s *Set) Children(ctx context.Context, request *rules.Request) ([]Child, error) {
	object := cmp.Or(request.Object, request.OldObject)
	kind := object.Kind()
	if !slices.ContainsFunc(s.templates, func(t *Template) bool { return t.expands(kind) }) {
		return nil, nil
	}
	e := rules.Memo(request, s, func() *expansion {
		e := &expansion{Set: s, facts: request.Facts}
		parent := request.WithObject(object)
		if parent.Facts, parent.Namespace = e, cmp.Or(request.Namespace, object.Namespace()); request.IsNamespace() {
			parent.Namespace = ""
		}
		e.err = e.expand(ctx, parent, 1)
		return e
	})
	// The engine learns what a rule's outcome rests on from the rule's own lookups.
	for _, query := range e.queries {
		if _, err := request.Find(query); err != nil {
			return nil, err
		}
	}
	if e.err != nil {
		return nil, e.err
	}
	return e.children, nil
}

// expansion is the work on one request.
type expansion struct {
	*Set
	facts rules.Facts
	// queries are those that mutators asked.
	queries  []rules.Query
	children []Child
	err      error
}

// Lookup implements rules.Facts.
func (e *expansion) Lookup(query rules.Query) (rules.Answer, error) {
	// Mutators ask only for Namespaces.
	if !slices.ContainsFunc(e.queries, func(asked rules.Query) bool { return asked.Name == query.Name }) {
		e.queries = append(e.queries, query)
	}
	return e.facts.Lookup(query)
}

func (e *expansion) expand(ctx context.Context, parent *rules.Request, level int) error {
	kind := parent.Object.Kind()
	for _, t := range e.templates {
		if !t.expands(kind) {
			continue
		}
		if level > maxLevels {
			return fmt.Errorf("ExpansionTemplate %q: more than %d levels of expansion", t.Name, maxLevels)
		}
		child, err := t.generate(parent)
		if err == nil {
			child, err = e.mutators.MutateGenerated(ctx, child)
		}
		if err != nil {
			return fmt.Errorf("ExpansionTemplate %q: %w", t.Name, err)
		}
		judged := child.WithObject(child.Object)
		if judged.Facts = e.facts; judged.Operation == admissionv1.Delete {
			judged.Object, judged.OldObject = nil, child.Object
		}
		e.children = append(e.children, Child{judged, "[Implied by " + t.Name + "] ", t.action})
		if err := e.expand(ctx, child, level+1); err != nil {
			return err
		}
	}
	return nil
}
