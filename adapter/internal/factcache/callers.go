package factcache

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

// callersBurst keeps what callers send an API server at once far below the adapter's share of it.
const callersBurst = 50

// ForCallers returns a source with the same caches, for work other than admission. It has rate limits of its own,
// starts no watch, and its failures show in no metric or status.
func (s *Source) ForCallers(config *rest.Config) (*Source, error) {
	view, err := newSource(config, callersBurst, Options{})
	if err == nil {
		view.sharedCaches, view.isView = s.sharedCaches, true
	}
	return view, err
}

// Discover returns the resource that serves a kind.
func (s *Source) Discover(ctx context.Context, kind schema.GroupVersionKind) (kinds.Resource, error) {
	return s.informers.ResourceFor(ctx, kind)
}

// Nodes lists what decides which of them a DaemonSet has pods on.
func (s *Source) Nodes(ctx context.Context) (nodes []*corev1.Node, _ error) {
	kind := corev1.SchemeGroupVersion.WithKind("Node")
	resource, _ := kinds.ByKind(kind)
	decode := func(text []byte) (*corev1.Node, error) {
		var node struct {
			Metadata struct {
				Name   string
				Labels map[string]string
			}
			Spec corev1.NodeSpec
		}
		err := json.Unmarshal(text, &node)
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Metadata.Name, Labels: node.Metadata.Labels}, Spec: node.Spec}, err
	}
	for page, err := range kubeclient.List(ctx, s.client, resource, kubeclient.ListOptions{}, decode) {
		if err != nil {
			return nil, informers.Failure("listing", kind, err)
		}
		nodes = append(nodes, page.Items...)
	}
	return nodes, nil
}
