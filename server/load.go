package server

import (
	"errors"
	"slices"
	"time"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
	"github.com/gavel-policy/gavel/server/internal/policyfiles"
	"github.com/gavel-policy/gavel/server/internal/policyset"
)

// Problem is a mistake in the policy files: its File, Line, Field and Message, and whether it is only a Warning.
// Its String method gives "file:line: message".
type Problem = manifest.Problem

// Lint returns every mistake that New would refuse, and warnings of what is probably not meant.
func Lint(options Options, now time.Time) []Problem {
	return policyset.Lint(policyfiles.New(options.Policies), options.loading(), now)
}

// loading adds Kubernetes' admission policies, which every main package has without listing them.
func (o *Options) loading() policyset.Options {
	modules, builtIn := o.Modules, admissionpolicy.New()
	if !slices.ContainsFunc(modules, func(module rules.Module) bool { return module.Name() == builtIn.Name() }) {
		modules = append(slices.Clip(modules), builtIn)
	}
	return policyset.Options{
		Modules: modules, CompileConditions: admissionpolicy.CompileConditions, CEL: o.CEL, Audit: o.Audit,
		Controllers: workload.ControllerUsers(o.Controllers), Build: o.Version, Strict: o.Strict,
		Limits: o.NamespaceLimits, Shadow: o.Shadow, Synced: o.SyncedPolicies != "", Now: o.Now,
	}
}

func loadError(problems []Problem) error {
	errs := make([]error, len(problems))
	for i, problem := range problems {
		errs[i] = errors.New(problem.String())
	}
	return errors.Join(errs...)
}
