package facts

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// object is one that was added, in the version and namespace that it was written with.
type object struct {
	kind schema.GroupVersionKind
	item *factquery.Item
}

func readObject(text []byte) (object, error) {
	document, err := jsondoc.Parse(string(text))
	if err != nil {
		return object{}, fmt.Errorf("reading an object: %w", err)
	}
	root := document.Root()
	apiVersion := root.Member("apiVersion").Text()
	kind := schema.FromAPIVersionAndKind(apiVersion, root.Member("kind").Text())
	if kind.Version == "" || kind.Kind == "" {
		return object{}, errors.New("not a Kubernetes object: it needs a kind and an apiVersion such as apps/v1")
	}
	if err := kinds.Misspelt(kind); err != nil {
		return object{}, err
	}
	name := root.Get("metadata", "name").Text()
	if name == "" {
		return object{}, fmt.Errorf("the %s needs a metadata.name to be part of a cluster's state", kind.Kind)
	}
	if err := checkLabels(root.Get("metadata", "labels")); err != nil {
		return object{}, err
	}
	item, err := factquery.Projection(nil).Item(apiVersion, kind.Kind, text)
	if _, builtIn := kinds.ByKind(kind); builtIn && err == nil {
		item = edit(item, func(written *unstructured.Unstructured) { err = defaults.Apply(written.Object) })
	}
	if err != nil {
		return object{}, fmt.Errorf("%s %q: %w", kind.Kind, name, err)
	}
	return object{kind, item}, nil
}

// checkLabels refuses what an API server would: a label written as true or 1 would match no selector.
func checkLabels(labels jsondoc.Value) error {
	if labels.IsSet() && labels.Kind() != jsondoc.Object {
		return errors.New("metadata.labels must be a map")
	}
	for _, label := range labels.Children() {
		if label.IsSet() && label.Kind() != jsondoc.String {
			return fmt.Errorf("the value of the label %q must be a string; put it in quotes", label.Key())
		}
	}
	return nil
}

func (o object) defaultedBy(crd *defaults.CRD) object {
	o.item = edit(o.item, func(written *unstructured.Unstructured) { crd.SetDefaults(written.Object) })
	return o
}

func (o object) as(kind schema.GroupVersionKind, namespace string) *factquery.Item {
	if o.kind == kind && o.item.Namespace == namespace {
		return o.item
	}
	return edit(o.item, func(moved *unstructured.Unstructured) {
		moved.SetGroupVersionKind(kind)
		moved.SetNamespace(namespace)
	})
}

// edit cannot fail: an item is an object, and what was parsed as JSON encodes and parses again.
func edit(item *factquery.Item, change func(*unstructured.Unstructured)) *factquery.Item {
	content, _ := item.Root().Untyped().(map[string]any)
	change(&unstructured.Unstructured{Object: content})
	text, _ := json.Marshal(content, json.Deterministic(true))
	edited, _ := factquery.NewItem(string(text))
	return edited
}

// definition is what a CustomResourceDefinition says of its kind.
type definition struct {
	kind       schema.GroupKind
	item       *factquery.Item
	namespaced bool
	served     []string
	// versionsAlike says that the API server converts an object by changing only its apiVersion.
	versionsAlike bool
	// schema is compiled on demand, since most definitions in a cluster's dump are never used.
	schema func() (*defaults.CRD, error)
}

func readDefinition(text []byte) (*definition, error) {
	resources, err := kinds.FromCRD(text)
	if err != nil {
		return nil, err
	}
	item, err := factquery.SchemaProjection.Item(factquery.CRDKind.GroupVersion().String(), factquery.CRDKind.Kind, text)
	if err != nil {
		return nil, err
	}
	spec := item.Root().Member("spec")
	defined := &definition{
		kind:          schema.GroupKind{Group: resources[0].Group, Kind: resources[0].Kind},
		item:          item,
		namespaced:    resources[0].Namespaced,
		versionsAlike: spec.Get("conversion", "strategy").Text() != "Webhook",
		schema:        sync.OnceValues(func() (*defaults.CRD, error) { return defaults.NewCRD([]byte(item.JSON())) }),
	}
	for _, version := range spec.Member("versions").Children() {
		if served := version.Member("served"); served.Bool() || !served.IsSet() {
			defined.served = append(defined.served, version.Member("name").Text())
		}
	}
	return defined, nil
}
