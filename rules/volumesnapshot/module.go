// Package volumesnapshot validates CSI snapshot objects, and keeps one default class for each driver.
package volumesnapshot

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

type options struct {
	SourceVolumeMode   mutability `json:"sourceVolumeMode"`
	SingleDefaultClass bool       `json:"singleDefaultClass"`
	GroupSnapshots     bool       `json:"groupSnapshots"`
}

type module struct{}

// New returns the module "volume-snapshot".
func New() rules.Module { return module{} }

func (module) Name() string { return "volume-snapshot" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	opts, err := rules.DecodeSettings(settings, options{SourceVolumeMode: onceSet, SingleDefaultClass: true, GroupSnapshots: true})
	if err != nil {
		return nil, err
	}
	if errs := choice.Check(settings.Path().Child("sourceVolumeMode"), opts.SourceVolumeMode, onceSet, frozen, ignored); errs != nil {
		return nil, errs.ToAggregate()
	}
	check := checker{options: opts, kinds: snapshotKinds(opts.SourceVolumeMode)}
	rule := &rules.Rule{Validate: check.validate, Codes: rules.FieldCodes()}
	if opts.SingleDefaultClass {
		rule.Meter = check.meter
	}
	for _, kind := range check.kinds {
		// Known even when not matched, so that a caller who gives only the kind is not refused.
		rule.Resources = append(rule.Resources, kind.Resource)
		if kind.Kind.Group == groupSnapshotGroup && !opts.GroupSnapshots {
			continue
		}
		rule.Match.ResourceRules = append(rule.Match.ResourceRules, rules.Writes(kind.Kind.Group, kind.versions(), kind.Name))
		if kind.isClass() && opts.SingleDefaultClass {
			rule.Reads = append(rule.Reads, kind.defaultClassReads()...)
		}
	}
	return rule, nil
}

type checker struct {
	options
	kinds []kind
}

func (c checker) kindOf(request *rules.Request) (kind, bool) {
	resource := request.Target.Resource
	i := slices.IndexFunc(c.kinds, func(k kind) bool { return k.Kind.Group == resource.Group && k.Name == resource.Resource })
	if i < 0 {
		return kind{}, false
	}
	return c.kinds[i], true
}

func (c checker) validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	kind, known := c.kindOf(request)
	if !known {
		return rules.Result{Skipped: "not a snapshot resource"}, nil
	}
	object, old := root(request.Object), root(request.OldObject)
	if request.Operation == admissionv1.Update {
		if kind.checkShape(old) != nil {
			return rules.Result{Skipped: "the stored object is invalid, and must stay repairable"}, nil
		}
		if errs := kind.checkChanges(object, old, request.Target.Resource.Version); errs != nil {
			return rules.Result{Findings: rules.FieldFindings(errs)}, nil
		}
	}
	if kind.isClass() && c.SingleDefaultClass {
		return kind.checkDefaultClass(request)
	}
	return rules.Result{Findings: rules.FieldFindings(kind.checkShape(object))}, nil
}

func (c checker) meter(_ context.Context, request *rules.Request) (rules.Result, error) {
	if kind, known := c.kindOf(request); known && kind.isClass() && kind.isDefault(request.Object) {
		return rules.Result{Claims: []rules.Claim{kind.claim(request.Object)}}, nil
	}
	return rules.Result{}, nil
}

func root(object *rules.Object) jsondoc.Value { return (*jsondoc.Document)(object).Root() }
