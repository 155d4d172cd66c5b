package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/health"
)

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the health of Gavel in a cluster",
		Long: `Show each replica's revision, load error, caches, certificate and registration, and check by a dry run
that the API server can reach the webhook. It needs only a kubeconfig.

The exit code is 1 when something is wrong, and 2 when the cluster could not be read.`,
		Args: cobra.NoArgs,
	}
	target, output := addInstallationFlags(command), addOutputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, configurations, err := target.connect()
		if err != nil {
			return err
		}
		status, err := health.Read(command.Context(), client.CoordinationV1(), configurations, target.namespace())
		if err != nil {
			return err
		}
		status.Probe(command.Context(), client.CoreV1())
		now := target.clock.Now()
		status.Diagnose(now)
		if *output == "json" {
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetIndent("", "  ")
			err = encoder.Encode(status)
		} else {
			err = status.WriteText(command.OutOrStdout(), now)
		}
		if err != nil {
			return err
		}
		return outcome(len(status.Problems) > 0, false)
	}
	return command
}
