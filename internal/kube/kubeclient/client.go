// Package kubeclient reads any resource of an API server as JSON. Nothing is decoded into maps, so
// 64-bit integers survive, and no response passes through client-go's request log.
package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // kubectl's auth providers, for every client in the program.
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// Client is safe for concurrent use.
type Client struct {
	rest      rest.Interface
	discovery *discovery.DiscoveryClient
}

// New does not contact the cluster. The client drops warnings, which would be about Gavel's own requests.
func New(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	config.WarningHandlerWithContext = rest.NoWarnings{}
	transport, err := rest.HTTPClientFor(config)
	c := &Client{}
	if err == nil {
		c.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, transport)
	}
	if err == nil {
		c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, transport)
	}
	if err != nil {
		return nil, fmt.Errorf("configuring the cluster's client: %w", err)
	}
	return c, nil
}

// Request begins a request to a resource. An empty namespace stands for all of them.
func (c *Client) Request(verb string, to kinds.Resource, namespace string) *rest.Request {
	return c.rest.Verb(verb).AbsPath(to.Root()).NamespaceIfScoped(namespace, to.Namespaced && namespace != "").Resource(to.Name)
}

// Get returns one object.
func (c *Client) Get(ctx context.Context, from kinds.Resource, namespace, name string) ([]byte, error) {
	return c.Ask(ctx, c.Request(http.MethodGet, from, namespace).Name(name))
}

// Ask is Do for a request that changes nothing. Like every read, it may fail with ErrNotReady.
func (c *Client) Ask(ctx context.Context, request *rest.Request) ([]byte, error) {
	return readAll(c.stream(ctx, request))
}

// ErrNotReady comes with a "forbidden" that may not last. An API server that is starting answers
// before it has loaded the roles, and so refuses everyone.
var ErrNotReady = errors.New("the API server is not ready")

// stream believes a "forbidden" only from an API server that was ready beforehand.
func (c *Client) stream(ctx context.Context, request *rest.Request) (io.ReadCloser, error) {
	body, err := request.Stream(ctx)
	if !apierrors.IsForbidden(err) {
		return body, err
	}
	// A proxy may not pass this path on.
	if readyErr := c.rest.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); readyErr != nil && !apierrors.IsNotFound(readyErr) {
		return nil, fmt.Errorf("%w: %w", ErrNotReady, err)
	}
	return request.Stream(ctx)
}

// Do sends a request, and returns the body of its response.
func Do(ctx context.Context, request *rest.Request) ([]byte, error) {
	return readAll(request.Stream(ctx))
}

func readAll(body io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// IsPathSegment reports whether a name can stand in a URL. No object, group or version has any other.
func IsPathSegment(name string) bool {
	return name != "" && len(rest.IsValidPathSegmentName(name)) == 0
}
