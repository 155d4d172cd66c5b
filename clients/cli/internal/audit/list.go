package audit

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

// item is a listed object. It stays JSON, apart from the little that the audit itself reads.
type item struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Namespace string  `json:"namespace"`
		Name      string  `json:"name"`
		UID       string  `json:"uid"`
		Owners    []owner `json:"ownerReferences"`
	} `json:"metadata"`

	text jsontext.Value
}

// withType returns the item with the apiVersion and kind that lists of built-in kinds leave out.
func (i *item) withType(listed kinds.Resource) string {
	if i.Kind != "" {
		return string(i.text)
	}
	return listed.WithType(i.text)
}

// written is when the object was last changed, other than in its status, as far as it tells.
func (i *item) written() time.Time {
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(i.text, &object) // The time only serves a hint.
	last := object.CreationTimestamp.Time
	for _, entry := range object.ManagedFields {
		if entry.Subresource != "status" && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

// pages lists a resource one page at a time, so that memory does not grow with the cluster.
func (a *auditor) pages(ctx context.Context, listed kinds.Resource, options kubeclient.ListOptions) iter.Seq2[kubeclient.Page[*item], error] {
	options.Namespace, options.PageSize = a.Namespace, a.PageSize
	if a.State != nil {
		return func(yield func(kubeclient.Page[*item], error) bool) { yield(a.State.page(listed, options)) }
	}
	return kubeclient.List(ctx, a.api, listed, options, func(text []byte) (*item, error) {
		decoded := &item{text: slices.Clone(text)}
		return decoded, json.Unmarshal(text, decoded)
	})
}
