package facts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Files is a Cache of objects that stand for a cluster.
//
// A kind is served if it is built in, or if its CustomResourceDefinition or one of its objects was
// added. A Namespace that was not added is made up when it is asked for by name. Access reviews are
// never supplied.
type Files struct {
	partial bool

	mutex sync.Mutex
	kinds map[schema.GroupKind]*kindStore
	// defaultNamespace is empty for "default".
	defaultNamespace string
}

// NewFiles returns an empty cluster: an object that is not added does not exist.
func NewFiles() *Files {
	return &Files{kinds: map[schema.GroupKind]*kindStore{}}
}

// NewPartialFiles stands for a cluster of which little is known. It supplies Namespaces by name, and the
// CustomResourceDefinitions that are added. Any other query is answered as not supplied.
func NewPartialFiles() *Files {
	files := NewFiles()
	files.partial = true
	return files
}

// Load reads a whole cluster from YAML and JSON files, folders of them, and "-" for standard input.
func Load(paths ...string) (*Files, error) {
	files := NewFiles()
	for document, err := range manifest.ReadPaths(paths, os.Stdin) {
		if err != nil {
			return nil, err
		}
		if err := files.Add(document.JSON); err != nil {
			return nil, &manifest.Error{File: document.File, Line: document.Line, Message: err.Error()}
		}
	}
	return files, nil
}

// SetDefaultNamespace puts the namespaced objects that name no namespace into this one, in place of "default".
func (f *Files) SetDefaultNamespace(name string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.defaultNamespace = name
	for _, store := range f.kinds {
		clear(store.views)
	}
}

// Add puts an object into the cluster, in place of any with its kind, namespace and name.
// A namespaced object that names no namespace goes into the default one. It gets the API server's defaults: a custom
// resource those of its definition, whenever that is added.
func (f *Files) Add(objectJSON []byte) error {
	object, err := readObject(objectJSON)
	if err != nil {
		return err
	}
	var defined *definition
	if object.kind == factquery.CRDKind {
		if defined, err = readDefinition(objectJSON); err != nil {
			return err
		}
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.storeOf(object.kind.GroupKind()).add(object)
	if defined != nil {
		f.storeOf(defined.kind).define(defined)
	}
	return nil
}

// Lookup answers a query.
func (f *Files) Lookup(_ context.Context, query *gavelv1.Query) *gavelv1.Fact { return f.Peek(query) }

// Peek answers a query. It never returns nil.
func (f *Files) Peek(query *gavelv1.Query) *gavelv1.Fact {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	objects, err := f.answer(query)
	return factquery.Fact(query, objects, err)
}

func (f *Files) answer(query *gavelv1.Query) (*gavelv1.Objects, error) {
	switch subject := query.GetSubject().(type) {
	case *gavelv1.Query_Objects:
		return f.objects(subject.Objects)
	case *gavelv1.Query_Schema:
		return f.schema(factquery.KindOf(subject.Schema))
	case *gavelv1.Query_Access:
		return nil, notSupplied("an access review needs a cluster")
	default:
		return nil, errors.New("the query has no subject")
	}
}

func (f *Files) schema(kind schema.GroupVersionKind) (*gavelv1.Objects, error) {
	var crd *factquery.Item
	if store := f.kinds[kind.GroupKind()]; store != nil && store.definition != nil {
		crd = store.definition.item
	} else if _, builtIn := kinds.ByKind(kind); f.partial && !builtIn {
		return nil, notSupplied("the CustomResourceDefinition of %s was not supplied", factquery.KindName(kind))
	}
	return factquery.Answer(factquery.CRDKind, true, factquery.Only(crd))
}

func (f *Files) objects(query *gavelv1.ObjectQuery) (*gavelv1.Objects, error) {
	kind := factquery.KindOf(query.GetKind())
	if kind == factquery.NamespaceKind && query.GetName() != "" {
		return factquery.Answer(kind, true, factquery.Only(f.namespace(query.GetName())))
	}
	if f.partial && (kind != factquery.CRDKind || f.clusterScoped(kind, query.GetName()) == nil) {
		return nil, notSupplied("only Namespaces and CRDs are known, by name")
	}
	view, err := f.storeOf(kind.GroupKind()).view(kind, f.defaultNamespace)
	if err != nil {
		return nil, err
	}
	return view.find(query, f.namespace(query.GetSelecting().GetNamespace()))
}

func (f *Files) namespace(name string) *factquery.Item {
	if name == "" {
		return nil
	}
	if written := f.clusterScoped(factquery.NamespaceKind, name); written != nil {
		return written
	}
	return factquery.BareNamespace(name)
}

// clusterScoped returns an object of a built-in kind that has no namespaces, or nil.
func (f *Files) clusterScoped(kind schema.GroupVersionKind, name string) *factquery.Item {
	view, _ := f.storeOf(kind.GroupKind()).view(kind, f.defaultNamespace) // A built-in kind is always served.
	return view.store.Get(factquery.Key{Name: name})
}

func (f *Files) storeOf(kind schema.GroupKind) *kindStore {
	if f.kinds[kind] == nil {
		f.kinds[kind] = &kindStore{views: map[string]*view{}}
	}
	return f.kinds[kind]
}

func notSupplied(format string, args ...any) error {
	return &factquery.Error{Reason: gavelv1.Unavailable_REASON_NOT_SUPPLIED, Detail: fmt.Sprintf(format, args...)}
}
