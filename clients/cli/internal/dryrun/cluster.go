// Package dryrun plays the API server's part in admission, so that files get the cluster's answer.
package dryrun

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kinds"
	"github.com/gavel-policy/gavel/internal/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Cluster is what the user's files say of a cluster. It is a facts.Cache.
type Cluster struct {
	objects *facts.Files
	// whole says that an object that is not in the files does not exist. Otherwise it is unknown.
	whole    bool
	recorded []*gavelv1.Fact
	policies *PolicyObjects
	types    map[schema.GroupVersionKind]*objectType
}

// NewCluster takes state for the whole cluster. Without it, only Namespaces and CRDs are known.
// Recorded facts come before all else.
func NewCluster(policies *PolicyObjects, state *facts.Files, recorded ...*gavelv1.Fact) *Cluster {
	cluster := &Cluster{
		objects: state, whole: state != nil, recorded: recorded, policies: policies,
		types: map[schema.GroupVersionKind]*objectType{},
	}
	if state == nil {
		cluster.objects = facts.NewFiles()
	}
	return cluster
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

// ensureNamespace makes up a Namespace that no file has, as nothing can be written into a missing one.
func (c *Cluster) ensureNamespace(name string) error {
	query := &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{
		Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "Namespace"}, Filter: &gavelv1.ObjectQuery_Name{Name: name},
	}}}
	if name == "" || len(c.objects.Peek(query).GetFound().GetItems()) > 0 {
		return nil
	}
	namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	namespace.SetName(name)
	namespace.SetLabels(map[string]string{corev1.LabelMetadataName: name})
	return c.objects.Add(encode(namespace))
}

// Lookup implements facts.Source.
func (c *Cluster) Lookup(_ context.Context, query *gavelv1.Query) *gavelv1.Fact { return c.Peek(query) }

// Peek implements facts.Cache. It always has an answer.
func (c *Cluster) Peek(query *gavelv1.Query) *gavelv1.Fact {
	if i := slices.IndexFunc(c.recorded, func(fact *gavelv1.Fact) bool { return proto.Equal(fact.GetQuery(), query) }); i >= 0 {
		return c.recorded[i]
	}
	fact := c.objects.Lookup(context.Background(), query)
	if c.whole || holdsWithoutState(query, fact) {
		return fact
	}
	return facts.Unavailable(query, gavelv1.Unavailable_REASON_NOT_SUPPLIED, "")
}

// holdsWithoutState reports whether an answer is right whatever else the cluster may hold.
func holdsWithoutState(query *gavelv1.Query, fact *gavelv1.Fact) bool {
	found := len(fact.GetFound().GetItems()) > 0
	if kind := query.GetSchema(); kind != nil {
		_, builtIn := kinds.ByKind(schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind()))
		return found || builtIn
	}
	objects := query.GetObjects()
	kind := objects.GetKind()
	return found && objects.GetName() != "" && (isNamespace(kind.GetApiVersion(), kind.GetKind()) || kind.GetKind() == "CustomResourceDefinition")
}
