package audit

import (
	"context"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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

// pages lists a resource one page at a time, so that memory does not grow with the cluster.
func (a *auditor) pages(ctx context.Context, listed kinds.Resource, options kubeclient.ListOptions) iter.Seq2[kubeclient.Page[*item], error] {
	options.Namespace, options.PageSize = a.Namespace, a.PageSize
	return kubeclient.List(ctx, a.api, listed, options, func(text []byte) (*item, error) {
		decoded := &item{text: slices.Clone(text)}
		return decoded, json.Unmarshal(text, decoded)
	})
}
