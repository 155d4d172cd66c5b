package policyset

import (
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
)

// passOverTestData forgets the objects that only a language's tests use, so that those may lie beside its policies.
func (f *files) passOverTestData() {
	data, params := sets.New[string](), sets.New[schema.GroupVersionKind]()
	for _, language := range f.languages {
		params.Insert(f.byLanguage[language.Name()].paramKinds...)
		format, hasTests := language.Language.(testformat.Format)
		for _, source := range language.documents {
			if hasTests && format.IsTest(source.Document) {
				data.Insert(format.TestData(source.Document)...)
			}
		}
	}
	f.others = slices.DeleteFunc(f.others, func(source document) bool {
		return data.Has(filepath.Clean(source.File)) && !source.isDefinition() && !params.Has(source.object.Kind())
	})
}

// passOverFixtures drops the policies that are written only for the language's tests.
func (language *languageDocuments) passOverFixtures() {
	format, hasTests := language.Language.(testformat.Format)
	if !hasTests {
		return
	}
	var all []*manifest.Document
	for _, source := range language.documents {
		all = append(all, source.Document)
	}
	kept := sets.New(testformat.WithoutFixtures(format, all)...)
	language.documents = slices.DeleteFunc(language.documents, func(source document) bool { return !kept.Has(source.Document) })
}
