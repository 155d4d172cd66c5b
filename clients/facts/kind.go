package facts

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// heldKind is all that the files say of one kind. Objects are placed only when they are asked for,
// since the definition that gives their scope may be added after them.
type heldKind struct {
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

func (h *heldKind) add(added object) {
	h.objects = append(h.objects, added)
	if added.item.Namespace != "" && !h.someNamespaced {
		h.someNamespaced = true
		clear(h.views)
	}
}

func (h *heldKind) define(defined *definition) {
	h.definition = defined
	clear(h.views)
}

func (h *heldKind) view(kind schema.GroupVersionKind) (*view, error) {
	v := h.views[kind.Version]
	if v == nil {
		namespaced, served := h.scope(kind)
		if !served {
			return nil, factquery.NotServed(kind)
		}
		v = &view{kind: kind, store: factquery.NewStore(kind, namespaced), unconverted: factquery.NewStore(kind, namespaced)}
		h.views[kind.Version] = v
	}
	for ; v.placed < len(h.objects); v.placed++ {
		written := h.objects[v.placed]
		if h.definition != nil {
			crd, err := h.definition.schema()
			if err != nil {
				return nil, err
			}
			written = written.defaultedBy(crd)
		}
		v.place(written, h.definition != nil && h.definition.versionsAlike)
	}
	return v, nil
}

func (h *heldKind) scope(kind schema.GroupVersionKind) (namespaced, served bool) {
	if h.definition != nil {
		return h.definition.namespaced, slices.Contains(h.definition.served, kind.Version)
	}
	if resource, builtIn := kinds.ByKind(kind); builtIn {
		_, served = kinds.ByResource(kind.GroupVersion().WithResource(resource.Name))
		return resource.Namespaced, served || len(h.objects) > 0
	}
	return h.someNamespaced, len(h.objects) > 0
}

func (v *view) place(written object, versionsAlike bool) {
	namespace := written.item.Namespace
	if !v.store.Namespaced() {
		namespace = ""
	} else if namespace == "" {
		namespace = "default"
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
