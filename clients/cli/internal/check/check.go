// Package check judges files of manifests and AdmissionReviews.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/simulator"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Options name the files of a run. All are files or folders.
type Options struct {
	simulator.Options
	// Paths are judged. In them and in Old, "-" stands for Stdin.
	Paths    []string
	Old      []string
	State    []string
	Policies []string
	Stdin    io.Reader
}

// Run judges every document that it can, and lists the others in the report's errors.
// It returns an error only when nothing can be judged.
func Run(ctx context.Context, decider gavel.Decider, options Options) (*report.Report, error) {
	if all := slices.Concat(options.Paths, options.Old, options.State); slices.Contains(all[slices.Index(all, "-")+1:], "-") {
		return nil, errors.New("standard input can be read only once")
	}
	var state *facts.Files
	if len(options.State) > 0 {
		var err error
		if state, err = facts.Load(options.State...); err != nil {
			return nil, err
		}
	}
	cluster := simulator.NewCluster(simulator.ReadPolicyObjects(options.Policies), state)
	judge, err := simulator.NewJudge(ctx, decider, cluster, options.Options)
	if err != nil {
		return nil, err
	}
	c := checker{judge: judge, report: &report.Report{Command: "gavel check", Revision: judge.Description().GetRevision(), Time: options.Now}}
	if refused := judge.Description().GetLoadError(); refused != "" {
		c.report.Warnings = append(c.report.Warnings, report.Notice{Message: "the server has kept an older policy set: " + refused})
	}
	documents := c.read(cluster, options)
	c.warnOfPolicies(documents)
	if state != nil {
		c.warnOfQuotas(documents, state)
	}
	if err := c.readOld(options); err != nil {
		return nil, err
	}
	for i, document := range documents {
		documents[i] = nil // A judged document is garbage.
		if err := c.check(ctx, document); err != nil {
			c.fail(err)
			if errors.Is(err, simulator.ErrNoServer) {
				break
			}
		}
	}
	if len(c.report.Results)+len(c.report.Errors) == 0 {
		c.fail(fmt.Errorf("no objects in %s", strings.Join(options.Paths, ", ")))
	}
	if state == nil && c.report.Count(report.Unknown) > 0 {
		c.report.Warnings = append(c.report.Warnings, report.Notice{
			Message: "to settle an unknown verdict, give the objects that the rule reads with --state; an empty file stands for a cluster that has none",
		})
	}
	slices.SortStableFunc(c.report.Errors, func(a, b report.Notice) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return c.report, nil
}

type checker struct {
	judge  *simulator.Judge
	old    map[simulator.Identity]*manifest.Document
	report *report.Report
}

func (c *checker) fail(err error) { c.report.Errors = append(c.report.Errors, report.NoticeOf(err)) }

// read takes in all the documents first, as a Namespace or a CRD may come after the objects that need it.
func (c *checker) read(cluster *simulator.Cluster, options Options) (documents []*manifest.Document) {
	for document, err := range manifest.ReadPaths(options.Paths, options.Stdin) {
		if err == nil {
			err = cluster.Expect(document)
		}
		if err != nil {
			c.fail(err)
			continue
		}
		for _, duplicate := range document.Duplicates {
			c.report.Warnings = append(c.report.Warnings, report.Notice{
				File: document.File, Line: duplicate.Line,
				Message: fmt.Sprintf("duplicate key %s; the last value is judged, as kubectl sends that one", duplicate.Field),
			})
		}
		documents = append(documents, document)
	}
	return documents
}

// readOld fails on any mistake, since an update whose old object went missing would be judged as a create.
func (c *checker) readOld(options Options) error {
	c.old = map[simulator.Identity]*manifest.Document{}
	var errs []error
	for document, err := range manifest.ReadPaths(options.Old, options.Stdin) {
		var identity simulator.Identity
		if err == nil {
			identity, err = c.judge.Identify(document)
		}
		if err != nil {
			errs = append(errs, err)
		} else if identity.Name != "" {
			c.old[identity] = document
		}
	}
	return errors.Join(errs...)
}

func (c *checker) check(ctx context.Context, document *manifest.Document) error {
	outcome, err := c.outcome(ctx, document)
	if err == nil {
		c.report.Results = append(c.report.Results, outcome.Result)
	}
	return err
}

func (c *checker) outcome(ctx context.Context, document *manifest.Document) (simulator.Outcome, error) {
	if simulator.IsReview(document) {
		return c.judge.Review(ctx, document, gavelv1.Phase_PHASE_UNSPECIFIED)
	}
	identity, err := c.judge.Identify(document)
	if err != nil {
		return simulator.Outcome{}, err
	}
	return c.judge.Write(ctx, document, c.old[identity])
}
