package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/replay"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

func newExplainCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "explain ID -p POLICIES LOG...",
		Short: "Show how a recorded decision was reached",
		Long: `Find a decision in the logs, by the id in its denial or audit annotation, and run it again step by step:
which rules matched and why the others did not, the facts read, the exceptions considered, and the
values behind each finding. The auditID of an event in a Kubernetes audit log works too.

The exit code is 0 if the decision was found, whatever its verdict, and otherwise 2.`,
		Example: `  gavel explain 7f3a91c2e04b -p policies decisions*.jsonl
  gavel explain 7f3a91c2e04b -p policies --to-test tests decisions.jsonl`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 || args[0] == "" {
				return errors.New("name a decision's id, and then the logs to find it in")
			}
			return nil
		},
	}
	newReplayer := addReplayFlags(command, backend)
	format := addOutputFlag(command, report.FormatText, report.FormatJSON)
	testDir := command.Flags().String("to-test", "", "write the decision into this folder as a case for gavel test")
	// A test names its policy files.
	command.MarkFlagsMutuallyExclusive("to-test", clusterPoliciesFlag)

	command.RunE = func(command *cobra.Command, args []string) error {
		id, logs := args[0], args[1:]
		replayer, err := newReplayer(logs)
		if err != nil {
			return err
		}
		entry, err := replay.Find(&traffic.Logs{Paths: logs, Stdin: command.InOrStdin()}, id)
		if err != nil {
			return err
		}
		explained := replayer.Explain(command.Context(), entry)
		if err := explained.Write(command.OutOrStdout(), *format); err != nil || *testDir == "" {
			return err
		}
		path, expected, err := replayer.WriteTest(command.Context(), explained, *testDir)
		if err != nil {
			return err
		}
		command.PrintErrf("wrote %s, which expects %s\n", plaintext.Line(path), expected)
		if expected != explained.Recorded.Verdict {
			command.PrintErrf("warning: the recorded verdict was %s; the test expects what these policies make of the request as the log has it\n", explained.Recorded.Verdict)
		}
		return nil
	}
	return command
}
