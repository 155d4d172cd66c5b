// Package policyflags declares the flags of every command that loads policies.
package policyflags

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/gavel-policy/gavel/internal/kube/workload"
)

// ErrNoPolicies is for a command that needs -p and was not given it.
var ErrNoPolicies = errors.New("no policies: name a file or folder with -p")

// Values converts to cli.PolicySet.
type Values struct {
	Paths             []string
	KubernetesVersion string
	CompiledCEL       bool
	// Audit has no flag: the command chooses.
	Audit       bool
	Controllers []string
	// Strict has no flag: the command chooses.
	Strict bool
}

// Add declares the flags. The Values are set once they have been parsed.
func Add(flags *pflag.FlagSet) *Values {
	values := &Values{}
	flags.StringArrayVarP(&values.Paths, "policies", "p", nil, "a policy file or folder; may be repeated")
	flags.StringVar(&values.KubernetesVersion, "kubernetes-version", "1.34", "the Kubernetes release whose CEL libraries, built-in kinds and defaults apply")
	flags.BoolVar(&values.CompiledCEL, "compiled-cel", true, "evaluate CEL with the compiled evaluator where it can")
	flags.StringSliceVar(&values.Controllers, "controllers", []string{workload.KubeControllerManager},
		`the users whose writes may be excused through their owners; "`+workload.KubeControllerManager+`" stands for all of its users`)
	return values
}
