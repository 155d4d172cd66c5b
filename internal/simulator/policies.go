package simulator

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Policies is one revision of a decider's policy set. Any number of judges may share it.
type Policies struct {
	client      *gavel.Client
	description *gavelv1.DescribeResponse
	// read are the kinds that rules may ask for.
	read sets.Set[schema.GroupKind]
	// workloads are the built-in kinds, and those that the rules know.
	workloads workload.Kinds
	// mutates is set if any rule does.
	mutates bool
}

// Describe asks a decider for its policy set, and so fails if there is no reaching it.
func Describe(ctx context.Context, decider gavel.Decider) (*Policies, error) {
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	p := &Policies{client: gavel.NewClient(decider, nil), read: sets.New[schema.GroupKind](), workloads: slices.Clip(workload.BuiltIn)}
	var err error
	if p.description, err = p.client.Describe(ctx); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrNoServer, status.Convert(err).Message())
	}
	for _, read := range p.description.GetReads() {
		p.read.Insert(factquery.KindOf(read.GetKind()).GroupKind())
	}
	for _, custom := range p.description.GetWorkloads() {
		p.workloads = append(p.workloads, workload.Kind{GroupVersionKind: factquery.KindOf(custom.GetKind()), Resource: custom.GetResource(), Template: custom.GetTemplate()})
	}
	p.mutates = slices.ContainsFunc(p.description.GetInterests(), func(interest *gavelv1.Interest) bool {
		return interest.GetPhase() == gavelv1.Phase_PHASE_MUTATE
	})
	return p, nil
}

// Description outlines the policy set.
func (p *Policies) Description() *gavelv1.DescribeResponse { return p.description }

// Client has no source of facts.
func (p *Policies) Client() *gavel.Client { return p.client }

// covers reports whether any rule might match a resource.
func (p *Policies) covers(resource schema.GroupResource) bool {
	return slices.ContainsFunc(p.description.GetInterests(), func(interest *gavelv1.Interest) bool {
		return slices.ContainsFunc(interest.GetResources(), func(rule *gavelv1.ResourceRule) bool { return resourcerule.Covers(rule, resource, "") })
	})
}

// PolicyObjects are the documents of a policy set that matter to its callers too.
type PolicyObjects struct {
	definitions map[schema.GroupKind][]byte
	secrets     []string
}

// NewPolicyObjects takes CustomResourceDefinitions.
func NewPolicyObjects(definitions ...*gavelv1.Object) *PolicyObjects {
	objects := &PolicyObjects{definitions: map[schema.GroupKind][]byte{}}
	for _, definition := range definitions {
		objects.define([]byte(definition.GetJson()))
	}
	return objects
}

// ReadPolicyObjects passes over mistakes, which loading the policies reports.
func ReadPolicyObjects(paths []string) *PolicyObjects {
	objects := NewPolicyObjects()
	for document, err := range manifest.ReadPaths(paths, nil) {
		switch {
		case err != nil:
		case isDefinition(document):
			objects.define(document.JSON)
		case redact.For(nil, nil, []string{string(document.JSON)}).Found():
			objects.secrets = append(objects.secrets, string(document.JSON))
		}
	}
	return objects
}

func (p *PolicyObjects) define(definition []byte) {
	if versions, err := kinds.FromCRD(definition); err == nil && len(versions) > 0 {
		p.definitions[versions[0].GroupKind()] = definition
	}
}

// Secrets returns the params that hold credentials, as JSON.
func (p *PolicyObjects) Secrets() []string { return p.secrets }
