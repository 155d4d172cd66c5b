package quotaapi

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The resources whose usage depends on their content.
var (
	Pods         = schema.GroupResource{Resource: "pods"}
	Services     = schema.GroupResource{Resource: "services"}
	VolumeClaims = schema.GroupResource{Resource: "persistentvolumeclaims"}
	DeviceClaims = schema.GroupResource{Group: "resource.k8s.io", Resource: "resourceclaims"}
)

const (
	// CountPrefix stands before a resource and its group, to name the number of its objects.
	CountPrefix = "count/"
	// StorageClassInfix stands between a storage class and a name that volume claims use.
	StorageClassInfix = ".storageclass.storage.k8s.io/"
)

// UsageDependsOnContent reports whether an object's metadata is not enough to tell its usage.
func UsageDependsOnContent(resource schema.GroupResource) bool {
	return resource == Pods || resource == Services || resource == VolumeClaims || resource == DeviceClaims
}

// IsExempt reports whether a resource is never charged: events, and what is not stored.
func IsExempt(resource schema.GroupResource) bool {
	switch resource.Group {
	case "":
		return resource.Resource == "events" || resource.Resource == "bindings"
	case "events.k8s.io", "authentication.k8s.io", "authorization.k8s.io":
		return true
	}
	return false
}

// ResourceOf returns the resource whose objects use a name in a quota, or false if nothing does.
func ResourceOf(name corev1.ResourceName) (schema.GroupResource, bool) {
	text := string(name)
	switch text {
	case "pods", "cpu", "memory", "ephemeral-storage",
		"requests.cpu", "requests.memory", "requests.ephemeral-storage",
		"limits.cpu", "limits.memory", "limits.ephemeral-storage":
		return Pods, true
	case "services", "services.nodeports", "services.loadbalancers":
		return Services, true
	case "persistentvolumeclaims", "requests.storage":
		return VolumeClaims, true
	case "configmaps", "secrets", "replicationcontrollers", "resourcequotas":
		return schema.GroupResource{Resource: text}, true
	}
	if counted, isCount := strings.CutPrefix(text, CountPrefix); isCount {
		resource := schema.ParseGroupResource(counted)
		return resource, len(validation.IsDNS1123Subdomain(counted)) == 0 && !IsExempt(resource)
	}
	if _, perClass, hasClass := strings.Cut(text, StorageClassInfix); hasClass {
		return VolumeClaims, perClass == "persistentvolumeclaims" || perClass == "requests.storage"
	}
	if strings.HasSuffix(text, corev1.ResourceClaimsPerClass) {
		return DeviceClaims, true
	}
	requested, isRequest := strings.CutPrefix(text, corev1.DefaultResourceRequestsPrefix)
	return Pods, strings.HasPrefix(requested, corev1.ResourceHugePagesPrefix) || isRequest && IsExtended(corev1.ResourceName(requested))
}

// IsExtended reports whether a container's resource is one that Kubernetes does not define.
func IsExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// Names returns a list's names, sorted.
func Names(list corev1.ResourceList) []corev1.ResourceName { return slices.Sorted(maps.Keys(list)) }

// JoinNames writes names as Kubernetes' quota messages do.
func JoinNames(names []corev1.ResourceName) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	slices.Sort(texts)
	return strings.Join(texts, ",")
}
