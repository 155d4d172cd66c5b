// Package statefulset validates StatefulSets as the API server does, and finds three mistakes that
// the API server lets through.
package statefulset

import (
	"context"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

const (
	profileCurrent = "current"
	profileV16     = "v1.6"
)

// severity is what the extra checks do.
type severity string

const (
	warn severity = "warn"
	deny severity = "deny"
	off  severity = "off"
)

// UnmarshalJSON takes false for "off", since that is how Kubernetes' YAML reads the bare word.
func (s *severity) UnmarshalJSON(text []byte) error {
	if string(text) == "false" {
		*s = off
		return nil
	}
	return json.Unmarshal(text, (*string)(s))
}

type options struct {
	BuiltinChecks bool     `json:"builtinChecks"`
	ExtraChecks   severity `json:"extraChecks"`
	Profile       string   `json:"profile"`
}

// A profile is the rules of one Kubernetes release.
type profile interface {
	subresources() []string
	checkCreate(set *appsv1.StatefulSet) field.ErrorList
	checkUpdate(spec, old *appsv1.StatefulSetSpec) field.ErrorList
	checkStatus(status, old *appsv1.StatefulSetStatus) field.ErrorList
}

type module struct{}

// New returns the module "statefulset".
func New() rules.Module { return module{} }

func (module) Name() string { return "statefulset" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	opts, err := rules.DecodeSettings(settings, options{BuiltinChecks: true, ExtraChecks: warn, Profile: profileCurrent})
	if err != nil {
		return nil, err
	}
	if errs := append(
		choice.Check(settings.Path().Child("extraChecks"), opts.ExtraChecks, warn, deny, off),
		choice.Check(settings.Path().Child("profile"), opts.Profile, profileCurrent, profileV16)...,
	); errs != nil {
		return nil, errs.ToAggregate()
	}
	check := checker{options: opts, profile: current{}}
	if opts.Profile == profileV16 {
		check.profile = v16{}
	}
	v1 := []string{"v1"}
	rule := &rules.Rule{Match: rules.Match(rules.Creates("apps", v1, "statefulsets")), Validate: check.validate, Codes: rules.FieldCodes()}
	if opts.BuiltinChecks {
		rule.Match = rules.Match(rules.Writes("apps", v1, "statefulsets"), rules.Updates("apps", v1, check.profile.subresources()...))
	} else if opts.ExtraChecks == off {
		rule.Warnings = field.ErrorList{field.Invalid(settings.Path().Child("extraChecks"), string(off), "with builtinChecks false, the rule checks nothing: turn one of them on")}
	}
	return rule, nil
}

type checker struct {
	options
	profile profile
}

func (c checker) validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	if request.Target.Subresource == "scale" {
		scale, err := rules.As[autoscalingv1.Scale](request.Object)
		if scale == nil {
			return rules.Result{}, err
		}
		return rules.Result{Findings: native.Findings(checkNotNegative(specPath("replicas"), &scale.Spec.Replicas))}, nil
	}
	set, old, err := native.Prepare[appsv1.StatefulSet](request)
	if err != nil {
		return rules.Result{}, err
	}
	if old == nil {
		return rules.Result{Findings: c.checkCreate(set)}, nil
	}
	errs := native.CheckUpdate(&set.ObjectMeta, &old.ObjectMeta)
	if request.Target.Subresource == "status" {
		errs = append(errs, c.profile.checkStatus(&set.Status, &old.Status)...)
	} else {
		errs = append(errs, c.profile.checkUpdate(&set.Spec, &old.Spec)...)
	}
	return rules.Result{Findings: native.Findings(errs)}, nil
}

func (c checker) checkCreate(set *appsv1.StatefulSet) (findings []rules.Finding) {
	set.Generation = 1 // The API server sets it, whatever was sent.
	if c.BuiltinChecks {
		findings = native.Findings(c.profile.checkCreate(set))
	}
	if c.ExtraChecks != off {
		for _, finding := range checkExtras(set) {
			finding.Warning = c.ExtraChecks == warn
			findings = append(findings, finding)
		}
	}
	return findings
}
