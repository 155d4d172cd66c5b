package command

import (
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
)

// lintSummarizer is a language that has a last word in gavel lint, on the documents that it owns.
type lintSummarizer interface {
	testformat.Format
	Owns(schema.GroupVersionKind) bool
	SummarizeLint(documents []*manifest.Document, problemsOf func(*manifest.Document) []manifest.Problem) []string
}

// LintSummary returns the lines that the build's modules add to Lint's problems.
func (b cliBackend) LintSummary(set cli.PolicySet, problems []cli.Problem) (lines []string) {
	// Lint has used up a pipe, and a second read of one may never end.
	if slices.ContainsFunc(set.Paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && !info.IsDir() && !info.Mode().IsRegular()
	}) {
		return nil
	}
	var documents []*manifest.Document
	for document, err := range manifest.ReadPaths(set.Paths, nil) {
		if err == nil {
			documents = append(documents, document)
		}
	}
	byDocument := problemsByDocument(documents, problems)
	for _, module := range b.modules {
		language, summarizes := module.(lintSummarizer)
		if !summarizes {
			continue
		}
		var owned []*manifest.Document
		for _, document := range documents {
			if language.Owns(schema.FromAPIVersionAndKind(document.APIVersion, document.Kind)) {
				owned = append(owned, document)
			}
		}
		owned = testformat.WithoutFixtures(language, owned)
		lines = append(lines, language.SummarizeLint(owned, func(document *manifest.Document) []manifest.Problem { return byDocument[document] })...)
	}
	return lines
}

// problemsByDocument gives each problem to the last document of its file that begins before it.
func problemsByDocument(documents []*manifest.Document, problems []manifest.Problem) map[*manifest.Document][]manifest.Problem {
	byFile, grouped := map[string][]*manifest.Document{}, map[*manifest.Document][]manifest.Problem{}
	for _, document := range documents {
		byFile[document.File] = append(byFile[document.File], document)
	}
	for _, problem := range problems {
		var owner *manifest.Document
		for _, document := range byFile[problem.File] {
			if document.Line <= problem.Line {
				owner = document
			}
		}
		grouped[owner] = append(grouped[owner], problem)
	}
	return grouped
}
