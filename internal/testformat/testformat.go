// Package testformat lets a policy language bring its own format of tests to gavel test.
package testformat

import (
	"context"
	"time"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// Format is implemented by a language's module. Its tests are documents of a kind that the language owns.
type Format interface {
	// IsTest should take in near misses too, and RunTest refuse them, so that no test is dropped in silence.
	IsTest(*manifest.Document) bool
	RunTest(context.Context, *manifest.Document, Options) Results
	// TestData lists the files of objects that a test judges or looks up. Beside policies, they are no mistake.
	TestData(*manifest.Document) []string
}

// A NamedFormat has tests that are known by their file's name too.
type NamedFormat interface {
	Format
	IsTestFile(name string) bool
}

// Options are those of the command.
type Options struct {
	Now               time.Time
	KubernetesVersion string
	CompiledCEL       bool
	// Evaluated is as in rules.CELOptions. A format need not call it.
	Evaluated func(handedOver bool)
}

// Results are what came of one document.
type Results struct {
	// Name is the suite's in reports.
	Name  string
	Cases []Case
	// Problems are about the document and the files that it names. Unless one is a warning, some case could not run.
	Problems []manifest.Problem
}

// Case passed unless it says otherwise.
type Case struct {
	Name string
	// Line is in the test's document.
	Line    int
	Skipped bool
	// Failures say how the outcome differs from what was expected, the first in summary.
	Failures []string
	// Err says why it could not run.
	Err error
}
