package policytest

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/junit"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/testformat"
)

// foreignTest is a test in a policy language's own format.
type foreignTest struct {
	format testformat.Format
	source *manifest.Document
}

func (r *Runner) runForeign(ctx context.Context, test foreignTest, into *Results) {
	source := test.source
	results := test.format.RunTest(ctx, source, testformat.Options{Now: r.Now, KubernetesVersion: r.KubernetesVersion, CompiledCEL: r.CompiledCEL})
	if len(r.Policies) > 0 {
		results.Problems = append(results.Problems, manifest.Problem{
			File: source.File, Line: source.Line, Warning: true, Message: "-p does not apply to a " + source.Kind + ", which names its own policies",
		})
	}
	for _, problem := range results.Problems {
		notices := &into.Errors
		if problem.Warning {
			notices = &into.Warnings
		}
		message, _, _ := strings.Cut(problem.Message, "\n")
		if notice := (report.Notice{File: problem.File, Line: problem.Line, Message: message}); !slices.Contains(*notices, notice) {
			*notices = append(*notices, notice)
		}
	}
	for _, ran := range results.Cases {
		result := junit.Case{Suite: results.Name, Name: ran.Name, File: source.File, Line: ran.Line, Lines: ran.Failures}
		switch {
		case ran.Err != nil:
			result.Outcome, result.Lines = junit.Errored, strings.Split(ran.Err.Error(), "\n")
		case ran.Skipped:
			result.Outcome = junit.Skipped
		case len(ran.Failures) > 0:
			result.Outcome = junit.Failed
		}
		into.Cases = append(into.Cases, result)
	}
}

// unreadTests finds the files that are named as tests, and gave none. In a hidden folder, nothing else would tell of them.
func unreadTests(paths []string, formats []testformat.Format, found []foreignTest, mistakes []report.Notice) (unread []report.Notice) {
	files, _ := manifest.Files(paths) // Reading has reported what is missing.
	for _, file := range files {
		isNamed := slices.ContainsFunc(formats, func(format testformat.Format) bool {
			named, hasNames := format.(testformat.NamedFormat)
			return hasNames && named.IsTestFile(filepath.Base(file))
		})
		if isNamed && !slices.ContainsFunc(found, func(test foreignTest) bool { return test.source.File == file }) &&
			!slices.ContainsFunc(mistakes, func(mistake report.Notice) bool { return mistake.File == file }) {
			unread = append(unread, report.Notice{File: file, Message: "is not run: it needs the apiVersion and kind of a test"})
		}
	}
	return unread
}
