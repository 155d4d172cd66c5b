package clitest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/policy"
)

// check adds a case for each policy and object that an expectation is about.
func (r *testRun) check(ctx context.Context, expected *expectation, path *field.Path) {
	line := r.test.source.LineOf(path.String())
	policies, err := r.policiesNamed(expected)
	if err != nil {
		r.Cases = append(r.Cases, testformat.Case{Name: expected.Policy, Line: line, Err: err})
		return
	}
	var patched []*rules.Object
	if expected.PatchedResources != "" {
		patched = r.readResources(r.read(path.Child("patchedResources"), expected.PatchedResources))
	}
	for _, object := range r.objectsNamed(expected.Resources, path.Child("resources")) {
		title := object.Text("kind") + " " + policyapi.QualifiedName(object.Namespace(), object.Name())
		result := testformat.Case{Name: expected.Policy + "/" + title, Line: line}
		at := slices.IndexFunc(patched, func(other *rules.Object) bool { return isSameObject(other, object) })
		lacking := fmt.Sprintf("%s has no %s", expected.PatchedResources, title)
		switch {
		case at >= 0:
			result.Failures, result.Err = r.failures(ctx, expected, policies, object, patched[at])
		case expected.PatchedResources == "":
			result.Failures, result.Err = r.failures(ctx, expected, policies, object, nil)
		case expected.FailOnMissingResources:
			result.Failures = []string{lacking}
		default:
			result.Skipped = true
			r.warn(r.test.source, strictjson.Mistake(path.Child("patchedResources"), "the expectation goes unchecked, as in Kyverno: "+lacking))
		}
		r.Cases = append(r.Cases, result)
	}
}

// policiesNamed may give several: kinds and namespaces can share a name.
func (r *testRun) policiesNamed(expected *expectation) (named []*policy.Policy, _ error) {
	var names []string
	for _, p := range r.policies {
		if names = append(names, p.Name); expected.Policy == p.Name || expected.Policy == p.Source.Name() {
			named = append(named, p)
		}
	}
	if len(named) == 0 {
		return nil, fmt.Errorf("the test loads no policy %q%s", expected.Policy, suggest.Hint(expected.Policy, names))
	}
	// A ValidatingPolicy and a MutatingPolicy of one name are told apart by what the expectation says it is about.
	if meant := slices.DeleteFunc(slices.Clone(named), func(p *policy.Policy) bool {
		return p.Mutates != (expected.IsMutatingPolicy || expected.PatchedResources != "")
	}); len(meant) > 0 {
		return meant, nil
	}
	return named, nil
}

// objectsNamed gives every object if no name is found, as Kyverno does.
func (r *testRun) objectsNamed(names []string, path *field.Path) (named []*rules.Object) {
	var missing []int
	for i, name := range names {
		before := len(named)
		for _, object := range r.resources {
			if name == object.Name() || name == object.Namespace()+"/"+object.Name() {
				named = append(named, object)
			}
		}
		if len(named) == before {
			missing = append(missing, i)
		}
	}
	consequence := "so nothing is checked for that name"
	if len(named) == 0 {
		named, consequence = r.resources, "so the expectation is held against every object, as in Kyverno"
	}
	for _, i := range missing {
		r.warn(r.test.source, strictjson.Mistake(path.Index(i), fmt.Sprintf("the test loads no object %q, %s", names[i], consequence)))
	}
	return named
}

// failures is given the object that the mutations should make, or nil.
func (r *testRun) failures(ctx context.Context, expected *expectation, policies []*policy.Policy, object, patched *rules.Object) (lines []string, _ error) {
	j, err := r.judge(ctx, write{object, cmp.Or(expected.Operation, r.values.GlobalValues.Operation, admissionv1.Create)})
	if err != nil {
		return nil, err
	}
	// Of several policies with the name, each that applies must give the result.
	outcome := j.outcomes[policies[0]]
	for _, p := range policies[1:] {
		if other := j.outcomes[p]; other.Result != policy.Skip && (outcome.Result == policy.Skip || outcome.Result == expected.Result) {
			outcome = other
		}
	}
	if patched != nil {
		if lines, err = differences(patched, j.mutated); err != nil {
			return nil, err
		}
	}
	// A MutatingPolicy has no other way to fail.
	if expected.Result == policy.Fail && policies[0].Mutates && outcome.Result == policy.Pass && len(lines) > 0 {
		return nil, nil
	}
	if outcome.Result != expected.Result {
		summary := fmt.Sprintf("result: got %s, want %s", outcome.Result, expected.Result)
		if detail := cmp.Or(outcome.Message, outcome.Skipped); detail != "" {
			summary += ": " + detail
		}
		lines = slices.Insert(lines, 0, summary)
	}
	r.scrub(lines, object, j.mutated, patched)
	return lines, nil
}

func differences(want, got *rules.Object) (lines []string, _ error) {
	wanted, wantErr := celenv.Encode(tidied(want).Object)
	made, gotErr := celenv.Encode(tidied(got).Object)
	if err := cmp.Or(wantErr, gotErr); err != nil {
		return nil, err
	}
	// A part of a Secret could not be searched for.
	withheld := redact.Holds(wanted.JSON(), "") || redact.Holds(made.JSON(), "")
	for _, change := range jsonpatch.Diff((*jsondoc.Document)(made).Root(), (*jsondoc.Document)(wanted).Root()) {
		value := "nothing"
		if change.Value.IsSet() {
			if value = redact.Placeholder; !withheld {
				value = string(change.Value.AppendJSON(nil))
			}
		}
		lines = append(lines, fmt.Sprintf("the patched object differs at %s: want %s", change.Path, value))
	}
	return lines, nil
}

// scrub takes out the credentials that messages quote.
func (r *testRun) scrub(lines []string, objects ...*rules.Object) {
	if len(lines) == 0 {
		return
	}
	var texts []string
	for _, object := range slices.Concat(objects, r.cluster) {
		texts = append(texts, object.JSON())
	}
	redactor := redact.For(nil, nil, texts)
	for i := range lines {
		redactor.Scrub(&lines[i])
	}
}
