// Package replay runs recorded requests against a policy set, and tells what would come out differently.
package replay

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Options say what records are run against.
type Options struct {
	Decider gavel.Decider
	// Policies are the files that the Decider loaded.
	Policies []string
	// State, when set, answers what a record cannot.
	State facts.Source
	// Now, when set, replaces the recorded times.
	Now time.Time
}

// Replayer runs records, one after another.
type Replayer struct {
	Options
	set *gavelv1.DescribeResponse
	// secrets are the Secrets among the policy files.
	secrets   []string
	mutations recentMutations
}

// New asks the decider for its policy set.
func New(ctx context.Context, options Options) (*Replayer, error) {
	set, err := options.Decider.Describe(ctx, &gavelv1.DescribeRequest{Exceptions: true})
	return &Replayer{Options: options, set: set, secrets: simulator.ReadPolicyObjects(options.Policies).Secrets()}, err
}

// Description outlines the policy set.
func (r *Replayer) Description() *gavelv1.DescribeResponse { return r.set }

// Replay runs every record made since a time. Its memory grows with the workloads that it lists, not with the logs.
func (r *Replayer) Replay(ctx context.Context, logs *traffic.Logs, since time.Time) (*Report, error) {
	totals, covered := newTotals(r.set.GetRevision()), newCoverage()
	for entry, err := range logs.Entries() {
		if err != nil {
			return nil, err
		}
		if entry.Time.Before(since) {
			totals.report.Skipped.Older++
			continue
		}
		about := subjectOf(entry.Admission)
		again := r.replay(ctx, entry, about)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		covered.add(about, again)
		totals.add(entry, about.workload, r.differences(entry, about, again))
	}
	report := totals.finish()
	report.Skipped.Skipped = logs.Skipped
	if report.Records == 0 {
		return nil, errors.New(strings.TrimSuffix(fmt.Sprintf("no records in %s; %s", strings.Join(logs.Paths, ", "), report.Skipped), "; "))
	}
	report.Unseen, report.UnusedExceptions = covered.unseen(r.set), covered.unusedExceptions(r.set)
	return report, nil
}
