// Package simulator plays the API server's part in admission, so that files get the cluster's answer.
package simulator

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Cluster is what the user's files say of a cluster. It is a facts.Cache.
type Cluster struct {
	objects  *facts.Files
	recorded []*gavelv1.Fact
	policies *PolicyObjects
	types    map[schema.GroupVersionKind]*objectType
}

// NewCluster takes state for the whole cluster. Without it, only Namespaces and CRDs are known.
// Recorded facts come before all else.
func NewCluster(policies *PolicyObjects, state *facts.Files, recorded ...*gavelv1.Fact) *Cluster {
	if state == nil {
		state = facts.NewPartialFiles()
	}
	return &Cluster{objects: state, recorded: recorded, policies: policies, types: map[schema.GroupVersionKind]*objectType{}}
}

func isNamespace(apiVersion, kind string) bool { return apiVersion == "v1" && kind == "Namespace" }

func isDefinition(document *manifest.Document) bool {
	return document.APIVersion == "apiextensions.k8s.io/v1" && document.Kind == "CustomResourceDefinition"
}

// Expect counts a manifest as state if it is a Namespace or a CRD, since others that come with it need those.
// Call it for each manifest before the first is judged.
func (c *Cluster) Expect(document *manifest.Document) error {
	if !isDefinition(document) && (!isNamespace(document.APIVersion, document.Kind) || document.Name == "") {
		return nil
	}
	object, err := decode(document, builtInType)
	if err != nil {
		return err
	}
	return located(document, c.objects.Add(encode(object)))
}

// Lookup implements facts.Source.
func (c *Cluster) Lookup(_ context.Context, query *gavelv1.Query) *gavelv1.Fact { return c.Peek(query) }

// Peek implements facts.Cache. It always has an answer.
func (c *Cluster) Peek(query *gavelv1.Query) *gavelv1.Fact {
	if i := slices.IndexFunc(c.recorded, func(fact *gavelv1.Fact) bool { return proto.Equal(fact.GetQuery(), query) }); i >= 0 {
		return c.recorded[i]
	}
	return c.objects.Peek(query)
}
