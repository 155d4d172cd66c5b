// Package rbac finds the resource names that a role needs.
package rbac

import (
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Plurals gives the resource names of kinds, which is how RBAC knows them.
type Plurals struct {
	known map[schema.GroupKind]string
	// Guesses has a sentence for each name that Of had to guess.
	Guesses []string
}

// LoadPlurals knows the built-in kinds, Gavel's own, the rules' custom workloads, and those whose CRDs are in the files.
func LoadPlurals(workloads []*gavelv1.Workload, paths []string, stdin io.Reader) (*Plurals, error) {
	known := map[schema.GroupKind]string{{Group: policyapi.Group, Kind: "ClusterResourceQuota"}: "clusterresourcequotas"}
	for _, resource := range kinds.All() {
		known[schema.GroupKind{Group: resource.Group, Kind: resource.Kind}] = resource.Name
	}
	for _, custom := range workloads {
		known[factquery.KindOf(custom.GetKind()).GroupKind()] = custom.GetResource()
	}
	for document, err := range manifest.ReadPaths(paths, stdin) {
		if err != nil {
			return nil, err
		}
		if schema.FromAPIVersionAndKind(document.APIVersion, document.Kind) != factquery.CRDKind {
			continue
		}
		versions, err := kinds.FromCRD(document.JSON)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source(), err)
		}
		known[schema.GroupKind{Group: versions[0].Group, Kind: versions[0].Kind}] = versions[0].Name
	}
	return &Plurals{known: known}, nil
}

// Of returns a kind's resource name. For an unknown kind it guesses, and notes the guess.
func (p *Plurals) Of(kind schema.GroupKind) string {
	if _, isKnown := p.known[kind]; !isKnown {
		p.known[kind] = kinds.GuessPlural(kind.Kind)
		p.Guesses = append(p.Guesses, fmt.Sprintf("the resource name %q is a guess for the kind %q; give its CRD with --state", p.known[kind], kind))
	}
	return p.known[kind]
}
