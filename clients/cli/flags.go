package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/policyflags"
	"github.com/gavel-policy/gavel/internal/text/timestamp"
)

func addPolicyFlags(command *cobra.Command) *PolicySet {
	return (*PolicySet)(policyflags.Add(command.Flags()))
}

func (p *PolicySet) load(backend Backend) (gavel.Decider, error) {
	if len(p.Paths) == 0 && p.SyncedPolicies == "" {
		return nil, policyflags.ErrNoPolicies
	}
	return backend.Load(*p)
}

func addStateFlag(command *cobra.Command) *[]string {
	return command.Flags().StringArray("state", nil, "a file or folder of objects that stand for the cluster; may be repeated")
}

// addOutputFlag adds -o, which takes one of the formats. The first is the default.
func addOutputFlag(command *cobra.Command, formats ...string) *string {
	output := &choice{value: formats[0], allowed: formats}
	command.Flags().VarP(output, "output", "o", "the output format: "+strings.Join(formats, ", "))
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return &output.value
}

type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "format" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("expected one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// addNowFlag adds --now. The function that it returns gives that time, or else the present.
func addNowFlag(command *cobra.Command) func() time.Time {
	var now *time.Time
	command.Flags().Func("now", "the `time` that rules and exceptions see, such as 2027-03-01T00:00:00Z (default: the present)", func(text string) error {
		given, isTime := timestamp.ParseOrDate(text)
		if !isTime {
			return errors.New("expected a date such as 2027-03-01, or a time with its zone such as 2027-03-01T09:30:00Z")
		}
		now = &given
		return nil
	})
	return func() time.Time {
		if now != nil {
			return *now
		}
		return time.Now()
	}
}
