package cli

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/health"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func newStatusCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "status [--wait] [-p PATH]",
		Short: "Show the health of Gavel in a cluster",
		Long: `Show each replica's revision, load error, caches, certificate and registration, and check by a dry run
that the API server can reach the webhook. It needs only a kubeconfig. With -p, a replica that has
other policies is a problem too.

The exit code is 1 when something is wrong, and 2 when the cluster or the policies could not be read.`,
		Example: "  gavel status --wait -p policies.yaml",
		Args:    cobra.NoArgs,
	}
	target, output, policies := addInstallationFlags(command), addOutputFlag(command, "text", "json"), addPolicyFlags(command)
	waits := command.Flags().Bool("wait", false, "wait until there is no problem, or one that waiting cannot mend")
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "how long --wait may take")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("timeout") && (!*waits || *timeout <= 0) {
			return errors.New("--timeout needs --wait, and must be positive")
		}
		digest, err := policyDigest(command.Context(), policies, backend)
		if err != nil {
			return err
		}
		client, configurations, err := target.connect()
		if err != nil {
			return err
		}
		read := func(ctx context.Context) (*health.Status, error) {
			status, err := health.Read(ctx, client.CoordinationV1(), configurations, target.namespace())
			if err == nil {
				status.ReadAudit(ctx, client.CoordinationV1(), target.name)
				status.Probe(ctx, client.CoreV1())
				status.Diagnose(target.clock.Now())
				status.Expect(digest, target.clock.Now())
			}
			return status, err
		}
		var status *health.Status
		if *waits {
			ctx, cancel := context.WithTimeout(command.Context(), *timeout)
			defer cancel()
			status, err = health.Wait(ctx, digest, target.clock.Now, read)
		} else {
			status, err = read(command.Context())
		}
		if err != nil {
			return err
		}
		if *output == "json" {
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetIndent("", "  ")
			err = encoder.Encode(status)
		} else {
			err = status.WriteText(command.OutOrStdout(), target.clock.Now())
		}
		if err != nil {
			return err
		}
		return outcome(len(status.Problems) > 0, false)
	}
	return command
}

// policyDigest is empty if no policies were named.
func policyDigest(ctx context.Context, policies *PolicySet, backend Backend) (string, error) {
	if len(policies.Paths) == 0 {
		return "", nil
	}
	decider, err := backend.Load(*policies)
	if err != nil {
		return "", err
	}
	description, err := decider.Describe(ctx, &gavelv1.DescribeRequest{})
	return description.GetPolicyDigest(), err
}
