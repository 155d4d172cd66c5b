// Package policyflags declares the flags of every command that loads policies.
package policyflags

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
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
	Strict          bool
	NamespaceLimits policyapi.Limits
	Shadow          []string
	// SyncedPolicies and Now are also the command's to set.
	SyncedPolicies string
	Now            time.Time
}

// Add declares the flags. The Values are set once they have been parsed.
func Add(flags *pflag.FlagSet) *Values {
	values := &Values{}
	flags.StringArrayVarP(&values.Paths, "policies", "p", nil, "a policy file or folder; may be repeated")
	flags.StringVar(&values.KubernetesVersion, "kubernetes-version", "1.34", "the Kubernetes release whose CEL libraries, built-in kinds and defaults apply")
	flags.BoolVar(&values.CompiledCEL, "compiled-cel", true, "evaluate CEL with the compiled evaluator where it can")
	flags.StringSliceVar(&values.Controllers, "controllers", []string{workload.KubeControllerManager},
		`the users whose writes may be excused through their owners; "`+workload.KubeControllerManager+`" stands for all of its users`)
	flags.StringSliceVar(&values.Shadow, "shadow", nil, "policy languages whose policies are judged and recorded, but deny, warn and change nothing")
	limits, defaults := &values.NamespaceLimits, policyapi.Limits{}.WithDefaults()
	flags.StringSliceVar(&limits.Resources, "namespaced-resources", defaults.Resources, "what a NamespacedRule may match and read")
	flags.IntVar(&limits.MaxObjects, "namespaced-max-objects", defaults.MaxObjects, "the most NamespacedRules in a namespace, and the most NamespacedExceptions")
	flags.IntVar(&limits.MaxBytes, "namespaced-max-bytes", defaults.MaxBytes, "the largest spec of either, as JSON")
	flags.Uint64Var(&limits.MaxCost, "namespaced-max-cost", defaults.MaxCost, "the most that either's expressions may cost for one request")
	flags.DurationVar(&limits.MaxExceptionLifetime, "namespaced-max-exception-lifetime", defaults.MaxExceptionLifetime, "how far ahead a NamespacedException may expire")
	flags.StringSliceVar(&limits.ExceptionNamespaces, "policy-exception-namespaces", nil, "the namespaces in which a cluster's PolicyExceptions count; each can excuse any namespace")
	return values
}
