package command

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter"
	"github.com/gavel-policy/gavel/clients/cli"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
)

func cliCommands(modules []rules.Module) []*cobra.Command { return cli.Commands(cliBackend{modules}) }

// cliBackend gives the commands the engine that serve runs, and the facts that the adapter reads.
type cliBackend struct{ modules []rules.Module }

func (b cliBackend) options(set cli.PolicySet) server.Options {
	return withPolicies(server.Options{Modules: b.modules, Strict: set.Strict, Audit: set.Audit}, set)
}

func (b cliBackend) Load(set cli.PolicySet) (gavel.Decider, error) {
	loaded, err := server.New(b.options(set))
	if err != nil {
		return nil, err
	}
	return loaded, nil
}

func (b cliBackend) Lint(set cli.PolicySet, now time.Time) []cli.Problem {
	return server.Lint(b.options(set), now)
}

func (cliBackend) ClusterFacts(ctx context.Context, config *rest.Config, reads []*gavelv1.Read) (facts.Source, error) {
	return adapter.NewSource(ctx, config, reads)
}
