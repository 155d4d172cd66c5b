package clitest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/policy"
)

// testRun is one test with all that it names.
type testRun struct {
	testformat.Results
	test    *test
	options testformat.Options

	policies  []*policy.Policy
	resources []*rules.Object
	values    values
	user      authenticationv1.UserInfo
	cluster   cluster
	judged    map[write]*judgement
}

func (r *testRun) refuse(source *manifest.Document, errs ...*field.Error) {
	for _, err := range errs {
		r.Problems = append(r.Problems, source.Problem(err))
	}
}

func (r *testRun) warn(source *manifest.Document, errs ...*field.Error) {
	for _, err := range errs {
		problem := source.Problem(err)
		problem.Warning = true
		r.Problems = append(r.Problems, problem)
	}
}

func (r *testRun) mistake(path *field.Path, err error) {
	r.refuse(r.test.source, strictjson.Mistake(path, err.Error()))
}

// load reports whether the test can run.
func (r *testRun) load() bool {
	if r.test.Values != nil {
		r.values = *r.test.Values
	}
	var user struct{ UserInfo authenticationv1.UserInfo }
	var context struct {
		Spec struct{ Resources []json.RawMessage }
	}
	readSettings(r, "variables", r.test.Variables, &r.values)
	readSettings(r, "userinfo", r.test.UserInfo, &user)
	readSettings(r, "context", r.test.Context, &context)
	for _, text := range context.Spec.Resources {
		if object, err := parseResource(text); err != nil {
			r.mistake(field.NewPath("context"), err)
		} else {
			r.cluster = append(r.cluster, object)
		}
	}
	for _, object := range r.readResources(r.readList("resources", r.test.Resources)) {
		if !slices.ContainsFunc(r.resources, func(earlier *rules.Object) bool { return isSameObject(earlier, object) }) {
			r.resources = append(r.resources, object)
		}
	}
	if len(r.resources) == 0 {
		r.mistake(field.NewPath("resources"), errors.New("the files hold no object, so no expectation can be checked"))
	}
	r.user, r.judged = user.UserInfo, map[write]*judgement{}
	r.loadPolicies(slices.Concat(r.readList("policies", r.test.Policies), r.readList("exceptions", r.test.Exceptions)))
	return !slices.ContainsFunc(r.Problems, func(problem manifest.Problem) bool { return !problem.Warning })
}

func (r *testRun) loadPolicies(all []*manifest.Document) {
	var sources []*manifest.Document
	var documents []*rules.Object
	// Kyverno's CLI also runs the policies that are not for admission.
	environment := rules.Environment{Audit: true, CEL: rules.CELOptions{
		KubernetesVersion: r.options.KubernetesVersion, ReferenceOnly: !r.options.CompiledCEL, Evaluated: r.options.Evaluated,
	}}
	for _, source := range all {
		object, err := rules.ParseObject(string(source.JSON))
		switch {
		case err != nil:
			r.refuse(source, strictjson.Mistake(nil, err.Error()))
		case slices.ContainsFunc(sources, func(earlier *manifest.Document) bool {
			return earlier.Source() == source.Source() && earlier.Name == source.Name
		}):
		case strings.Contains(source.APIVersion, "kyverno"):
			sources, documents = append(sources, source), append(documents, object)
		case strings.Contains(source.Kind, "AdmissionPolicy"):
			r.refuse(source, strictjson.Mistake(field.NewPath("kind"), "Gavel runs only Kyverno's own policies in Kyverno's tests; test this one with a Test of gavel.dev"))
		default:
			environment.Objects = append(environment.Objects, object)
		}
	}
	set := policy.Load(documents, environment, r.cluster.kindOf)
	for _, problem := range set.Problems {
		r.refuse(sources[problem.Document], problem.Err)
	}
	for _, problem := range set.Warnings {
		r.warn(sources[problem.Document], problem.Err)
	}
	r.policies = set.Policies
}

func (r *testRun) readList(key string, files []string) (documents []*manifest.Document) {
	for i, file := range files {
		documents = append(documents, r.read(field.NewPath(key).Index(i), file)...)
	}
	return documents
}

// read gives the documents of a file that the test names at path.
func (r *testRun) read(path *field.Path, file string) (documents []*manifest.Document) {
	for document, err := range manifest.ReadPaths([]string{r.test.resolve(file)}, nil) {
		if err != nil {
			r.mistake(path, err)
		} else {
			documents = append(documents, document)
		}
	}
	return documents
}

func (r *testRun) readResources(documents []*manifest.Document) (objects []*rules.Object) {
	for _, document := range documents {
		if object, err := parseResource(document.JSON); err != nil {
			r.refuse(document, strictjson.Mistake(nil, err.Error()))
		} else {
			objects = append(objects, object)
		}
	}
	return objects
}

func parseResource(text []byte) (*rules.Object, error) {
	object, err := rules.ParseObject(string(text))
	if err != nil {
		return nil, err
	}
	return asLoaded(object)
}

// readSettings reads a file that need have no apiVersion or kind, if the test names one.
func readSettings[T any](r *testRun, key, file string, into *T) {
	if file == "" {
		return
	}
	text, err := readBounded(r.test.resolve(file))
	if err == nil {
		err = yaml.Unmarshal(text, into)
	}
	if err != nil {
		r.mistake(field.NewPath(key), fmt.Errorf("%s: %w", file, err))
	}
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, manifest.MaxDocumentBytes+1))
	if len(text) > manifest.MaxDocumentBytes {
		return nil, fmt.Errorf("the limit is %d MiB", manifest.MaxDocumentBytes>>20)
	}
	return text, err
}
