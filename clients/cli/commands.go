// Package cli holds the gavel commands that run on a workstation or in CI. Package deploy/command
// says why the others live there.
package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Backend is what the commands need from the server and the adapter.
type Backend interface {
	// Load starts an engine in this process. A bad or empty policy set is an error.
	Load(PolicySet) (gavel.Decider, error)
	// Lint returns everything that is wrong with a policy set at the given time.
	Lint(set PolicySet, now time.Time) []Problem
	// ClusterFacts answers the declared reads from a cluster, until the context ends.
	ClusterFacts(context.Context, *rest.Config, []*gavelv1.Read) (facts.Source, error)
}

// PolicySet names policy files and says how to compile them.
type PolicySet struct {
	// Paths are files and folders.
	Paths []string
	// KubernetesVersion is the release whose CEL libraries apply, such as "1.34".
	KubernetesVersion string
	// CompiledCEL turns on the fast evaluator.
	CompiledCEL bool
	// Audit is as in server.Options.
	Audit bool
	// Controllers are as in server.Options.
	Controllers []string
	// Strict refuses the mistakes that a server loads with a warning only because an earlier release served them.
	Strict bool
	// The rest is as in server.Options.
	NamespaceLimits policyapi.Limits
	Shadow          []string
	SyncedPolicies  string
	Now             time.Time
}

// Problem is one mistake in a policy set. It is the same type as server.Problem.
type Problem = manifest.Problem

// Commands returns the commands, for a root command to add.
//
// An error from one of them may have an ExitCode() int method; its text is then empty if the
// command's output has said it all. Any other error means exit code 2.
func Commands(backend Backend) []*cobra.Command {
	return []*cobra.Command{
		rereadingPolicies(newCheckCommand(backend)),
		rereadingPolicies(newTestCommand(backend)),
		newLintCommand(backend),
		rereadingPolicies(newAuditCommand(backend)),
		newQuotaCommand(),
		rereadingPolicies(newExplainCommand(backend)),
		rereadingPolicies(newReplayCommand(backend)),
		newStatusCommand(backend),
		newBreakglassCommand(),
		rereadingPolicies(newRBACCommand(backend)),
	}
}
