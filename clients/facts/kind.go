package facts

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// kindStore is all that the files say of one kind. Objects are placed only when they are asked for,
// since the definition that gives their scope may be added after them.
type kindStore struct {
	definition *definition
	objects    []object
	// someNamespaced decides the scope of a kind that has no definition.
	someNamespaced bool
	views          map[string]*view
}

// view holds a kind's objects as one version serves them.
type view struct {
	kind  schema.GroupVersionKind
	store *factquery.Store
	// placed counts the kind's objects that the view has taken in.
	placed int
	// unconverted holds those that are written in another version, as they stand.
	unconverted  *factquery.Store
	otherVersion string
}

func (k *kindStore) add(added object) {
	k.objects = append(k.objects, added)
	if added.item.Namespace != "" && !k.someNamespaced {
		k.someNamespaced = true
		clear(k.views)
	}
}

func (k *kindStore) define(defined *definition) {
	k.definition = defined
	clear(k.views)
}

func (k *kindStore) view(kind schema.GroupVersionKind, defaultNamespace string) (*view, error) {
	v := k.views[kind.Version]
	if v == nil {
		namespaced, served := k.scope(kind)
		if !served {
			return nil, factquery.NotServed(kind)
		}
		v = &view{kind: kind, store: factquery.NewStore(kind, namespaced), unconverted: factquery.NewStore(kind, namespaced)}
		k.views[kind.Version] = v
	}
	for ; v.placed < len(k.objects); v.placed++ {
		written := k.objects[v.placed]
		if k.definition != nil {
			crd, err := k.definition.schema()
			if err != nil {
				return nil, err
			}
			written = written.defaultedBy(crd)
		}
		v.place(written, defaultNamespace, k.definition != nil && k.definition.versionsAlike)
	}
	return v, nil
}

func (k *kindStore) scope(kind schema.GroupVersionKind) (namespaced, served bool) {
	if k.definition != nil {
		return k.definition.namespaced, slices.Contains(k.definition.served, kind.Version)
	}
	if resource, builtIn := kinds.ByKind(kind); builtIn {
		_, served = kinds.ByResource(kind.GroupVersion().WithResource(resource.Name))
		return resource.Namespaced, served || len(k.objects) > 0
	}
	return k.someNamespaced, len(k.objects) > 0
}

func (v *view) place(written object, defaultNamespace string, versionsAlike bool) {
	namespace := written.item.Namespace
	if !v.store.Namespaced() {
		namespace = ""
	} else if namespace == "" {
		namespace = cmp.Or(defaultNamespace, "default")
	}
	item := written.as(v.kind, namespace)
	if written.kind == v.kind || versionsAlike {
		v.store.Put(item)
		v.unconverted.Delete(item.Key)
		return
	}
	v.store.Delete(item.Key)
	v.unconverted.Put(item)
	v.otherVersion = written.kind.GroupVersion().String()
}

func (v *view) find(query *gavelv1.ObjectQuery, selected *factquery.Item) (*gavelv1.Objects, error) {
	if v.otherVersion != "" && v.needsConversion(query) {
		return nil, notSupplied("%s is needed, but the files hold it as %s, which only a cluster can convert",
			factquery.KindName(v.kind), v.otherVersion)
	}
	return v.store.Find(query, selected)
}

// needsConversion reports whether an object in another version might belong in the answer.
// Names and labels are the same in every version; other paths need not be.
func (v *view) needsConversion(query *gavelv1.ObjectQuery) bool {
	if factquery.ReadsContent(query) {
		query = &gavelv1.ObjectQuery{Namespace: query.GetNamespace()}
	}
	objects, err := v.unconverted.Find(query, nil)
	return len(objects.GetItems()) > 0 || factquery.ReasonOf(err) == gavelv1.Unavailable_REASON_TOO_LARGE
}
