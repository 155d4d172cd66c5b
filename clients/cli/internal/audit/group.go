package audit

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// ReadGroup returns, in no order, every object of an API group in the cluster that would be audited.
// Only those of a State have more than their JSON.
func (o *Options) ReadGroup(ctx context.Context, group string) (objects []*manifest.Document, _ error) {
	if o.State != nil {
		for kind, documents := range o.State.documents {
			for _, document := range documents {
				if kind.Group == group {
					objects = append(objects, document)
				}
			}
		}
		return objects, nil
	}
	api, err := kubeclient.New(o.Config)
	if err != nil {
		return nil, err
	}
	resources, failures, err := api.Resources(ctx, "list")
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster at %s: %w", o.Config.Host, err)
	}
	for version, err := range failures {
		if version.Group == group {
			return nil, fmt.Errorf("cannot find the resources of %s: %w", version, err)
		}
	}
	listed := sets.New[string]()
	for _, resource := range resources {
		if resource.Group != group || listed.Has(resource.Kind) {
			continue
		}
		listed.Insert(resource.Kind)
		keep := func(text []byte) (*manifest.Document, error) {
			return &manifest.Document{JSON: slices.Clone(text)}, nil
		}
		for page, err := range kubeclient.List(ctx, api, resource, kubeclient.ListOptions{PageSize: o.PageSize}, keep) {
			if err != nil {
				return nil, fmt.Errorf("cannot list %s: %w", resource.GroupResource(), err)
			}
			objects = append(objects, page.Items...)
		}
	}
	return objects, nil
}
