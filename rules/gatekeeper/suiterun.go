package gatekeeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/rules"
)

// caseTimeout is that of any decision that has no deadline of its own.
const caseTimeout = 30 * time.Second

// A test's policies are listed in this order, before its ExpansionTemplates.
const templateIndex, constraintIndex = 0, 1

// suiteRun runs the rules without the engine, since a Suite's reviews need have no operation and no resource.
type suiteRun struct {
	testformat.Results
	suite    *suite
	language *language
	options  testformat.Options
}

// fileObjects are objects, and where each is written.
type fileObjects struct {
	objects []*rules.Object
	sources []*manifest.Document
}

func (r *suiteRun) report(source *manifest.Document, errs, warnings field.ErrorList) {
	for i, err := range slices.Concat(errs, warnings) {
		problem := source.Problem(err)
		problem.Warning = i >= len(errs)
		r.Problems = append(r.Problems, problem)
	}
}

func (r *suiteRun) test(ctx context.Context, test *suiteTest, path *field.Path) {
	whole := testformat.Case{Name: test.Name, Line: r.suite.source.LineOf(path.String()), Skipped: r.suite.Skip || test.Skip}
	if whole.Skipped {
		r.Cases = append(r.Cases, whole)
		return
	}
	policies, err := r.readPolicies(test, path)
	if err != nil {
		whole.Err = err
		r.Cases = append(r.Cases, whole)
		return
	}
	compiled := r.compile(policies, nil)
	for _, warning := range compiled.Warnings {
		r.report(policies.sources[warning.Document], nil, field.ErrorList{warning.Err})
	}
	var mistakes []error
	refused := false
	for _, problem := range compiled.Problems {
		// A Constraint of another kind says nothing of the template's schema.
		if test.Invalid && problem.Document == constraintIndex && problem.Err.Field != kindPath.String() {
			refused = true
			continue
		}
		mistakes = append(mistakes, errors.New(policies.sources[problem.Document].Problem(problem.Err).String()))
	}
	switch whole.Err = errors.Join(mistakes...); {
	case whole.Err != nil, refused:
	case test.Invalid:
		whole.Failures = []string{"the constraint is valid, and the test expects it to be invalid"}
	case len(test.Cases) == 0:
		whole.Name += " (loads, and has no cases)"
	default:
		for i := range test.Cases {
			r.Cases = append(r.Cases, r.runCase(ctx, test, &test.Cases[i], policies, path.Child("cases").Index(i)))
		}
		return
	}
	r.Cases = append(r.Cases, whole)
}

// readPolicies takes from the template's and the Constraint's files the first document of that group.
func (r *suiteRun) readPolicies(test *suiteTest, path *field.Path) (policies fileObjects, _ error) {
	for _, wanted := range []struct{ key, file, group string }{
		templateIndex: {"template", test.Template, templatesGroup}, constraintIndex: {"constraint", test.Constraint, constraintsGroup},
	} {
		var found fileObjects
		if err := r.read(&found, wanted.file, path.Child(wanted.key)); err != nil {
			return policies, err
		}
		i := slices.IndexFunc(found.objects, func(object *rules.Object) bool { return object.Kind().Group == wanted.group })
		if i < 0 {
			return policies, r.mistake(path.Child(wanted.key), fmt.Sprintf("%s has no document of the group %s", wanted.file, wanted.group))
		}
		policies.objects, policies.sources = append(policies.objects, found.objects[i]), append(policies.sources, found.sources[i])
	}
	if test.Expansion == "" {
		return policies, nil
	}
	err := r.read(&policies, test.Expansion, path.Child("expansion"))
	if err == nil && !slices.ContainsFunc(policies.objects, func(object *rules.Object) bool { return object.Kind().Group == expansionGroup }) {
		err = r.mistake(path.Child("expansion"), test.Expansion+" has no ExpansionTemplate")
	}
	return policies, err
}

