package storage

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

const pageSize = 250

// Namespaces is that resource.
var Namespaces = kinds.Resource{Version: "v1", Kind: "Namespace", Name: "namespaces"}

// Object is a stored object, as JSON, with the metadata that the ledger goes by.
type Object struct {
	metav1.ObjectMeta
	JSON string
}

// Reader reads stored objects. Its reads see every write that had finished when they began.
type Reader interface {
	// Get returns a NotFound error if there is no such object.
	Get(ctx context.Context, from kinds.Resource, namespace, name string) (Object, error)
	// List hands over a page at a time. Without content, objects have only their metadata.
	List(ctx context.Context, from kinds.Resource, namespace string, content bool, visit func([]Object) error) error
	// ByResource returns false if the API server does not serve the resource.
	ByResource(context.Context, schema.GroupResource) (kinds.Resource, bool, error)
}

// NewReader reads from the API server.
func NewReader(client *kubeclient.Client) Reader { return apiReader{client} }

type apiReader struct{ *kubeclient.Client }

func (a apiReader) Get(ctx context.Context, from kinds.Resource, namespace, name string) (Object, error) {
	text, err := a.Client.Get(ctx, from, namespace, name)
	if err != nil {
		return Object{}, err
	}
	return decode(from, text, true)
}

func (a apiReader) List(ctx context.Context, from kinds.Resource, namespace string, content bool, visit func([]Object) error) error {
	options := kubeclient.ListOptions{Namespace: namespace, MetadataOnly: !content, PageSize: pageSize}
	for page, err := range kubeclient.List(ctx, a.Client, from, options, func(text []byte) (Object, error) { return decode(from, text, content) }) {
		if err != nil {
			return fmt.Errorf("listing %s: %w", from.GroupResource(), err)
		}
		if err := visit(page.Items); err != nil {
			return err
		}
	}
	return nil
}

// decode gives an object its own type, which the items of a built-in or a metadata list lack.
func decode(from kinds.Resource, text []byte, content bool) (Object, error) {
	var head metav1.PartialObjectMetadata
	err := json.Unmarshal(text, &head)
	head.ManagedFields = nil
	switch {
	case err != nil:
	case !content:
		head.TypeMeta = metav1.TypeMeta{APIVersion: from.APIVersion(), Kind: from.Kind}
		text, err = json.Marshal(&head)
	case head.Kind == "":
		return Object{head.ObjectMeta, from.WithType(text)}, nil
	}
	return Object{head.ObjectMeta, string(text)}, err
}
