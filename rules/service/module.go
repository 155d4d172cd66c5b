// Package service normalises and validates Services as the API server does, without allocating anything.
package service

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

type module struct{}

// New returns the module "service".
func New() rules.Module { return module{} }

func (module) Name() string { return "service" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	opts, err := rules.DecodeSettings(settings, options{Mutate: true, Profile: profileCurrent})
	if err != nil {
		return nil, err
	}
	check, errs := opts.checker(settings.Path())
	if errs != nil {
		return nil, errs.ToAggregate()
	}
	v1 := []string{"v1"}
	rule := &rules.Rule{
		Match:    rules.Match(rules.Writes("", v1, "services"), rules.Updates("", v1, "services/status")),
		Validate: check.validate,
		Codes:    rules.FieldCodes(),
	}
	if opts.Mutate {
		rule.Mutate = check.mutate
	}
	return rule, nil
}

// A profile is the rules of one Kubernetes release.
type profile interface {
	// review normalises the write's spec and says what is wrong. It is handed the metadata's errors,
	// since which errors hide which differs between releases.
	review(w *write, metadataErrs field.ErrorList) field.ErrorList
	checkStatus(*corev1.Service) field.ErrorList
}

// write is a request's private, defaulted objects.
type write struct {
	request *rules.Request
	// old is nil for a CREATE.
	service, old *corev1.Service
	// dropped names members of spec to remove that the Go type lacks.
	dropped []string
}

func newWrite(request *rules.Request) (*write, error) {
	service, old, err := native.Prepare[corev1.Service](request)
	return &write{request: request, service: service, old: old}, err
}

type checker struct {
	profile   profile
	checkName validation.ValidateNameFunc
}

func (c checker) validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	w, err := newWrite(request)
	if err != nil {
		return rules.Result{}, err
	}
	return rules.Result{Findings: native.Findings(c.review(w))}, nil
}

// mutate leaves a Service that is wrong in any way as it is, for validate to report.
func (c checker) mutate(_ context.Context, request *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
	if request.Target.Subresource != "" {
		return rules.Result{Skipped: "a status update cannot change the spec"}, nil
	}
	if w, err := newWrite(request); err == nil {
		if sent := w.service.Spec.DeepCopy(); len(c.review(w)) == 0 {
			w.patch(object, sent)
			return rules.Result{}, nil
		}
	}
	return rules.Result{Skipped: "the Service is invalid"}, nil
}

func (c checker) review(w *write) field.ErrorList {
	if w.old != nil && w.request.Target.Subresource == "status" {
		w.service.Spec = w.old.Spec
		return append(c.checkMetadata(w), c.profile.checkStatus(w.service)...)
	}
	return c.profile.review(w, c.checkMetadata(w))
}

func (c checker) checkMetadata(w *write) field.ErrorList {
	if w.old == nil {
		return native.CheckCreate(&w.service.ObjectMeta, c.checkName)
	}
	return native.CheckUpdate(&w.service.ObjectMeta, &w.old.ObjectMeta)
}
