package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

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
	// GetMetadata is Get without the object's content.
	GetMetadata(ctx context.Context, from kinds.Resource, namespace, name string) (Object, error)
	// Count returns how many objects there are in all namespaces, or false if the API server does not say.
	Count(ctx context.Context, from kinds.Resource) (_ int, known bool)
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

func (a apiReader) GetMetadata(ctx context.Context, from kinds.Resource, namespace, name string) (Object, error) {
	const metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	text, err := kubeclient.Do(ctx, a.Request(http.MethodGet, from, namespace).Name(name).SetHeader("Accept", metadataOnly))
	if err != nil {
		return Object{}, err
	}
	return decode(from, text, false)
}

func (a apiReader) Count(ctx context.Context, from kinds.Resource) (int, bool) {
	skip := func([]byte) (struct{}, error) { return struct{}{}, nil }
	for first, err := range kubeclient.List(ctx, a.Client, from, kubeclient.ListOptions{MetadataOnly: true, PageSize: 1}, skip) {
		rest := first.Metadata.RemainingItemCount
		return len(first.Items) + int(ptr.Deref(rest, 0)), err == nil && (rest != nil || first.Metadata.Continue == "")
	}
	return 0, false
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
