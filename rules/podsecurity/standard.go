package podsecurity

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/pod-security-admission/api"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/podspec"
)

type options struct {
	Level        *api.Level         `json:"level"`
	Version      *string            `json:"version"`
	PodTemplates []podspec.Template `json:"podTemplates"`
}

// standard is the level and version that the settings fix. What is nil is left to the namespace.
type standard struct {
	level   *api.Level
	version *api.Version
}

func parseStandard(opts options, settings rules.Settings) (standard, field.ErrorList) {
	fixed := standard{level: opts.Level}
	errs := choice.CheckIfSet(settings.Path().Child("level"), opts.Level, api.LevelPrivileged, api.LevelBaseline, api.LevelRestricted)
	if opts.Version != nil {
		version, err := api.ParseVersion(*opts.Version)
		if err != nil {
			errs = append(errs, field.Invalid(settings.Path().Child("version"), *opts.Version, err.Error()))
		}
		fixed.version = &version
	}
	return fixed, errs
}

// readsLabels is false once the level is fixed, or whoever may label a namespace could pick an
// older, weaker version of it.
func (s standard) readsLabels() bool { return s.level == nil }

// policyFor returns what to enforce, warn of and audit. As in Kubernetes, a missing label means
// privileged and an invalid enforce label means restricted; labelErrs names the invalid ones.
func (s standard) policyFor(request *rules.Request) (policy api.Policy, labelErrs field.ErrorList, err error) {
	anything := api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	policy = api.Policy{Enforce: anything, Warn: anything, Audit: anything}
	if s.readsLabels() {
		namespace, err := request.NamespaceObject()
		if err != nil {
			return policy, nil, err
		}
		policy, labelErrs = api.PolicyToEvaluate(namespace.Labels(), policy)
	} else {
		policy.Enforce.Level = *s.level
	}
	if s.version != nil {
		policy.Enforce.Version, policy.Warn.Version, policy.Audit.Version = *s.version, *s.version, *s.version
	}
	return policy, labelErrs, nil
}
