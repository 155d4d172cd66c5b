package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/clients/cli"
	"github.com/gavel-policy/gavel/internal/grpc/grpctls"
	"github.com/gavel-policy/gavel/internal/policyflags"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
)

const defaultServerAddress = "127.0.0.1:9090"

// serverFlags are those that serve and dev share.
type serverFlags struct {
	options     server.Options
	policies    *policyflags.Values
	decisionLog *decisionLogFlags
	started     *server.Server
}

func addServerFlags(command *cobra.Command, modules []rules.Module) *serverFlags {
	flags := command.Flags()
	f := &serverFlags{options: server.Options{Modules: modules}, policies: policyflags.Add(flags)}
	flags.DurationVar(&f.options.ReloadInterval, "reload-interval", server.DefaultReloadInterval, "how often to look for changed policy files")
	f.decisionLog = addDecisionLogFlags(command)
	return f
}

// withPolicies is shared by all commands, so that the same files give each of them the same revision.
func withPolicies(options server.Options, set cli.PolicySet) server.Options {
	options.Policies, options.Version = set.Paths, buildVersion()
	options.CEL = rules.CELOptions{KubernetesVersion: set.KubernetesVersion, ReferenceOnly: !set.CompiledCEL}
	options.Controllers, options.NamespaceLimits, options.Shadow = set.Controllers, set.NamespaceLimits, set.Shadow
	options.SyncedPolicies, options.Now = set.SyncedPolicies, set.Now
	return options
}

// closeAfter writes out the decision log however a command ends. Its last records matter most after a failure.
func (f *serverFlags) closeAfter(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if f.started == nil {
			return err
		}
		return errors.Join(err, f.started.Close())
	}
}

func (f *serverFlags) newServer(p *process) (*server.Server, error) {
	options := withPolicies(f.options, cli.PolicySet(*f.policies))
	switch {
	case len(options.Policies) == 0 && options.SyncedPolicies == "":
		return nil, policyflags.ErrNoPolicies
	case options.ReloadInterval <= 0:
		return nil, errors.New("--reload-interval must be positive")
	}
	options.Logger, options.Metrics, options.Tracing = p.logger, p.registry, p.tracing
	var err error
	if options.DecisionLog, err = f.decisionLog.options(); err == nil {
		f.started, err = server.New(options)
	}
	return f.started, err
}

// dryRun leaves out the decision log, which it must not touch, and the fallback, which would hide a mistake.
func (f *serverFlags) dryRun() error {
	if len(f.policies.Paths) == 0 && f.policies.SyncedPolicies == "" {
		return policyflags.ErrNoPolicies
	}
	_, err := server.New(withPolicies(server.Options{Modules: f.options.Modules}, cli.PolicySet(*f.policies)))
	return err
}

func awaitPaths(ctx context.Context, logger *zap.Logger, paths []string) error {
	logger.Info("waiting for the policy files", zap.Strings("paths", paths))
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(paths, func(path string) bool {
			_, err := os.Stat(path)
			return errors.Is(err, fs.ErrNotExist)
		}), nil
	})
}

func serveCommand(modules []rules.Module) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve (-p PATH | --synced-policies DIR)",
		Short: "Run the gRPC decision server",
		Long: `Run the gRPC decision server. It reloads the policy files when they change. A bad or empty
set is a refusal to start; later, it leaves the last good set serving.

With --synced-policies it also serves the cluster's policy objects, and is not ready until they have been synced.`,
		Args: cobra.NoArgs,
	}
	serving, running, flags := addServerFlags(command, modules), addProcessFlags(command, defaultDrain), command.Flags()
	address := flags.String("listen", defaultServerAddress, "host:port, or unix:///path")
	plainText := flags.Bool("insecure-plaintext", false, "allow plain text on an address that other machines can reach")
	flags.IntVar(&serving.options.MaxInFlightRequests, "max-inflight-requests", server.DefaultMaxInFlightRequests, "the most decisions in progress at once")
	flags.Int64Var(&serving.options.MaxInFlightBytes, "max-inflight-bytes", server.DefaultMaxInFlightBytes, "the most bytes of large objects being judged at once")
	flags.StringArrayVar(&serving.options.FallbackPolicies, "fallback-policies", nil, "a file or folder to serve if those of -p do not load at the start; may be repeated")
	flags.StringVar(&serving.policies.SyncedPolicies, "synced-policies", "", "the folder of an adapter's --sync-policies")
	waits := flags.Bool("wait-for-policies", false, "do not start until each path of -p exists")
	dryRun := flags.Bool("dry-run", false, "only load the policies, and fail if the server would refuse them")
	var transport grpctls.ServerFlags
	transport.AddTo(flags)

	command.RunE = serving.closeAfter(func(command *cobra.Command, _ []string) error {
		if serving.options.MaxInFlightRequests <= 0 || serving.options.MaxInFlightBytes <= 0 {
			return errors.New("--max-inflight-requests and --max-inflight-bytes must be positive")
		}
		if *dryRun {
			return serving.dryRun()
		}
		p, err := running.start(command, "gavel-server")
		if err != nil {
			return err
		}
		if *waits {
			if err := awaitPaths(command.Context(), p.logger, serving.policies.Paths); err != nil {
				return err
			}
		}
		if serving.options.TLS, err = transport.Config(); err != nil {
			return err
		}
		decisions, err := serving.newServer(p)
		if err != nil {
			return err
		}
		listener, err := listen(command.Context(), *address)
		if err != nil {
			return err
		}
		defer listener.Close()
		if serving.options.TLS == nil && !isLocal(listener) && !*plainText {
			return fmt.Errorf("refusing to serve plain text on %s, where Secrets would cross the network: "+
				"give --tls-cert and --tls-key, or --insecure-plaintext", *address)
		}
		p.logListening("grpc", listener)
		p.onDrain = decisions.Drain
		return p.run(command.Context(), decisions.Ready,
			func(ctx context.Context) error { return decisions.Serve(ctx, listener) })
	})
	return command
}
