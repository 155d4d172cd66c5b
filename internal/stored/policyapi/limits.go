package policyapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/unsent"
)

// Limits are what the platform allows the policy objects of one namespace. A zero field has its default.
type Limits struct {
	// Resources are what a NamespacedRule may match and read, as in "deployments.apps".
	Resources []string `json:"resources"`
	// MaxObjects bounds the NamespacedRules, and the NamespacedExceptions.
	MaxObjects int `json:"maxObjects"`
	// MaxBytes bounds one spec, as JSON.
	MaxBytes int `json:"maxBytes"`
	// MaxCost is rules.CELOptions.CostLimit.
	MaxCost uint64 `json:"maxCost"`
	// MaxExceptionLifetime is how far ahead a NamespacedException may expire.
	MaxExceptionLifetime time.Duration `json:"maxExceptionLifetime"`
	// ExceptionNamespaces are those whose exceptions in another language count, which can excuse any namespace.
	ExceptionNamespaces []string `json:"exceptionNamespaces,omitempty"`
}

var defaultResources = []string{
	"pods", "replicationcontrollers", "daemonsets.apps", "deployments.apps", "replicasets.apps", "statefulsets.apps",
	"cronjobs.batch", "jobs.batch", "services", "ingresses.networking.k8s.io", "configmaps",
}

// Subresources come with their resource. Each changes the spec, so a rule that missed it could be bypassed.
var Subresources = []string{"ephemeralcontainers", "resize", "scale"}

// WithDefaults fills in what is zero.
func (l Limits) WithDefaults() Limits {
	if l.Resources == nil {
		l.Resources = slices.Clone(defaultResources)
	}
	l.MaxObjects, l.MaxBytes, l.MaxCost = cmp.Or(l.MaxObjects, 20), cmp.Or(l.MaxBytes, 32<<10), cmp.Or(l.MaxCost, 100_000)
	l.MaxExceptionLifetime = cmp.Or(l.MaxExceptionLifetime, 90*24*time.Hour)
	return l
}

// Allows reports whether the resource is on the list.
func (l Limits) Allows(resource schema.GroupResource) bool {
	return slices.Contains(l.Resources, resource.String())
}

// Validate refuses a list through which a team could escape its quota, borrow rights or block a drain.
func (l Limits) Validate() error {
	if min(l.MaxObjects, l.MaxBytes) < 0 || l.MaxExceptionLifetime < 0 {
		return errors.New("a namespace's limits must be positive")
	}
	for _, name := range l.ExceptionNamespaces {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("policy exceptions cannot count in %q: name each namespace, with no wildcard", name)
		}
	}
	for _, text := range l.Resources {
		if why := whyNever(text); why != "" {
			return fmt.Errorf("a NamespacedRule cannot be given %q: %s", text, why)
		}
	}
	return nil
}

func whyNever(text string) string {
	resource, builtIn := schema.ParseGroupResource(text), kinds.All()
	known := slices.IndexFunc(builtIn, func(r kinds.Resource) bool { return r.GroupResource() == resource })
	switch {
	case len(validation.IsDNS1123Subdomain(text)) > 0:
		return "write a plural and its group, such as deployments.apps, with no wildcard or subresource"
	case resource.Group == rbacv1.GroupName, resource.Group == Group, text == "resourcequotas", text == "bindings":
		return "a team could use it to escape what the platform has set"
	case known >= 0 && !builtIn[known].Namespaced:
		return "it is in no namespace"
	case known < 0 && !strings.Contains(resource.Group, "."):
		return "there is no such resource; write a plural and its group, such as deployments.apps"
	default:
		return unsent.Why(resource)
	}
}
