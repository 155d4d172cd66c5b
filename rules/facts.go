package rules

import (
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// RequestNamespace stands for the request's namespace in Rule.Prefetch, as a namespace or a name.
const RequestNamespace = "{namespace}"

// ErrKindNotServed means that the cluster has no such kind, as when its CRD is not installed.
var ErrKindNotServed = errors.New("kind not served")

// Facts is a rule's only view of the cluster.
type Facts interface {
	// Lookup returns a complete answer or an error. Unless the error is ErrKindNotServed,
	// a rule can only return it.
	Lookup(Query) (Answer, error)
}

// Query is one question about the cluster. Setting more than one of Name, LabelSelector, Having,
// Selecting, Schema and Access is an error. With none, it lists the kind: use Request.Get for a
// name that may be empty.
type Query struct {
	Kind schema.GroupVersionKind
	// Namespace is ignored for cluster-scoped kinds. Empty: all namespaces.
	Namespace string
	Name      string
	// Fresh reads the named object from the API server, not from a cache.
	Fresh         bool
	LabelSelector string
	Having        PathMatch
	Selecting     NamespaceSelection
	// Schema asks for the CustomResourceDefinition of Kind.
	Schema bool
	// Access asks for an access review. The answer is one object: the review's status.
	Access *authorizationv1.SubjectAccessReviewSpec
	// Large raises the answer's limit from 1,000 objects or 2 MiB to 100,000 or 24 MiB. Its Read must say so too.
	Large bool
}

// PathMatch selects objects that have any of Values at Path, such as spec.rules[*].host.
type PathMatch struct {
	Path   string
	Values []string
}

// NamespaceSelection selects objects that themselves select Namespace, by a LabelSelector at
// LabelsPath and by a string map at AnnotationsPath.
type NamespaceSelection struct {
	Namespace       string
	LabelsPath      string
	AnnotationsPath string
}

// Answer lists every object that a query selects, sorted by namespace and name.
type Answer struct {
	Objects []*Object
	// ClusterScoped says that the kind has no namespaces.
	ClusterScoped bool
}

// Read declares a family of queries, so that the enforcer can cache them and hold the least role.
type Read struct {
	Kind schema.GroupVersionKind
	// Namespace, Name and LabelSelector, when set, are the same in every query.
	Namespace     string
	Name          string
	LabelSelector string
	// Indexes are the paths of Having queries.
	Indexes []string
	// Fields are the only paths that the rule looks at, besides the indexes and the identifying
	// metadata. Empty: all. The rule is shown no others, in a test as in a cluster.
	Fields []string
	// Fresh says that every query is fresh.
	Fresh bool
	// Large says that its queries may be. Each costs time in proportion to its answer, so prefer an index.
	Large bool
	// Ledger says that objects of this kind hold usage, and are to be recounted.
	Ledger bool
	// Schema declares schema queries, for any kind, and Access declares access reviews.
	// Either stands alone.
	Schema bool
	Access bool
}

// NamespaceRead declares the query of Request.NamespaceObject.
func NamespaceRead() Read { return Read{Kind: namespaceKind} }

// NamespaceQuery asks for one Namespace. To prefetch the request's, give RequestNamespace.
func NamespaceQuery(name string) Query { return Query{Kind: namespaceKind, Name: name} }

var namespaceKind = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}

// NamespaceObject returns the Namespace that the object lives in, or nil if it is cluster-scoped.
func (r *Request) NamespaceObject() (*Object, error) {
	if r.ClusterScoped() {
		return nil, nil
	}
	answer, err := r.Facts.Lookup(NamespaceQuery(r.Namespace))
	if err != nil {
		return nil, err
	}
	if len(answer.Objects) == 0 {
		return nil, fmt.Errorf("namespace %q not found", r.Namespace)
	}
	return answer.Objects[0], nil
}

// Find returns the objects that a query selects, taking a kind that is not served as having none.
func (r *Request) Find(query Query) ([]*Object, error) {
	answer, err := r.Facts.Lookup(query)
	if errors.Is(err, ErrKindNotServed) {
		return nil, nil
	}
	return answer.Objects, err
}

// Get returns one object, or nil if there is none, its kind is not served, or the name is empty.
// The namespace may be empty only for a cluster-scoped kind.
func (r *Request) Get(kind schema.GroupVersionKind, namespace, name string) (*Object, error) {
	return r.get(Query{Kind: kind, Namespace: namespace, Name: name})
}

// GetFresh is Get from the API server, not from a cache. Its Read must say Fresh.
func (r *Request) GetFresh(kind schema.GroupVersionKind, namespace, name string) (*Object, error) {
	return r.get(Query{Kind: kind, Namespace: namespace, Name: name, Fresh: true})
}

func (r *Request) get(query Query) (*Object, error) {
	if query.Name == "" {
		return nil, nil
	}
	answer, err := r.Facts.Lookup(query)
	switch {
	case errors.Is(err, ErrKindNotServed):
		return nil, nil
	case err == nil && query.Namespace == "" && !answer.ClusterScoped:
		return nil, fmt.Errorf("a %s has a namespace and this request has none: give the lookup one", query.Kind.Kind)
	case len(answer.Objects) == 0:
		return nil, err
	}
	return answer.Objects[0], err
}
