package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/replay"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
	"github.com/gavel-policy/gavel/internal/text/timestamp"
)

const failOnNothing = "none"

func newReplayCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "replay -p POLICIES LOG...",
		Short: "Show what a policy set would change in recorded traffic",
		Long: `Run recorded requests against a policy set, and show by rule and workload what comes out differently.
Each LOG is a decision log or a Kubernetes audit log, plain or gzipped, or a folder of them; - is standard input.

The exit code is 1 if there is a change that --fail-on names. It is 2 if the logs or policies cannot
be read, or if --fail-on names unknown and there is such a result.`,
		Example: `  gavel replay -p policies --since 7d decisions*.jsonl
  gavel replay -p policies --state namespaces.yaml --fail-on denied,unknown -o markdown audit.log.gz`,
		Args: func(_ *cobra.Command, logs []string) error {
			if len(logs) == 0 {
				return errors.New("name a decision log or an audit log, or - for standard input")
			}
			return nil
		},
	}
	newReplayer := addReplayFlags(command, backend)
	format := addOutputFlag(command, report.FormatText, report.FormatJSON, replay.FormatMarkdown)
	sinceText := command.Flags().String("since", "", "replay only records newer than this: an age such as 7d or 12h, or a time")
	failOn := command.Flags().StringSlice("fail-on", []string{string(replay.Denied)}, "what fails the run: denied, allowed, patched, warned, unknown, or none")

	command.RunE = func(command *cobra.Command, logs []string) error {
		for _, name := range *failOn {
			if name != failOnNothing && !slices.Contains(replay.Changes, replay.Change(name)) {
				return fmt.Errorf("--fail-on: %q is not one of denied, allowed, patched, warned, unknown and none", name)
			}
		}
		since, err := parseSince(*sinceText, time.Now())
		if err != nil {
			return err
		}
		replayer, err := newReplayer(logs)
		if err != nil {
			return err
		}
		replayed, err := replayer.Replay(command.Context(), &traffic.Logs{Paths: logs, Stdin: command.InOrStdin()}, since)
		if err != nil {
			return err
		}
		if err := replayed.Write(command.OutOrStdout(), *format); err != nil {
			return err
		}
		fails := func(change replay.Change) bool {
			return replayed.Counts[change] > 0 && slices.Contains(*failOn, string(change))
		}
		return outcome(slices.ContainsFunc(replay.Changes, fails), fails(replay.Unknown))
	}
	return command
}

// addReplayFlags adds the flags that replay and explain share.
func addReplayFlags(command *cobra.Command, backend Backend) func(logs []string) (*replay.Replayer, error) {
	policies, state, now := addPolicyFlags(command), addStateFlag(command), addNowFlag(command)
	fromCluster := addClusterPolicyFlags(command, nil)
	command.Flag("state").Usage = "a file or folder of objects that answer what the log does not; may be repeated"
	command.Flag("now").Usage = "the `time` that rules and exceptions see, such as 2027-03-01T00:00:00Z (default: each record's own)"
	return func(logs []string) (_ *replay.Replayer, err error) {
		if slices.Contains(logs, "-") && slices.Contains(*state, "-") {
			return nil, errors.New("standard input can be read only once")
		}
		policies.Now = now()
		release, err := fromCluster.fetch(command, policies, "")
		if err != nil {
			return nil, err
		}
		// A replayer reads the files only as it is made.
		defer release()
		options := replay.Options{Policies: policies.Paths}
		if options.Decider, err = policies.load(backend); err != nil {
			return nil, err
		}
		if command.Flags().Changed("now") {
			options.Now = now()
		}
		if len(*state) > 0 {
			files, err := facts.Load(*state...)
			if err != nil {
				return nil, err
			}
			options.State = offlineledger.WithQuotaStatus(files)
		}
		replayer, err := replay.New(command.Context(), options)
		if err != nil {
			return nil, err
		}
		return replayer, report.WriteNotices(command.ErrOrStderr(), nil, append(report.PolicyWarnings(replayer.Description()), fromCluster.warnings...))
	}
}

// parseSince adds days to Go's durations.
func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if since, isTime := timestamp.ParseOrDate(text); isTime {
		return since, nil
	}
	duration := text
	if count, rest, found := strings.Cut(text, "d"); found {
		if days, err := strconv.ParseFloat(count, 64); err == nil {
			duration = strconv.FormatFloat(24*days, 'f', -1, 64) + "h" + rest
		}
	}
	age, err := time.ParseDuration(duration)
	if err != nil || age <= 0 {
		return time.Time{}, fmt.Errorf("--since: %q is neither an age such as 7d or 12h, nor a time such as 2027-03-01T00:00:00Z", text)
	}
	return now.Add(-age), nil
}
