// Package clitest runs the files that "kyverno test" does. As there, no API server stands between an object and
// the policies, and the policies run without Gavel's engine.
package clitest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/policy"
)

const (
	cliGroup      = "cli." + policy.Domain
	chainsawGroup = "chainsaw." + policy.Domain
	testKind      = "Test"
)

var resultsPath = field.NewPath("results")

// test is a Test. Its keys may be in any letter case, and its paths are relative to its file.
type test struct {
	Policies, Resources, Exceptions []string
	Variables, Context, UserInfo    string
	Values                          *values
	Results                         []expectation

	source *manifest.Document
}

type expectation struct {
	Policy    string
	Resources []string
	// Resource and PatchedResource are older spellings.
	Resource, PatchedResource                string
	Result                                   policy.Result
	PatchedResources                         string
	Operation                                admissionv1.Operation
	FailOnMissingResources, IsMutatingPolicy bool
}

// The keys that have no field above, in lower case.
var (
	ignoredKeys = []string{
		"apiversion", "kind", "metadata", "name", "rule", "namespace",
		"isvalidatingpolicy", "isvalidatingadmissionpolicy", "ismutatingadmissionpolicy",
		"isgeneratingpolicy", "isdeletingpolicy", "isimagevalidatingpolicy",
	}
	refusedKeys = []string{
		"targetresources", "clusterresources", "paramresources", "apicallresponses", "globalcontextentries", "checks",
		"jsonpayload", "jsonpayloads", "httppayloads", "envoypayloads", "generatedresource", "generatedresources", "clonesourceresource", "resourcespecs",
	}
)

// Format is Kyverno's, for gavel test.
type Format struct{}

// IsTest takes in Chainsaw's tests too, which lie beside the same policies.
func (Format) IsTest(source *manifest.Document) bool {
	if !strings.Contains(source.APIVersion, "kyverno") {
		return false
	}
	var keys struct{ Policies, Results json.RawMessage }
	return strings.EqualFold(source.Kind, testKind) || json.Unmarshal(source.JSON, &keys) == nil && keys.Policies != nil && keys.Results != nil
}

// IsTestFile goes by the name that Kyverno's CLI looks for.
func (Format) IsTestFile(name string) bool { return name == "kyverno-test.yaml" }

func isChainsaw(source *manifest.Document) bool {
	return strings.HasPrefix(source.APIVersion, chainsawGroup+"/")
}

// TestData is, for Chainsaw, all that is in the test's folder.
func (Format) TestData(source *manifest.Document) (files []string) {
	if isChainsaw(source) {
		files, _ = manifest.Files([]string{filepath.Dir(source.File)}) // Loading reports what cannot be read.
		return files
	}
	t, _, _ := readTest(source)
	named := slices.Concat(t.Policies, t.Resources, t.Exceptions)
	for _, expected := range t.Results {
		named = append(named, expected.PatchedResources)
	}
	for _, path := range named {
		if path != "" {
			files = append(files, t.resolve(path))
		}
	}
	// A patched object that no expectation names any more is still no policy.
	if entries, err := os.ReadDir(filepath.Dir(source.File)); err == nil && filepath.Base(filepath.Dir(source.File)) == ".kyverno-test" {
		for _, entry := range entries {
			files = append(files, t.resolve(entry.Name()))
		}
	}
	return files
}

// RunTest gives a case for each object of each expectation.
func (Format) RunTest(ctx context.Context, source *manifest.Document, options testformat.Options) testformat.Results {
	r := &testRun{options: options}
	r.Name = cmp.Or(source.Name, source.File)
	if isChainsaw(source) {
		r.Cases = []testformat.Case{{Name: "a test for Chainsaw, which needs a cluster", Line: source.Line, Skipped: true}}
		return r.Results
	}
	var errs, warnings field.ErrorList
	r.test, errs, warnings = readTest(source)
	r.refuse(source, errs...)
	if r.warn(source, warnings...); len(errs) == 0 && r.load() {
		for i := range r.test.Results {
			r.check(ctx, &r.test.Results[i], resultsPath.Index(i))
		}
	}
	return r.Results
}

func readTest(source *manifest.Document) (t *test, errs, warnings field.ErrorList) {
	t = &test{source: source}
	var keys map[string]json.RawMessage
	var nested struct{ Results []map[string]json.RawMessage }
	if err := cmp.Or(json.Unmarshal(source.JSON, t), json.Unmarshal(source.JSON, &keys), json.Unmarshal(source.JSON, &nested)); err != nil {
		return t, field.ErrorList{decodingMistake(err)}, nil
	}
	errs, warnings = checkKeys[test](keys, nil)
	errs = slices.Concat(errs, choice.Check(field.NewPath("apiVersion"), source.APIVersion, cliGroup+"/v1alpha1"), choice.Check(field.NewPath("kind"), source.Kind, testKind))
	for name, count := range map[string]int{"policies": len(t.Policies), "resources": len(t.Resources), "results": len(t.Results)} {
		if count == 0 {
			errs = append(errs, field.Required(field.NewPath(name), ""))
		}
	}
	for i := range t.Results {
		expected, path := &t.Results[i], resultsPath.Index(i)
		moreErrs, moreWarnings := checkKeys[expectation](nested.Results[i], path)
		errs = slices.Concat(errs, moreErrs, choice.Check(path.Child("result"), expected.Result, policy.Pass, policy.Fail, policy.Skip, policy.Error, policy.Warn))
		warnings = append(warnings, moreWarnings...)
		if expected.PatchedResources = cmp.Or(expected.PatchedResources, expected.PatchedResource); expected.Resource != "" {
			expected.Resources = append(expected.Resources, expected.Resource)
		}
	}
	for _, duplicate := range source.Duplicates {
		warnings = append(warnings, strictjson.Mistake(field.NewPath(duplicate.Field), "the key is repeated, and only the last counts"))
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return t, errs, warnings
}

func decodingMistake(err error) *field.Error {
	if mistyped, is := errors.AsType[*json.UnmarshalTypeError](err); is && mistyped.Field != "" {
		return strictjson.Mistake(field.NewPath(strings.ToLower(mistyped.Field[:1])+mistyped.Field[1:]), "must not be of the type "+mistyped.Value)
	}
	return strictjson.Mistake(nil, err.Error())
}

// checkKeys finds the keys that a T has no field for.
func checkKeys[T any](members map[string]json.RawMessage, path *field.Path) (errs, warnings field.ErrorList) {
	known := slices.Clone(ignoredKeys)
	for each := range reflect.TypeFor[T]().Fields() {
		known = append(known, strings.ToLower(each.Name))
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		switch lower := strings.ToLower(key); {
		case slices.Contains(refusedKeys, lower):
			errs = append(errs, strictjson.Mistake(path.Child(key), "Gavel cannot check a test that has this key; run it with Kyverno's CLI"))
		case !slices.Contains(known, lower):
			warnings = append(warnings, strictjson.Mistake(path.Child(key), fmt.Sprintf("has no effect: unknown field %q%s", key, suggest.Hint(lower, known))))
		}
	}
	return errs, warnings
}

func (t *test) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(t.source.File), path)
}
