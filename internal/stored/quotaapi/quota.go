// Package quotaapi is the stored form of a ClusterResourceQuota, and the arithmetic on it that the
// rule module, the adapter's ledger and the command line must agree on.
package quotaapi

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Where quotas are served.
var (
	Kind     = schema.GroupVersionKind{Group: "gavel.dev", Version: "v1", Kind: "ClusterResourceQuota"}
	Resource = Kind.GroupVersion().WithResource("clusterresourcequotas")
)

// The paths of a quota's two selectors.
const (
	LabelsPath      = "spec.selector.labels"
	AnnotationsPath = "spec.selector.annotations"
)

// The types of a quota's conditions.
const (
	// Counted says whether the last recount succeeded.
	Counted = "Counted"
	// Enforced says whether every limit is held.
	Enforced = "Enforced"
	// Exceeded says whether stored objects use more than a limit.
	Exceeded = "Exceeded"
)

// Quota is a ClusterResourceQuota.
type Quota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

// Spec is the same as OpenShift's.
type Spec struct {
	Selector Selector                 `json:"selector"`
	Quota    corev1.ResourceQuotaSpec `json:"quota"`
}

// Selector picks the namespaces that share the quota.
type Selector struct {
	Labels      *metav1.LabelSelector `json:"labels,omitempty"`
	Annotations map[string]string     `json:"annotations,omitempty"`
}

// Status is the ledger. Stored objects never use more than Total.Used plus what Reservations hold.
type Status struct {
	Total corev1.ResourceQuotaStatus `json:"total,omitzero"`
	// One of these two has every namespace that was counted. Namespaces is sorted by name.
	Namespaces       []NamespaceStatus `json:"namespaces,omitempty"`
	PackedNamespaces *PackedNamespaces `json:"packedNamespaces,omitempty"`
	// ObservedGeneration is the generation of the spec that was counted.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Epoch rises with each stored count, so that a slower recount can tell that it was overtaken.
	Epoch        int64               `json:"epoch,omitempty"`
	Reservations map[Key]Reservation `json:"reservations,omitempty"`
	Conditions   []metav1.Condition  `json:"conditions,omitempty"`
}

// NamespaceStatus is one namespace's share.
type NamespaceStatus struct {
	Namespace string                     `json:"namespace"`
	Status    corev1.ResourceQuotaStatus `json:"status"`
}

// HasCounted reports whether the count is of the present spec, and includes the namespace.
func (q *Quota) HasCounted(namespace string) bool {
	return q.Status.ObservedGeneration == q.Generation && q.Status.Lists(namespace)
}

// Compile returns the test of a namespace, or why the selector selects nothing.
func (s Selector) Compile() (func(namespace *metav1.ObjectMeta) bool, error) {
	byLabels := labels.Everything()
	if s.Labels != nil {
		var err error
		if byLabels, err = metav1.LabelSelectorAsSelector(s.Labels); err != nil {
			return nil, fmt.Errorf("%s: %w", LabelsPath, err)
		}
	} else if len(s.Annotations) == 0 {
		return nil, errors.New("spec.selector: must restrict the selected projects")
	}
	byAnnotations := labels.ValidatedSetSelector(s.Annotations) // Unlike a label's, an annotation's value may be any text.
	return func(namespace *metav1.ObjectMeta) bool {
		return byLabels.Matches(labels.Set(namespace.Labels)) && byAnnotations.Matches(labels.Set(namespace.Annotations))
	}, nil
}

// IsKind reports whether a kind on the wire is that of quotas.
func IsKind(kind *gavelv1.Kind) bool {
	return schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind()) == Kind
}
