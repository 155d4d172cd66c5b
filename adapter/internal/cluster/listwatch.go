package cluster

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
)

const (
	pageSize    = 500
	pageTimeout = 90 * time.Second
	// The API server is asked to end a watch after one to two times watchSeconds.
	// One that outlives that by watchOverrun has a dead connection.
	watchSeconds = 300
	watchOverrun = 30 * time.Second
)

// errEnough ends a list early.
var errEnough = errors.New("no more items are wanted")

// feed is the objects of one scope, as a list and then as changes.
type feed struct {
	api      *api
	resource resource
	scope    scope
	keep     factquery.Projection
	// version is the resourceVersion that has been read up to.
	version string
}

func (f *feed) request() *rest.Request {
	request := f.api.request(f.resource, f.scope.namespace)
	if f.scope.name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", f.scope.name).String())
	}
	if f.scope.labelSelector != "" {
		request.Param("labelSelector", f.scope.labelSelector)
	}
	return request
}

// list yields each object as it arrives, so that only one at a time is held at its full size.
func (f *feed) list(ctx context.Context, yield func(*factquery.Item) bool) error {
	for token := ""; ; {
		page, err := f.page(ctx, token, yield)
		if errors.Is(err, errEnough) {
			return nil
		}
		if err != nil {
			return f.api.explain(ctx, "listing", f.resource.kind, err)
		}
		if f.version, token = page.ResourceVersion, page.Continue; token == "" {
			return nil
		}
	}
}

type pageMetadata struct {
	ResourceVersion string `json:"resourceVersion"`
	Continue        string `json:"continue"`
}

func (f *feed) page(ctx context.Context, token string, yield func(*factquery.Item) bool) (pageMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request := f.request().Param("limit", strconv.Itoa(pageSize))
	if token != "" {
		request.Param("continue", token)
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return pageMetadata{}, err
	}
	defer body.Close()
	var page struct {
		Metadata pageMetadata `json:"metadata"`
		// Items takes no memory: each is handed over instead of being decoded.
		Items []struct{} `json:"items"`
	}
	err = json.UnmarshalRead(body, &page, json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, _ *struct{}) error {
		item, err := f.resource.item(text, f.keep)
		if err == nil && !yield(item) {
			return errEnough
		}
		return err
	})))
	return page.Metadata, err
}

// watch applies changes to the store, from where the feed stands, until the watch ends.
// It calls opened once the API server has accepted it.
func (f *feed) watch(ctx context.Context, store *factquery.Store, opened func()) error {
	seconds := watchSeconds + rand.IntN(watchSeconds) //nolint:gosec // It only spreads the load.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+watchOverrun)
	defer cancel()
	body, err := f.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", f.version).Param("timeoutSeconds", strconv.Itoa(seconds)).Stream(ctx)
	if err != nil {
		return f.api.explain(ctx, "watching", f.resource.kind, err)
	}
	defer body.Close()
	opened()
	for events := jsontext.NewDecoder(body); err == nil; {
		err = f.applyNext(events, store)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return failure("watching", f.resource.kind, err)
}

func (f *feed) applyNext(events *jsontext.Decoder, store *factquery.Store) error {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if err := json.UnmarshalDecode(events, &event); err != nil {
		return err
	}
	if event.Type == watch.Error {
		var refusal apierrors.StatusError
		if err := json.Unmarshal(event.Object, &refusal.ErrStatus); err != nil {
			return err
		}
		return &refusal
	}
	item, err := f.resource.item(event.Object, f.keep)
	if err != nil {
		return err
	}
	switch event.Type {
	case watch.Added, watch.Modified:
		store.Put(item)
	case watch.Deleted:
		store.Delete(item.Key)
	default: // A bookmark only moves the version on.
	}
	f.version = item.Root().Get("metadata", "resourceVersion").Text()
	return nil
}
