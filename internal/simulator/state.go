package simulator

import (
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The kinds that decide how many pods a workload has, and what the API server adds to them.
var (
	nodeKind           = corev1.SchemeGroupVersion.WithKind("Node")
	serviceAccountKind = corev1.SchemeGroupVersion.WithKind("ServiceAccount")
	priorityClassKind  = schedulingv1.SchemeGroupVersion.WithKind("PriorityClass")
)

// State is the objects of a cluster.
type State struct {
	objects *facts.Files
	// nodes are kept apart too, as a large cluster's do not fit in a fact.
	nodes map[string]*corev1.Node
	// quotasReadLabels says that some quota selects namespaces by more than their names.
	quotasReadLabels bool
}

// NewState returns an empty cluster.
func NewState() *State { return &State{objects: facts.NewFiles(), nodes: map[string]*corev1.Node{}} }

// Add puts an object into the state, in place of any with its kind, namespace and name.
func (s *State) Add(document *manifest.Document) error {
	err := s.add(schema.FromAPIVersionAndKind(document.APIVersion, document.Kind), document.JSON)
	if err != nil && document.IsEncrypted() {
		return errors.New(manifest.Encrypted)
	}
	return err
}

func (s *State) add(kind schema.GroupVersionKind, text []byte) error {
	if err := s.objects.Add(text); err != nil {
		return err
	}
	switch kind {
	case nodeKind:
		var node corev1.Node
		if err := json.Unmarshal(text, &node); err != nil {
			return err
		}
		s.nodes[node.Name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}, Spec: node.Spec}
	case quotaapi.Kind:
		var quota quotaapi.Quota
		// One that does not decode is reported by the rule that reads it.
		if json.Unmarshal(text, &quota) == nil && !selectsByName(&quota) {
			s.quotasReadLabels = true
		}
	}
	return nil
}

func selectsByName(quota *quotaapi.Quota) bool {
	selector, _ := metav1.LabelSelectorAsSelector(quota.Spec.Selector.Labels)
	if selector == nil || len(quota.Spec.Selector.Annotations) > 0 {
		return false
	}
	requirements, _ := selector.Requirements()
	for _, required := range requirements {
		if required.Key() != corev1.LabelMetadataName {
			return false
		}
	}
	return true
}

// Has reports whether the state holds an object.
func (s *State) Has(kind schema.GroupVersionKind, namespace, name string) bool {
	return len(s.find(kind, namespace, name)) > 0
}

// find returns the object of a name, or with no name all of the kind.
func (s *State) find(kind schema.GroupVersionKind, namespace, name string) []*gavelv1.Object {
	return s.objects.Peek(objectQuery(kind, namespace, name)).GetFound().GetItems()
}

func objectQuery(kind schema.GroupVersionKind, namespace, name string) *gavelv1.Query {
	query := factquery.Named(kind, namespace, name)
	if name == "" {
		query.GetObjects().Filter = nil
	}
	return query
}
