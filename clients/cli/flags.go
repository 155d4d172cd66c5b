package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/gavel"
)

// policyFlags are -p and the flags that say how to compile policies.
type policyFlags struct{ PolicySet }

func addPolicyFlags(command *cobra.Command) *policyFlags {
	policies := addCompilerFlags(command)
	command.Flags().StringArrayVarP(&policies.Paths, "policies", "p", nil, "a policy file or folder; may be repeated")
	return policies
}

// addCompilerFlags is for a command that learns the policies' paths in another way.
func addCompilerFlags(command *cobra.Command) *policyFlags {
	policies := &policyFlags{}
	command.Flags().StringVar(&policies.KubernetesVersion, "kubernetes-version", "1.34", "the Kubernetes release whose CEL libraries policies may use")
	command.Flags().BoolVar(&policies.CompiledCEL, "compiled-cel", true, "evaluate CEL with the compiled evaluator where it can")
	return policies
}

var errNoPolicies = errors.New("no policies: name a file or folder with -p")

func (p *policyFlags) load(backend Backend) (gavel.Decider, error) {
	if len(p.Paths) == 0 {
		return nil, errNoPolicies
	}
	return backend.Load(p.PolicySet)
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
		given, isTime := parseTime(text)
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

// parseTime takes a date for its first instant in UTC.
func parseTime(text string) (_ time.Time, isTime bool) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}
