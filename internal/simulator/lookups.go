package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// These are the reads that the API server and the controllers would make, as opposed to those of rules.

// find returns the object of a name, or with no name all of the kind.
func (c *Cluster) find(kind schema.GroupVersionKind, namespace, name string) []*gavelv1.Object {
	if c.remote == nil {
		return c.state.find(kind, namespace, name)
	}
	fact := c.remote.answer(objectQuery(kind, namespace, name), c.remote.whole)
	c.unread = cmp.Or(c.unread, failureToRead(factquery.KindName(kind), factquery.ErrorOf(fact)))
	return fact.GetFound().GetItems()
}

// failureToRead is nil where the caller has no way to look, as when check is given no state.
func failureToRead(subject string, err error) error {
	if reason := factquery.ReasonOf(err); err == nil || reason == gavelv1.Unavailable_REASON_NOT_SUPPLIED || reason == gavelv1.Unavailable_REASON_KIND_NOT_SERVED {
		return nil
	}
	return fmt.Errorf("could not read %s: %w", subject, err)
}

// all returns the objects that decode.
func all[T any](objects []*gavelv1.Object) (decoded []*T) {
	for _, object := range objects {
		if typed := new(T); kjson.Unmarshal([]byte(admissions.Text(object)), typed) == nil {
			decoded = append(decoded, typed)
		}
	}
	return decoded
}

// first returns the first of the objects that is wanted, or nil.
func first[T any](objects []*gavelv1.Object, wanted func(*T) bool) *T {
	decoded := all[T](objects)
	if i := slices.IndexFunc(decoded, wanted); i >= 0 {
		return decoded[i]
	}
	return nil
}

func (c *Cluster) serviceAccount(namespace, name string) *corev1.ServiceAccount {
	return first(c.find(serviceAccountKind, namespace, name), func(*corev1.ServiceAccount) bool { return true })
}

// priorityClass returns the class of a name, or with no name the cluster's default.
func (c *Cluster) priorityClass(name string) *schedulingv1.PriorityClass {
	return first(c.find(priorityClassKind, "", name), func(class *schedulingv1.PriorityClass) bool { return name != "" || class.GlobalDefault })
}

func (c *Cluster) sortedNodes() (nodes []*corev1.Node) {
	byName := maps.Clone(c.state.nodes)
	for _, node := range c.remoteNodes() {
		byName[node.Name] = cmp.Or(byName[node.Name], node)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		nodes = append(nodes, byName[name])
	}
	return nodes
}

func (c *Cluster) remoteNodes() (nodes []*corev1.Node) {
	switch {
	case c.remote == nil:
	case c.remote.Nodes == nil:
		nodes = all[corev1.Node](c.find(nodeKind, "", ""))
	default:
		var err error
		nodes, err = c.remote.Nodes(c.remote.ctx)
		c.unread = cmp.Or(c.unread, failureToRead("the Nodes", err))
	}
	return nodes
}

// keepUsage gives a written quota the usage of the one that it replaces. Its new names start at zero.
func (c *Cluster) keepUsage(quota *unstructured.Unstructured) {
	quota.SetNamespace("")
	if stored := first(c.find(quotaapi.Kind, "", quota.GetName()), func(*map[string]any) bool { return true }); stored != nil {
		copyField(quota, &unstructured.Unstructured{Object: *stored}, "status")
	}
	hard, _, _ := unstructured.NestedMap(quota.Object, "spec", "quota", "hard")
	for name := range hard {
		setIfAbsent(quota, "0", "status", "total", "used", name)
	}
}
