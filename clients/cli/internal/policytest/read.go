package policytest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/internal/text/suggest"
)

var (
	specPath  = field.NewPath("spec")
	casesPath = specPath.Child("cases")
)

// suite is a Test and the place where it is written.
type suite struct {
	Test
	source *manifest.Document
}

// readSuites finds the tests among other documents.
func readSuites(paths []string, formats []testformat.Format) (suites []*suite, foreign []foreignTest, mistakes []report.Notice) {
	for document, err := range manifest.ReadPaths(paths, nil) {
		if err != nil {
			if mayHideTest(err, paths) {
				mistakes = append(mistakes, report.NoticeOf(err))
			}
			continue
		}
		if i := slices.IndexFunc(formats, func(format testformat.Format) bool { return format.IsTest(document) }); i >= 0 {
			foreign = append(foreign, foreignTest{formats[i], document})
			continue
		}
		if !meantAsTest(document) {
			continue
		}
		found := &suite{source: document}
		errs := found.decode()
		for _, err := range errs {
			mistakes = append(mistakes, report.NoticeOf(found.mistake(err)))
		}
		if len(errs) == 0 {
			suites = append(suites, found)
		}
	}
	return suites, foreign, mistakes
}

// signOfTest is generous, since the text that it is tried on has a mistake.
var signOfTest = regexp.MustCompile(`(?i)\bkind\W+(test|suite)|\bapiVersion\W+(gavel|test\.)|\b(cases|results)["']?\s*:`)

// mayHideTest tells a test that cannot be read from what else a repository holds, such as a chart's templates.
func mayHideTest(err error, named []string) bool {
	mistake, isLocated := errors.AsType[*manifest.Error](err)
	if !isLocated || slices.Contains(named, mistake.File) {
		return true
	}
	text, err := os.ReadFile(mistake.File)
	// Text with zeros is in UTF-16, which the pattern cannot search.
	return err != nil || signOfTest.Match(text) || bytes.IndexByte(text, 0) >= 0
}

// meantAsTest goes by more than the type, so that a misspelt one does not drop tests in silence.
func meantAsTest(document *manifest.Document) bool {
	ours := strings.HasPrefix(strings.ToLower(document.APIVersion), "gavel")
	named := strings.EqualFold(document.Kind, Kind)
	if ours == named {
		return ours
	}
	parsed, err := jsondoc.Parse(string(document.JSON))
	return err == nil && parsed.Root().Get("spec", "cases").At(0).Member("expect").IsSet()
}

func (s *suite) mistake(err *field.Error) *manifest.Error {
	message := fmt.Sprintf("Test %q: %s", s.source.Name, strictjson.Describe(err))
	return &manifest.Error{File: s.source.File, Line: s.source.LineOf(err.Field), Field: err.Field, Message: message}
}

func (s *suite) decode() (errs field.ErrorList) {
	for _, duplicate := range s.source.Duplicates {
		errs = append(errs, strictjson.Mistake(field.NewPath(duplicate.Field), "the key is repeated"))
	}
	parsed, err := jsondoc.Parse(string(s.source.JSON))
	if err != nil {
		return append(errs, strictjson.Mistake(nil, err.Error()))
	}
	if errs = append(errs, strictjson.Decode(parsed.Root(), &s.Test, nil)...); len(errs) > 0 {
		return errs
	}
	errs = append(oneOf(field.NewPath("apiVersion"), s.APIVersion, APIVersion), oneOf(field.NewPath("kind"), s.Kind, Kind)...)
	if s.Metadata.Name == "" {
		errs = append(errs, strictjson.Mistake(field.NewPath("metadata", "name"), "is required"))
	}
	if len(s.Spec.Cases) == 0 {
		errs = append(errs, strictjson.Mistake(casesPath, "there are no cases"))
	}
	names := map[string]bool{}
	for i, testCase := range s.Spec.Cases {
		if testCase.Name == "" || names[testCase.Name] {
			errs = append(errs, strictjson.Mistake(casesPath.Index(i).Child("name"), "each case needs a name of its own"))
		}
		names[testCase.Name] = true
		errs = append(errs, testCase.validate(casesPath.Index(i))...)
	}
	return errs
}

func (c *Case) validate(path *field.Path) (errs field.ErrorList) {
	if (c.Request != nil) == (c.Object != nil || c.OldObject != nil) {
		errs = append(errs, strictjson.Mistake(path, "a case needs either request, or object, oldObject or both"))
	}
	if c.Phase != "" {
		errs = append(errs, oneOf(path.Child("phase"), c.Phase, PhaseMutate, PhaseValidate)...)
	}
	expect, path := c.Expect, path.Child("expect")
	if expect.Verdict != "" {
		errs = append(errs, oneOf(path.Child("verdict"), expect.Verdict, report.Allow, report.Deny, report.Unknown)...)
	} else if expect.Findings == nil && expect.Changed == nil && expect.Object == nil {
		errs = append(errs, strictjson.Mistake(path, "nothing is expected: set verdict, findings, changed or object"))
	}
	for i, finding := range expect.Findings {
		path := path.Child("findings").Index(i)
		if finding.Rule == "" {
			errs = append(errs, strictjson.Mistake(path.Child("rule"), "is required"))
		}
		for j, action := range finding.Actions {
			errs = append(errs, oneOf(path.Child("actions").Index(j), action, report.ActionDeny, report.ActionWarn, report.ActionAudit)...)
		}
	}
	return errs
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	var known []string
	for _, name := range allowed {
		known = append(known, string(name))
	}
	return field.ErrorList{strictjson.Mistake(path, fmt.Sprintf("unknown value %q%s", value, suggest.Hint(string(value), known)))}
}

// resolve makes a path that the test file gives relative to the working directory.
func (s *suite) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.source.File), path)
}

// documents reads the objects that stand at a path of the test.
func (s *suite) documents(objects *Objects, at *field.Path) (documents []*manifest.Document, _ error) {
	found := manifest.Read(s.source.File, bytes.NewReader(objects.Inline))
	if objects.Inline == nil {
		found = manifest.ReadPaths([]string{s.resolve(objects.Path)}, nil)
	}
	for document, err := range found {
		if located, isLocated := errors.AsType[*manifest.Error](err); isLocated && objects.Inline != nil {
			return nil, s.mistake(strictjson.Mistake(at, located.Message))
		}
		if err != nil {
			return nil, s.mistake(strictjson.Mistake(at, err.Error()))
		}
		if objects.Inline != nil {
			document = &manifest.Document{
				File: s.source.File, Line: s.source.LineOf(at.String()), JSON: document.JSON,
				APIVersion: document.APIVersion, Kind: document.Kind, Namespace: document.Namespace, Name: document.Name,
			}
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// document is documents for a place that takes one object, or none.
func (s *suite) document(objects *Objects, at *field.Path) (*manifest.Document, error) {
	if objects == nil {
		return nil, nil
	}
	documents, err := s.documents(objects, at)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, s.mistake(strictjson.Mistake(at, fmt.Sprintf("must be one object, not %d", len(documents))))
	}
	return documents[0], nil
}