// read adds the objects of a file that the Suite names at path.
func (r *suiteRun) read(into *fileObjects, file string, path *field.Path) error {
	if file == "" {
		return r.mistake(path, "name a file")
	}
	for source, err := range manifest.ReadPaths([]string{r.suite.resolve(file)}, nil) {
		var object *rules.Object
		if err == nil {
			object, err = rules.ParseObject(string(source.JSON))
		}
		if err != nil {
			return r.mistake(path, err.Error())
		}
		into.objects, into.sources = append(into.objects, object), append(into.sources, source)
	}
	return nil
}

func (r *suiteRun) mistake(path *field.Path, message string) error {
	return errors.New(r.suite.source.Problem(strictjson.Mistake(path, message)).String())
}

func (r *suiteRun) compile(policies fileObjects, inventory suiteInventory) rules.Compiled {
	l := newLoader(rules.Environment{CEL: rules.CELOptions{KubernetesVersion: r.options.KubernetesVersion, ReferenceOnly: !r.options.CompiledCEL}}, suitePoint)
	l.synced = inventory.kinds()
	return l.load(policies.objects, &r.language.templates)
}

func (r *suiteRun) runCase(ctx context.Context, test *suiteTest, testCase *suiteCase, policies fileObjects, path *field.Path) testformat.Case {
	result := testformat.Case{Name: test.Name + "/" + testCase.Name, Line: r.suite.source.LineOf(path.String()), Skipped: testCase.Skip}
	if result.Skipped {
		return result
	}
	if len(testCase.Assertions) == 0 {
		result.Err = r.mistake(path.Child("assertions"), "there must be at least one")
		return result
	}
	var object, inventory fileObjects
	errs := []error{r.read(&object, testCase.Object, path.Child("object"))}
	for i, file := range testCase.Inventory {
		errs = append(errs, r.read(&inventory, file, path.Child("inventory").Index(i)))
	}
	if result.Err = errors.Join(errs...); result.Err != nil {
		return result
	}
	request, err := suiteRequest(object.objects)
	if err != nil {
		result.Err = r.mistake(path.Child("object"), err.Error())
		return result
	}
	request.Now, request.Facts = r.options.Now, suiteInventory(inventory.objects)
	var messages []string
	if messages, result.Err = violations(ctx, r.compile(policies, inventory.objects), request); result.Err != nil {
		return result
	}
	for i, expected := range testCase.Assertions {
		if failure := expected.failure(messages); failure != "" {
			result.Failures = append(result.Failures, fmt.Sprintf("assertions[%d]: %s", i, failure))
		}
	}
	if len(result.Failures) > 0 {
		result.Failures = append(result.Failures, shown(messages, append(inventory.objects, request.Object, request.OldObject))...)
	}
	return result
}

// violations returns the messages of any action.
func violations(ctx context.Context, compiled rules.Compiled, request *rules.Request) (messages []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, caseTimeout)
	defer cancel()
	for _, policy := range compiled.Policies {
		for _, binding := range policy.Bindings {
			if binding.Rule.Validate == nil {
				continue
			}
			result, err := binding.Rule.Validate(ctx, request)
			if err != nil {
				return nil, fmt.Errorf("%s could not judge the object: %w", policy.Name, err)
			}
			for _, finding := range result.Findings {
				if !finding.Failed || binding.FailurePolicy != registrationv1.Ignore {
					messages = append(messages, finding.Message)
				}
			}
		}
	}
	return messages, nil
}

// shown lists messages without the credentials that they quote from the objects.
func shown(messages []string, objects []*rules.Object) (lines []string) {
	var texts []string
	for _, object := range objects {
		texts = append(texts, object.JSON())
	}
	redactor := redact.For(nil, nil, texts)
	for _, message := range messages {
		redactor.Scrub(&message)
		lines = append(lines, "violation: "+message)
	}
	return lines
}
