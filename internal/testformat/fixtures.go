package testformat

import (
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// WithoutFixtures leaves out the policies and exceptions that are written only for a test: those among its data
// that lie with it in a hidden folder. Enforced, such an exception would excuse real writes.
func WithoutFixtures(format Format, documents []*manifest.Document) []*manifest.Document {
	fixtures := sets.New[string]()
	for _, document := range documents {
		folder := filepath.Dir(document.File)
		if name := filepath.Base(folder); !strings.HasPrefix(name, ".") || strings.Trim(name, ".") == "" || !format.IsTest(document) {
			continue
		}
		for _, file := range format.TestData(document) {
			if strings.HasPrefix(file, folder+string(filepath.Separator)) {
				fixtures.Insert(file)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(documents), func(document *manifest.Document) bool {
		return fixtures.Has(filepath.Clean(document.File)) && !format.IsTest(document)
	})
}
