// Package check reads a release from files, has it judged, and makes a report of that.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Options name the files of a run. All are files or folders.
type Options struct {
	simulator.Options
	// Paths are judged, but for what Exclude matches. In them, in Old and in State, "-" stands for Stdin.
	Paths    []string
	Exclude  manifest.Exclusions
	Old      []string
	State    []string
	Policies []string
	Stdin    io.Reader
}

// Run judges every document that it can, and lists the others in the report's errors.
// It returns an error only when nothing can be judged.
func Run(ctx context.Context, decider gavel.Decider, options Options) (*report.Report, error) {
	if err := options.checkStdin(); err != nil {
		return nil, err
	}
	state, quotas, err := readState(options)
	if err != nil {
		return nil, err
	}
	options.Caveats, options.TryChildren, options.TryTwice = true, true, true
	judge, err := simulator.NewJudge(ctx, decider, simulator.NewCluster(simulator.ReadPolicyObjects(options.Policies), state), options.Options)
	if err != nil {
		return nil, err
	}
	policies := judge.Description()
	c := checker{policies: policies, madeUp: map[string]*madeUpNamespace{}, notIdempotent: sets.New[string](), report: &report.Report{
		Command: "gavel check", Revision: policies.GetRevision(), Time: options.Now, Warnings: report.PolicyWarnings(policies),
	}}
	documents := c.read(options)
	c.warnOfPolicies(documents)
	if state != nil {
		c.warnOfLateQuotas(documents, state)
		c.warnOfIdleQuotas(slices.Concat(quotas, documents))
	}
	old, err := readOld(options)
	if err != nil {
		return nil, err
	}
	outcomes, err := judge.Release(ctx, documents, old)
	if err != nil {
		return nil, err
	}
	for outcome, err := range outcomes {
		if err != nil {
			c.fail(err)
			continue
		}
		c.report.Results = append(c.report.Results, report.ResultOf(outcome))
		c.noteCaveats(outcome)
	}
	c.warnOfMadeUpNamespaces()
	if state == nil {
		c.warnOfMissingState()
	}
	return c.finish(options), nil
}

func (o *Options) checkStdin() error {
	if all := slices.Concat(o.Paths, o.Old, o.State); slices.Contains(all[slices.Index(all, "-")+1:], "-") {
		return errors.New("standard input can be read only once")
	}
	return nil
}

type checker struct {
	policies *gavelv1.DescribeResponse
	report   *report.Report
	madeUp   map[string]*madeUpNamespace
	// notIdempotent are the rules that have been warned of.
	notIdempotent sets.Set[string]
}

func (c *checker) finish(options Options) *report.Report {
	if len(c.report.Results)+len(c.report.Errors) == 0 {
		c.fail(fmt.Errorf("no objects in %s", strings.Join(options.Paths, ", ")))
	}
	slices.SortStableFunc(c.report.Errors, func(a, b report.Notice) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return c.report
}

func (c *checker) fail(err error) { c.report.Errors = append(c.report.Errors, report.NoticeOf(err)) }

func (c *checker) warn(file string, line int, format string, args ...any) {
	c.report.Warnings = append(c.report.Warnings, report.Notice{File: file, Line: line, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) read(options Options) (documents []*manifest.Document) {
	for document, err := range options.Exclude.ReadPaths(options.Paths, options.Stdin) {
		if err != nil {
			c.fail(err)
			continue
		}
		for _, duplicate := range document.Duplicates {
			c.warn(document.File, duplicate.Line, "duplicate key %s; the last value is judged, as kubectl sends that one", duplicate.Field)
		}
		documents = append(documents, document)
	}
	return documents
}

// readState gives nil if no files are named. It also returns the quotas as they are written.
func readState(options Options) (state *simulator.State, quotas []*manifest.Document, _ error) {
	if len(options.State) == 0 {
		return nil, nil, nil
	}
	state = simulator.NewState()
	for document, err := range manifest.ReadPaths(options.State, options.Stdin) {
		if err != nil {
			return nil, nil, err
		}
		if err := state.Add(document); err != nil {
			return nil, nil, &manifest.Error{File: document.File, Line: document.Line, Message: err.Error()}
		}
		if isQuota(document) {
			quotas = append(quotas, document)
		}
	}
	return state, quotas, nil
}

func readOld(options Options) (old []*manifest.Document, _ error) {
	var errs []error
	for document, err := range manifest.ReadPaths(options.Old, options.Stdin) {
		if err != nil {
			errs = append(errs, err)
		} else {
			old = append(old, document)
		}
	}
	return old, errors.Join(errs...)
}
