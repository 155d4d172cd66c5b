package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

var errNoAPI = errors.New("the cluster serves neither wgpolicyk8s.io/v1alpha2 nor openreports.io/v1alpha1: install the CRDs of one of them")

// openStore is an API with the installation's reports in it.
type openStore struct {
	*store
	reports stored
}

// claim is strongest with the cluster's report, which every full run writes and no team can.
func (s openStore) claim() int {
	if len(s.reports[""]) > 0 {
		return 2
	}
	return min(len(s.reports), 1)
}

// openStores puts first the API that has the reports already, so that a second set of CRDs does not double them.
func (p *publisher) openStores(ctx context.Context, served []kinds.Resource, failures map[schema.GroupVersion]error) (opened []openStore, _ error) {
	var refusal error
	for _, api := range policyreport.APIs {
		if err := failures[api.Namespaced.GroupVersionKind().GroupVersion()]; err != nil {
			return nil, fmt.Errorf("finding the resources of %s: %w", api.Namespaced.Group, err)
		}
		if !isServed(served, api.Namespaced) || !isServed(served, api.Cluster) {
			continue
		}
		candidate := openStore{&store{client: p.client, api: api, installation: p.Installation, writes: &p.writes}, stored{}}
		err := candidate.list(ctx, candidate.reports, api.Namespaced, p.Namespace)
		if err == nil {
			if err = candidate.list(ctx, candidate.reports, api.Cluster, ""); apierrors.IsForbidden(err) && p.Namespace != "" {
				err = nil
			}
		}
		switch {
		case apierrors.IsForbidden(err):
			refusal = err
		case err != nil:
			return nil, err
		default:
			opened = append(opened, candidate)
		}
	}
	if len(opened) == 0 {
		return nil, cmp.Or(refusal, errNoAPI)
	}
	slices.SortStableFunc(opened, func(a, b openStore) int { return b.claim() - a.claim() })
	return opened, nil
}

// clear deletes the installation's reports in the APIs that it does not write, where their findings would stay for ever.
func (p *publisher) clear(ctx context.Context, unused []openStore) error {
	for _, other := range unused {
		for namespace, texts := range other.reports {
			if p.Namespace != "" && namespace != p.Namespace {
				continue
			}
			reports, err := decode(texts)
			if err == nil {
				err = other.replace(ctx, namespace, reports, nil)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func isServed(served []kinds.Resource, wanted kinds.Resource) bool {
	return slices.ContainsFunc(served, func(r kinds.Resource) bool { return r.GroupVersionKind() == wanted.GroupVersionKind() })
}
