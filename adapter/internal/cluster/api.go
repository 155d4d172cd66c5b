package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// client-go's default of 5 requests a second would throttle admission itself.
	clientQPS   = 500
	clientBurst = 1000

	discoveryTimeout = 10 * time.Second
)

// api reads an API server's JSON as a stream of bytes. Nothing is decoded into maps, and no body
// passes through client-go's request log.
type api struct {
	client *rest.RESTClient
	// resources maps a kind to the resource that discovery last gave for it.
	resources sync.Map
}

// resource is where a kind is served.
type resource struct {
	kind       schema.GroupVersionKind
	plural     string
	namespaced bool
}

func newAPI(config *rest.Config) (*api, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	config.QPS, config.Burst, config.RateLimiter = clientQPS, clientBurst, nil
	config.Timeout = 0 // It would cut watches short.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configuring the cluster's client: %w", err)
	}
	return &api{client: client}, nil
}

func (a *api) knownResource(kind schema.GroupVersionKind) (resource, bool) {
	value, _ := a.resources.Load(kind)
	known, isKnown := value.(resource)
	return known, isKnown
}

// resource asks discovery only about a kind that it does not know: an API server that is starting
// serves a resource before it lists it.
func (a *api) resource(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	if known, isKnown := a.knownResource(kind); isKnown {
		return known, nil
	}
	return a.discover(ctx, kind)
}

func (a *api) discover(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	if !isSegment(kind.Version) || kind.Group != "" && !isSegment(kind.Group) {
		return resource{}, factquery.NotServed(kind)
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	var listed metav1.APIResourceList
	if err := decode(ctx, a.client.Get().AbsPath(versionPath(kind)), &listed); err != nil && !apierrors.IsNotFound(err) {
		return resource{}, failure("discovering", kind, err)
	}
	for _, served := range listed.APIResources {
		if served.Kind == kind.Kind && !strings.Contains(served.Name, "/") {
			found := resource{kind, served.Name, served.Namespaced}
			a.resources.Store(kind, found)
			return found, nil
		}
	}
	a.resources.Delete(kind)
	return resource{}, factquery.NotServed(kind)
}

// explain names what failed. Only discovery can tell whether a 404 means that the kind has gone.
func (a *api) explain(ctx context.Context, doing string, kind schema.GroupVersionKind, err error) error {
	if apierrors.IsNotFound(err) {
		if _, err := a.discover(ctx, kind); err != nil {
			return err
		}
	}
	return failure(doing, kind, err)
}

func (a *api) request(at resource, namespace string) *rest.Request {
	request := a.client.Get().AbsPath(versionPath(at.kind)).Resource(at.plural)
	return request.NamespaceIfScoped(namespace, at.namespaced && namespace != "")
}

// get returns nil for an object that does not exist.
func (a *api) get(ctx context.Context, at resource, key factquery.Key, keep factquery.Projection) (*factquery.Item, error) {
	body, err := a.request(at, key.Namespace).Name(key.Name).Stream(ctx)
	// A 404 that no resource's handler wrote says nothing about the object.
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && namesObject(err) {
		return nil, nil
	}
	if err != nil {
		return nil, a.explain(ctx, "reading", at.kind, err)
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, failure("reading", at.kind, err)
	}
	return at.item(text, keep)
}

func (r resource) item(text []byte, keep factquery.Projection) (*factquery.Item, error) {
	return keep.Item(r.kind.GroupVersion().String(), r.kind.Kind, text)
}

func decode[T any](ctx context.Context, request *rest.Request, into *T) error {
	body, err := request.Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.UnmarshalRead(body, into)
}

func versionPath(kind schema.GroupVersionKind) string {
	if kind.Group == "" {
		return "/api/" + kind.Version
	}
	return "/apis/" + kind.Group + "/" + kind.Version
}

// isSegment reports whether a name can stand in a URL. No object has any other.
func isSegment(name string) bool {
	return name != "" && len(rest.IsValidPathSegmentName(name)) == 0
}

func namesObject(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}

// failure gives an error its reason. When the API server is away or busy, a retry may succeed.
func failure(doing string, kind schema.GroupVersionKind, err error) error {
	reason := gavelv1.Unavailable_REASON_UNSPECIFIED
	switch status, answered := errors.AsType[*apierrors.StatusError](err); {
	case !answered, status.ErrStatus.Code == http.StatusTooManyRequests, status.ErrStatus.Code == http.StatusGone:
		reason = gavelv1.Unavailable_REASON_NOT_SYNCED
	case apierrors.IsForbidden(err):
		reason = gavelv1.Unavailable_REASON_FORBIDDEN
	}
	return fmt.Errorf("%w: %w", factquery.Errorf(reason, "%s %s", doing, factquery.KindName(kind)), err)
}
