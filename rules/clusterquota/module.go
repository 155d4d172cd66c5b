// Package clusterquota is the cluster-quota module: it prices a write by Kubernetes' quota rules,
// and charges it to every ClusterResourceQuota that selects its namespace.
package clusterquota

import (
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/rules"
)

// New returns the module.
func New() rules.Module { return module{} }

type module struct{}

type options struct {
	ChargeResize   bool     `json:"chargeResize"`
	CountResources []string `json:"countResources"`
}

func (module) Name() string { return "cluster-quota" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	chosen, err := rules.DecodeSettings(settings, options{ChargeResize: true})
	if err != nil {
		return nil, err
	}
	match, errs := chosen.match(settings.Path())
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return &rules.Rule{
		Match: match,
		Reads: []rules.Read{rules.NamespaceRead(), {
			Kind:   quotaapi.Kind,
			Ledger: true,
			Fields: []string{
				"spec", "status.total.used",
				"status.reservations[*].amount", "status.reservations[*].counted", "status.reservations[*].provisional",
			},
		}},
		Prefetch: []rules.Query{rules.NamespaceQuery(rules.RequestNamespace), quotasSelecting(rules.RequestNamespace)},
		Validate: validate,
		Meter:    meter,
		Codes:    []string{quotaapi.CodeExceeded, quotaapi.CodeNotCounted, codeMustSpecify, codeNegative},
	}, nil
}

func (o options) match(path *field.Path) (match registrationv1.MatchResources, errs field.ErrorList) {
	v1, anyVersion := []string{"v1"}, []string{resourcerule.Wildcard}
	matched := []registrationv1.NamedRuleWithOperations{
		rules.Writes("", v1, "pods", "services", "persistentvolumeclaims"),
		rules.Creates("", v1, "configmaps", "secrets", "replicationcontrollers", "resourcequotas"),
		rules.Writes(quotaapi.DeviceClaims.Group, anyVersion, quotaapi.DeviceClaims.Resource),
	}
	if o.ChargeResize {
		matched = append(matched, rules.Updates("", v1, "pods/resize"))
	}
	for i, name := range o.CountResources {
		resource, at := schema.ParseGroupResource(name), path.Child("countResources").Index(i)
		switch {
		case name == resourcerule.Wildcard:
			resource.Group = resourcerule.Wildcard
		case len(validation.IsDNS1123Subdomain(name)) > 0:
			errs = append(errs, field.Invalid(at, name, `must be "*", or a plural name and its group, such as deployments.apps`))
		case quotaapi.IsExempt(resource):
			errs = append(errs, field.Invalid(at, name, "is never counted"))
		case strings.HasPrefix(resource.Group, "v1."):
			errs = append(errs, field.Invalid(at, name, "must not name a version"))
		}
		matched = append(matched, rules.Creates(resource.Group, anyVersion, resource.Resource))
	}
	for i := range matched {
		matched[i].Scope = new(registrationv1.NamespacedScope)
	}
	return rules.Match(matched...), errs
}

func quotasSelecting(namespace string) rules.Query {
	return rules.Query{Kind: quotaapi.Kind, Selecting: rules.NamespaceSelection{
		Namespace: namespace, LabelsPath: quotaapi.LabelsPath, AnnotationsPath: quotaapi.AnnotationsPath,
	}}
}
