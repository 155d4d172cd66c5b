package gatekeeper

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const suiteKind = "Suite"

var testsPath = field.NewPath("tests")

// suite is one of gator's. Its paths are relative to its file.
type suite struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Tests    []suiteTest       `json:"tests"`
	Skip     bool              `json:"skip"`

	source *manifest.Document
}

type suiteTest struct {
	Name       string `json:"name"`
	Template   string `json:"template"`
	Constraint string `json:"constraint"`
	Expansion  string `json:"expansion"`
	// Invalid expects the Constraint to be refused.
	Invalid bool        `json:"invalid"`
	Cases   []suiteCase `json:"cases"`
	Skip    bool        `json:"skip"`
}

type suiteCase struct {
	Name       string      `json:"name"`
	Object     string      `json:"object"`
	Inventory  []string    `json:"inventory"`
	Assertions []assertion `json:"assertions"`
	Skip       bool        `json:"skip"`
}

var _ testformat.Format = (*language)(nil)

func (*language) IsTest(source *manifest.Document) bool {
	return strings.HasPrefix(source.APIVersion, testGroup) || strings.EqualFold(source.Kind, suiteKind) && strings.Contains(source.APIVersion, "gatekeeper")
}

func (*language) TestData(source *manifest.Document) (files []string) {
	s, _, _ := readSuite(source)
	for _, test := range s.Tests {
		for _, testCase := range test.Cases {
			for _, path := range append(testCase.Inventory, testCase.Object) {
				files = append(files, s.resolve(path))
			}
		}
	}
	return files
}

func (g *language) RunTest(ctx context.Context, source *manifest.Document, options testformat.Options) testformat.Results {
	s, errs, warnings := readSuite(source)
	run := &suiteRun{suite: s, language: g, options: options}
	run.Name = cmp.Or(source.Name, source.File)
	run.report(source, errs, warnings)
	if len(errs) == 0 {
		for i := range s.Tests {
			run.test(ctx, &s.Tests[i], testsPath.Index(i))
		}
	}
	return run.Results
}

func readSuite(source *manifest.Document) (s *suite, errs, warnings field.ErrorList) {
	s = &suite{source: source}
	parsed, err := jsondoc.Parse(string(source.JSON))
	if err != nil {
		return s, field.ErrorList{strictjson.Mistake(nil, err.Error())}, nil
	}
	errs, warnings = strictjson.DecodeLeniently(parsed.Root(), s, nil)
	errs = append(errs, choice.Check(apiVersionPath, s.APIVersion, testGroup+"/v1alpha1")...)
	errs = append(errs, choice.Check(kindPath, s.Kind, suiteKind)...)
	if len(s.Tests) == 0 {
		errs = append(errs, field.Required(testsPath, ""))
	}
	for _, duplicate := range source.Duplicates {
		errs = append(errs, strictjson.Mistake(field.NewPath(duplicate.Field), "the key is repeated"))
	}
	return s, errs, warnings
}

func (s *suite) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(s.source.File), path)
}
