package quota

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

const (
	// maxListed namespaces in status.namespaces about double what a write to the quota costs the API server.
	maxListed = 100
	// maxNamespaceBytes leaves room for the reservations in etcd's default limit of 1.5 MiB.
	maxNamespaceBytes = 1 << 20
)

// summary is a count's usage, in total and by namespace.
type summary struct {
	total     corev1.ResourceQuotaStatus
	shares    []quotaapi.NamespaceStatus
	listBytes func() int
	packed    func() *quotaapi.PackedNamespaces
}

func (c *count) summarize() *summary {
	if c.summary != nil {
		return c.summary
	}
	hard, names := c.quota.Spec.Quota.Hard, slices.Concat(slices.Collect(maps.Values(c.names))...)
	s := &summary{total: corev1.ResourceQuotaStatus{Hard: hard, Used: quotaapi.Zeros(names)}}
	// In a fixed order, because a sum is written in the units of its first term.
	for _, namespace := range slices.Sorted(maps.Keys(c.members)) {
		in := c.members[namespace]
		if in.used == nil {
			in.used = quotaapi.Zeros(names)
			for _, key := range slices.Sorted(maps.Keys(in.objects)) {
				quotaapi.AddTo(in.used, in.objects[key].usage)
			}
		}
		quotaapi.AddTo(s.total.Used, in.used)
		s.shares = append(s.shares, quotaapi.NamespaceStatus{Namespace: namespace, Status: corev1.ResourceQuotaStatus{Hard: hard, Used: in.used}})
	}
	s.packed = sync.OnceValue(func() *quotaapi.PackedNamespaces { return quotaapi.Pack(s.shares) })
	s.listBytes = sync.OnceValue(func() int {
		text, _ := json.Marshal(s.shares) // They hold nothing that JSON cannot.
		return len(text)
	})
	c.summary = s
	return s
}

// layout is the field in which a status has its namespaces.
type layout string

const (
	asList   layout = "status.namespaces"
	asPacked layout = "status.packedNamespaces"
)

// layouts has both, the better for the quota first. A long list stays, once it is there: programs
// may have come to read it, and replicas of a release that knows no other admit nothing without it.
func layouts(quota *quotaapi.Quota, namespaces int) []layout {
	choice := quota.Annotations[quotaapi.ListNamespacesAnnotation]
	if choice == "true" || choice != "false" && (namespaces <= maxListed || len(quota.Status.Namespaces) > maxListed) {
		return []layout{asList, asPacked}
	}
	return []layout{asPacked, asList}
}

// layOut puts the namespaces into the status, and returns the bytes that they take.
func (s *summary) layOut(status *quotaapi.Status, as layout) int {
	if as == asList {
		status.Namespaces, status.PackedNamespaces = s.shares, nil
		return s.listBytes()
	}
	status.Namespaces, status.PackedNamespaces = nil, s.packed()
	return s.packed().Size()
}
