package policyset

import (
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/testformat"
)

// passOverTestData forgets the objects that only a language's tests use, so that those may lie beside its policies.
func (l *loader) passOverTestData() {
	files := sets.New[string]()
	for _, language := range l.languages {
		format, hasTests := language.Language.(testformat.Format)
		for _, source := range language.documents {
			if hasTests && format.IsTest(source.Document) {
				files.Insert(format.TestData(source.Document)...)
			}
		}
	}
	l.others = slices.DeleteFunc(l.others, func(source document) bool {
		return files.Has(filepath.Clean(source.File)) && !source.isDefinition() && !l.paramKinds.Has(source.object.Kind())
	})
}
