package gavel

import (
	"context"
	"slices"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// prefetchPlan is a description, with its prefetches indexed by resource.
type prefetchPlan struct {
	description *gavelv1.DescribeResponse
	byResource  map[string][]*gavelv1.Prefetch
}

// Describe returns the outline of the server's policy set, which callers must not change.
// From then on, if the source is a facts.Cache, Decide attaches the usual facts up front and so
// takes one round trip. Call it again when the revision changes; that is cheap when it has not.
func (c *Client) Describe(ctx context.Context) (*gavelv1.DescribeResponse, error) {
	var known *gavelv1.DescribeResponse
	if plan := c.plan.Load(); plan != nil {
		known = plan.description
	}
	description, err := c.decider.Describe(ctx, &gavelv1.DescribeRequest{KnownRevision: known.GetRevision()})
	if err != nil {
		return nil, err
	}
	if known != nil && description.GetRevision() == known.GetRevision() {
		description.Interests, description.Reads, description.Prefetches = known.GetInterests(), known.GetReads(), known.GetPrefetches()
		description.Controllers, description.Warnings, description.Workloads = known.GetControllers(), known.GetWarnings(), known.GetWorkloads()
		return description, nil
	}
	plan := &prefetchPlan{description, map[string][]*gavelv1.Prefetch{}}
	for _, prefetch := range description.GetPrefetches() {
		for _, resource := range prefetch.GetResources() {
			plan.byResource[resource] = append(plan.byResource[resource], prefetch)
		}
	}
	c.plan.Store(plan)
	return description, nil
}

// prefetch returns the request's own facts, followed by those that it will probably need.
func (c *Client) prefetch(request *gavelv1.DecideRequest) []*gavelv1.Fact {
	known := slices.Clip(request.GetFacts())
	cache, isCache := c.source.(facts.Cache)
	plan := c.plan.Load()
	if !isCache || plan == nil {
		return known
	}
	admission := request.GetAdmission()
	for _, resource := range [...]string{admission.GetTarget().GetResource(), resourcerule.Wildcard} {
		for _, prefetch := range plan.byResource[resource] {
			if !runsIn(prefetch.GetPhase(), request.GetPhase()) {
				continue
			}
			query := forNamespace(prefetch.GetQuery(), admission.GetNamespace())
			if query == nil {
				continue
			}
			if fact := cache.Peek(query); fact != nil {
				known = append(known, fact)
			}
		}
	}
	return known
}

func runsIn(prefetch, request gavelv1.Phase) bool {
	return prefetch == request || request == gavelv1.Phase_PHASE_UNSPECIFIED && prefetch != gavelv1.Phase_PHASE_MEASURE
}

// forNamespace fills in a prefetch's placeholder, or gives nil if there is no namespace to put there.
func forNamespace(template *gavelv1.Query, namespace string) *gavelv1.Query {
	objects := template.GetObjects()
	selecting := objects.GetSelecting()
	if !slices.Contains([]string{objects.GetNamespace(), objects.GetName(), selecting.GetNamespace()}, gavelv1.RequestNamespace) {
		return template
	}
	if namespace == "" {
		return nil
	}
	filled := &gavelv1.ObjectQuery{Kind: objects.GetKind(), Namespace: objects.GetNamespace(), Filter: objects.GetFilter(), Large: objects.GetLarge()}
	if filled.GetNamespace() == gavelv1.RequestNamespace {
		filled.Namespace = namespace
	}
	if objects.GetName() == gavelv1.RequestNamespace {
		filled.Filter = &gavelv1.ObjectQuery_Name{Name: namespace}
	}
	if selecting.GetNamespace() == gavelv1.RequestNamespace {
		filled.Filter = &gavelv1.ObjectQuery_Selecting{Selecting: &gavelv1.NamespaceSelection{
			Namespace: namespace, LabelsPath: selecting.GetLabelsPath(), AnnotationsPath: selecting.GetAnnotationsPath(),
		}}
	}
	return &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: filled}}
}
