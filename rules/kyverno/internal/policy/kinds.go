// Package policy compiles and runs Kyverno's ValidatingPolicies and MutatingPolicies, with their PolicyExceptions.
package policy

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/unsupported"
)

// Kyverno's API groups all end in its domain, which is that of the older kinds.
const (
	Domain = "kyverno.io"
	Group  = "policies." + Domain
)

const (
	validatingKind   = "ValidatingPolicy"
	mutatingKind     = "MutatingPolicy"
	exceptionKind    = "PolicyException"
	namespacedPrefix = "Namespaced"
)

// Kinds are those that Gavel runs.
var Kinds = []string{validatingKind, mutatingKind, namespacedPrefix + validatingKind, namespacedPrefix + mutatingKind, exceptionKind}

var refusedKinds = map[string]unsupported.Feature{
	"GeneratingPolicy": unsupported.Generating, "DeletingPolicy": unsupported.Deleting, "ImageValidatingPolicy": unsupported.ImageVerification,
}

var (
	apiVersionPath = field.NewPath("apiVersion")
	kindPath       = field.NewPath("kind")
	namePath       = field.NewPath("metadata", "name")
	specPath       = field.NewPath("spec")
)

// IsNamespaced reports whether the kind is a policy that sees only its own namespace.
func IsNamespaced(kind schema.GroupVersionKind) bool {
	return kind.Group == Group && strings.HasPrefix(kind.Kind, namespacedPrefix)
}

// IsException reports whether the kind is PolicyException.
func IsException(kind schema.GroupVersionKind) bool {
	return kind.Group == Group && kind.Kind == exceptionKind
}

// IsPassedOver reports whether a document only serves tests or reports. Such documents lie beside the policies.
func IsPassedOver(document *rules.Object) bool {
	switch document.Kind().Group {
	case "cli." + Domain, "chainsaw." + Domain, "reports." + Domain:
		return true
	}
	// Chainsaw's tests wait for a policy's status with such a fragment.
	return document.Get("status").IsSet() && !document.Get("spec").IsSet()
}

// namespaceOf is where kubectl would put a document.
func namespaceOf(document *rules.Object) string {
	return cmp.Or(document.Namespace(), metav1.NamespaceDefault)
}

// nameOf is what findings know a document by.
func nameOf(document *rules.Object) string {
	if kind := document.Kind(); IsNamespaced(kind) || IsException(kind) {
		return policyapi.QualifiedName(namespaceOf(document), document.Name())
	}
	return document.Name()
}

// checkKind refuses all but the Kinds.
func checkKind(kind schema.GroupVersionKind) field.ErrorList {
	feature, isRefused := refusedKinds[strings.TrimPrefix(kind.Kind, namespacedPrefix)]
	versions := []string{Group + "/v1", Group + "/v1beta1", Group + "/v1alpha1"}
	switch {
	case kind.Group == Domain && kind.Kind == "GlobalContextEntry":
		feature = unsupported.GlobalContext
	case kind.Group == Domain && strings.HasSuffix(kind.Kind, "CleanupPolicy"):
		feature = unsupported.Deleting
	case kind.Group == Domain:
		feature = unsupported.OlderKinds
	case kind.Group == "json."+Domain, kind.Group == "envoy."+Domain:
		feature = unsupported.OtherPayloads
	case isRefused:
	case len(choice.Check(kindPath, kind.Kind, Kinds...)) > 0:
		return field.ErrorList{strictjson.Mistake(kindPath, fmt.Sprintf("unknown kind %q%s", kind.Kind, suggest.Hint(kind.Kind, Kinds)))}
	case IsNamespaced(kind):
		return choice.Check(apiVersionPath, kind.GroupVersion().String(), versions[:2]...)
	default:
		return choice.Check(apiVersionPath, kind.GroupVersion().String(), versions...)
	}
	return field.ErrorList{feature.At(kindPath, kind.Kind+" of "+kind.Group)}
}
