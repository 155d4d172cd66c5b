package kubeclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

const (
	defaultPageSize = 500
	pageTimeout     = 90 * time.Second
)

// ListOptions select what is listed or watched. An empty field does not narrow it.
type ListOptions struct {
	Namespace, Name, LabelSelector string
	// MetadataOnly asks for PartialObjectMetadata. An API that lacks it sends whole objects.
	MetadataOnly bool
	PageSize     int
	// Snapshot makes a list fail when its continue token expires, as it must if a watch is to follow.
	// Otherwise it goes on with the remaining objects as they are by then.
	Snapshot bool
}

// Page is a part of a list.
type Page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// List yields a page at a time, and stops at an error. It decodes each object as it arrives, so that
// only one is held at its full size; decode must not keep the bytes.
func List[T any](ctx context.Context, c *Client, from kinds.Resource, options ListOptions, decode func([]byte) (T, error)) iter.Seq2[Page[T], error] {
	read := func(token string) (page Page[T], _ error) {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		defer cancel()
		request := c.collection(from, options, "PartialObjectMetadataList").Param("limit", strconv.Itoa(cmp.Or(options.PageSize, defaultPageSize)))
		if token != "" {
			request.Param("continue", token)
		}
		body, err := c.stream(ctx, request)
		if err != nil {
			return page, err
		}
		defer body.Close()
		var listed Page[item]
		err = json.UnmarshalRead(body, &listed, json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, _ *item) error {
			decoded, err := decode(text)
			page.Items = append(page.Items, decoded)
			return err
		})))
		if page.Metadata = listed.Metadata; err != nil {
			return Page[T]{}, err
		}
		return page, nil
	}
	return func(yield func(Page[T], error) bool) {
		for token := ""; ; {
			page, err := read(token)
			if expired, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && apierrors.IsResourceExpired(err) && !options.Snapshot {
				page, err = read(cmp.Or(expired.ErrStatus.Continue, token))
			}
			if token = page.Metadata.Continue; !yield(page, err) || token == "" {
				return
			}
		}
	}
}

// item stands for an object that went to the caller's decoder.
type item struct{}

// Watch returns the stream of events after a resourceVersion. The API server ends it after the timeout.
func (c *Client) Watch(ctx context.Context, from kinds.Resource, options ListOptions, resourceVersion string, timeout time.Duration) (io.ReadCloser, error) {
	return c.stream(ctx, c.collection(from, options, "PartialObjectMetadata").Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", resourceVersion).Param("timeoutSeconds", strconv.Itoa(int(timeout.Seconds()))))
}

func (c *Client) collection(from kinds.Resource, options ListOptions, metadataKind string) *rest.Request {
	request := c.Request(http.MethodGet, from, options.Namespace)
	if options.MetadataOnly {
		request.SetHeader("Accept", "application/json;as="+metadataKind+";g=meta.k8s.io;v=v1,application/json")
	}
	if options.Name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", options.Name).String())
	}
	if options.LabelSelector != "" {
		request.Param("labelSelector", options.LabelSelector)
	}
	return request
}
