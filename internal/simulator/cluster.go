// Package simulator plays the part of the API server and the controllers in admission, so that manifests
// get the cluster's answer. It knows nothing of flags or reports.
package simulator

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Cluster is what is known of a cluster, as the writes so far have left it. It is a facts.Cache.
type Cluster struct {
	state *State
	// partial answers for a cluster of which the state holds only what was written. Otherwise it is nil.
	partial  *facts.Files
	recorded []*gavelv1.Fact
	// remote is set if the state is only what was written on top of another cluster.
	remote *overlay
	// unread is the first of the simulator's own reads that has failed since it was last cleared.
	unread error
	// owners are the workloads whose children are being judged, whether or not they were admitted.
	owners    []*unstructured.Unstructured
	policies  *PolicyObjects
	workloads workload.Kinds
	release   kinds.Release
	types     map[schema.GroupVersionKind]*objectType
	// typeErrors keep a kind that was once unknown so, as a guard may have gone by that.
	typeErrors map[schema.GroupVersionKind]error
}

// NewCluster takes state for the whole cluster. Without it, only what is written is known, and only by name.
// Recorded facts come before all else.
func NewCluster(policies *PolicyObjects, state *State, recorded ...*gavelv1.Fact) *Cluster {
	cluster := &Cluster{state: state, recorded: recorded, policies: policies, types: map[schema.GroupVersionKind]*objectType{}, typeErrors: map[schema.GroupVersionKind]error{}}
	if state == nil {
		cluster.state, cluster.partial = NewState(), facts.NewPartialFiles()
	}
	return cluster
}

func isNamespace(apiVersion, kind string) bool { return apiVersion == "v1" && kind == "Namespace" }

func isDefinition(document *manifest.Document) bool {
	return document.APIVersion == "apiextensions.k8s.io/v1" && document.Kind == "CustomResourceDefinition"
}

// expect counts a manifest as state if it is a CRD, or a Namespace that the state lacks, since others that come with it need those.
func (c *Cluster) expect(document *manifest.Document) error {
	if !isDefinition(document) && (!isNamespace(document.APIVersion, document.Kind) || !c.madeUp(document.Name)) {
		return nil
	}
	object, err := decode(document, builtInType)
	if err != nil {
		return err
	}
	return located(document, c.store(object))
}

// store makes an object part of the cluster.
func (c *Cluster) store(object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	if kind == quotaapi.Kind {
		c.keepUsage(object)
	}
	text := encode(object)
	if c.partial != nil && (kind == factquery.NamespaceKind || kind == factquery.CRDKind) {
		if err := c.partial.Add(text); err != nil {
			return err
		}
	}
	if c.remote != nil {
		c.remote.noteWritten(kind.GroupKind(), factquery.Key{Namespace: object.GetNamespace(), Name: object.GetName()})
	}
	return c.state.add(kind, text)
}

// madeUp reports whether a Namespace is known by nothing but its name.
func (c *Cluster) madeUp(namespace string) bool {
	if namespace == "" {
		return false
	}
	query := objectQuery(factquery.NamespaceKind, "", namespace)
	fact := c.Peek(query)
	if fact == nil {
		fact = c.remote.answer(query, c.remote.whole)
	}
	items := fact.GetFound().GetItems()
	return len(items) == 1 && items[0].GetJson() == factquery.BareNamespace(namespace).JSON()
}

// Lookup implements facts.Source.
func (c *Cluster) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if fact := c.Peek(query); fact != nil {
		return fact
	}
	return c.remote.answer(query, c.remote.waiting(ctx))
}

// Peek implements facts.Cache. It always has an answer, unless the cluster is remote.
func (c *Cluster) Peek(query *gavelv1.Query) *gavelv1.Fact {
	if i := slices.IndexFunc(c.recorded, func(fact *gavelv1.Fact) bool { return proto.Equal(fact.GetQuery(), query) }); i >= 0 {
		return c.recorded[i]
	}
	objects := query.GetObjects()
	if owner := c.owner(objects); owner != nil {
		return facts.Found(query, owner)
	}
	if c.remote != nil {
		return c.remote.answer(query, c.remote.Facts.Peek)
	}
	if c.partial == nil {
		return c.state.objects.Peek(query)
	}
	if objects.GetName() != "" {
		written := c.state.objects.Peek(query)
		if found := written.GetFound(); len(found.GetItems()) > 0 && (found.GetClusterScoped() || objects.GetNamespace() != "") {
			return written
		}
	}
	return c.partial.Peek(query)
}

var revisionKind = appsv1.SchemeGroupVersion.WithKind("ControllerRevision")

// owner answers what the engine asks when it follows a child's owner references, and otherwise gives nil.
func (c *Cluster) owner(query *gavelv1.ObjectQuery) *gavelv1.Objects {
	for _, owner := range c.owners {
		switch kind := factquery.KindOf(query.GetKind()); {
		case query.GetNamespace() != owner.GetNamespace():
		case kind == owner.GroupVersionKind() && query.GetName() == owner.GetName():
			return &gavelv1.Objects{Items: []*gavelv1.Object{gavelv1.JSONObject(string(encode(owner)))}}
		case kind == revisionKind && owner.GetKind() == workload.StatefulSet.Kind && strings.HasPrefix(query.GetName(), owner.GetName()+"-"):
			// The pods are made from the present template, so no other revision has a say.
			return &gavelv1.Objects{}
		}
	}
	return nil
}
