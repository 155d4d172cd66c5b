package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	pageSize           = 250
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// resource is a collection that the API server serves.
type resource struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
}

var namespaces = resource{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, kind: "Namespace"}

// object is a stored object, as JSON, with the metadata that the ledger goes by.
type object struct {
	metav1.ObjectMeta
	json string
}

// objectReader reads stored objects. Its reads are consistent: they see every write that has finished.
type objectReader interface {
	// get returns a NotFound error if there is no such object.
	get(ctx context.Context, from resource, namespace, name string) (object, error)
	// list hands over one snapshot, a page at a time. Without content, objects have only their metadata.
	list(ctx context.Context, from resource, namespace string, content bool, visit func([]object) error) error
	// locate returns false if the API server does not serve the resource.
	locate(context.Context, schema.GroupResource) (resource, bool, error)
}

// api is the API server.
type api struct {
	rest     rest.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
	leases   coordinationv1.LeasesGetter
}

func newAPI(config *rest.Config) (*api, error) {
	config = dynamic.ConfigFor(config)
	// Batching and pacing bound the ledger's calls. A limiter here would only hold up admissions.
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandler = rest.NoWarnings{}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	a := &api{}
	if a.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, transport); err != nil {
		return nil, err
	}
	a.dynamic = dynamic.New(a.rest)
	if a.metadata, err = metadata.NewForConfigAndClient(config, transport); err != nil {
		return nil, err
	}
	config.NegotiatedSerializer = nil
	a.leases, err = coordinationv1.NewForConfigAndClient(config, transport)
	return a, err
}

func versionPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return path.Join("/api", version.Version)
	}
	return path.Join("/apis", version.Group, version.Version)
}

func (a *api) request(verb string, to schema.GroupVersionResource, namespace string) *rest.Request {
	return a.rest.Verb(verb).AbsPath(versionPath(to.GroupVersion())).NamespaceIfScoped(namespace, namespace != "").Resource(to.Resource)
}

// call makes a request and decodes its answer.
func call[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // Its error is the one above.
	answer := new(T)
	if err := json.Unmarshal(body, answer); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", request.URL().Path, err)
	}
	return answer, nil
}

func (a *api) get(ctx context.Context, from resource, namespace, name string) (object, error) {
	text, err := call[json.RawMessage](ctx, a.request(http.MethodGet, from.GroupVersionResource, namespace).Name(name))
	if err != nil {
		return object{}, err
	}
	return from.decode(*text, true)
}

func (a *api) list(ctx context.Context, from resource, namespace string, content bool, visit func([]object) error) error {
	type listPage struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	for token := ""; ; {
		request := a.request(http.MethodGet, from.GroupVersionResource, namespace).Param("limit", strconv.Itoa(pageSize)).Param("continue", token)
		if !content {
			request.SetHeader("Accept", acceptMetadataList)
		}
		page, err := call[listPage](ctx, request)
		if err != nil {
			return fmt.Errorf("listing %s: %w", from.GroupResource(), err)
		}
		objects := make([]object, len(page.Items))
		for i, item := range page.Items {
			if objects[i], err = from.decode(item, content); err != nil {
				return err
			}
		}
		if err := visit(objects); err != nil {
			return err
		}
		if token = page.Metadata.Continue; token == "" {
			return nil
		}
	}
}

// decode gives an object its own type, which the items of a built-in or a metadata list lack.
func (r resource) decode(text []byte, content bool) (object, error) {
	var head metav1.PartialObjectMetadata
	err := json.Unmarshal(text, &head)
	head.ManagedFields = nil
	switch {
	case err != nil:
	case !content:
		head.TypeMeta = metav1.TypeMeta{APIVersion: r.GroupVersion().String(), Kind: r.kind}
		text, err = json.Marshal(&head)
	case head.Kind == "":
		text = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,%s`, r.GroupVersion(), r.kind, text[1:])
	}
	return object{head.ObjectMeta, string(text)}, err
}

// store reads and conditionally writes one of Gavel's own cluster-scoped kinds.
type store[T metav1.Object] interface {
	Get(ctx context.Context, name string) (T, error)
	Create(context.Context, T) (T, error)
	// Update and Remove return a Conflict error if the object has changed since it was read.
	Update(context.Context, T) (T, error)
	Remove(context.Context, T) error
}

type pointerToObject[T any] interface {
	*T
	metav1.Object
}

// apiStore is a store in the API server. It bypasses unstructured objects, which cost more than the call.
type apiStore[T any, P pointerToObject[T]] struct {
	api         *api
	resource    schema.GroupVersionResource
	subresource []string
}

func (s apiStore[T, P]) Get(ctx context.Context, name string) (P, error) {
	return s.send(ctx, s.api.request(http.MethodGet, s.resource, "").Name(name))
}

func (s apiStore[T, P]) Create(ctx context.Context, value P) (P, error) {
	return s.send(ctx, withBody(s.api.request(http.MethodPost, s.resource, ""), value))
}

func (s apiStore[T, P]) Update(ctx context.Context, value P) (P, error) {
	return s.send(ctx, withBody(s.api.request(http.MethodPut, s.resource, "").Name(value.GetName()).SubResource(s.subresource...), value))
}

func (s apiStore[T, P]) Remove(ctx context.Context, value P) error {
	unchanged := metav1.Preconditions{UID: new(value.GetUID()), ResourceVersion: new(value.GetResourceVersion())}
	return s.api.dynamic.Resource(s.resource).Delete(ctx, value.GetName(), metav1.DeleteOptions{Preconditions: &unchanged})
}

func (s apiStore[T, P]) send(ctx context.Context, request *rest.Request) (P, error) {
	answer, err := call[T](ctx, request)
	if err != nil {
		return nil, err
	}
	P(answer).SetManagedFields(nil)
	return answer, nil
}

func withBody(request *rest.Request, value metav1.Object) *rest.Request {
	body, _ := json.Marshal(value) // The stored types hold nothing that JSON cannot.
	return request.SetHeader("Content-Type", "application/json").Body(body)
}
