package engine

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
)

const (
	skipUnmatched         = "no resource rule matches"
	skipExcluded          = "excludeResourceRules matches"
	skipObjectSelector    = "objectSelector does not select the object"
	skipNamespaceSelector = "namespaceSelector does not select the namespace"
)

var mismatches = map[string]gavelv1.Step_Mismatch{
	skipUnmatched:         gavelv1.Step_MISMATCH_RESOURCE,
	skipExcluded:          gavelv1.Step_MISMATCH_RESOURCE,
	skipObjectSelector:    gavelv1.Step_MISMATCH_OBJECT_SELECTOR,
	skipNamespaceSelector: gavelv1.Step_MISMATCH_NAMESPACE_SELECTOR,
}

// conversionError is an object in a version that the rule does not read. In a cluster the API server converts it first.
type conversionError struct{ written schema.GroupVersion }

func (e conversionError) Error() string {
	return fmt.Sprintf("the object is written in %s, which the rule does not name, and only a cluster can convert it: "+
		"write it in the rule's version, add this version to the rule, or set matchPolicy to Exact", e.written)
}

// whySkipped says why the entry does not match the request, or "" if it does.
func (r *run) whySkipped(ctx context.Context, entry *Entry, request *rules.Request) (string, error) {
	// A pod that could not lose its finalizers would hold up a drain.
	if entry.Namespace != "" && request.OldObject.Text("metadata", "deletionTimestamp") != "" {
		return "the object is being deleted", nil
	}
	if input := r.groupInputs[entry.MatchGroup]; input != nil {
		request = input
	}
	if !r.measuring {
		return r.mismatch(ctx, entry, request, &entry.Filter)
	}
	// A stored object counts whoever wrote it and however, so conditions and operations do not apply.
	filter := &Filter{Matcher: entry.Filter.Matcher}
	if why, err := r.mismatch(ctx, entry, request, filter); why == "" {
		return "", err
	}
	update := *request
	update.Operation = admissionv1.Update
	return r.mismatch(ctx, entry, &update, filter)
}

func (r *run) mismatch(ctx context.Context, entry *Entry, request *rules.Request, filter *Filter) (string, error) {
	found := r.matches.of(entry, request)
	if why := skipTexts[found]; why != "" {
		return why, nil
	}
	if entry.matchNeedsFacts {
		if why, err := namespaceMismatch(entry.Scope, request); why != "" || err != nil {
			return why, err
		}
		if why, err := filter.mismatchByFacts(ctx, request); why != "" || err != nil {
			return why, err
		}
	}
	if found == matchedInOtherVersion {
		// Skipping the rule would let the request through, and running it would misread the object.
		return "", conversionError{request.Target.Resource.GroupVersion()}
	}
	return "", nil
}

func (f *Filter) mismatchByFacts(ctx context.Context, request *rules.Request) (string, error) {
	if why, err := namespaceMismatch(f.Matcher, request); why != "" || err != nil || f.Conditions.Match == nil {
		return why, err
	}
	condition, err := f.Conditions.Match(ctx, request)
	if condition == "" || err != nil {
		return "", err
	}
	return "match condition " + condition + " is false", nil
}

func namespaceMismatch(matcher *match.Matcher, request *rules.Request) (string, error) {
	facts, _ := request.Facts.(*factStore)
	var read []*gavelv1.Query
	if facts != nil {
		read = facts.read
	}
	selected, err := matcher.Namespace(request)
	// A step lists what its outcome rests on, and the request itself gives the namespace's name.
	if err == nil && facts != nil && len(facts.read) > len(read) && selectsByName(matcher.NamespaceSelector) {
		facts.read = read
	}
	if selected || err != nil {
		return "", err
	}
	return skipNamespaceSelector, nil
}

func selectsByName(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	return !slices.ContainsFunc(requirements, func(required labels.Requirement) bool { return required.Key() != corev1.LabelMetadataName })
}
