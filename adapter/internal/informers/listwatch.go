package informers

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

const (
	// A watch that outlives its timeout by watchOverrun has a dead connection.
	watchOverrun = 30 * time.Second
	// renewalGrace is how long an informer is trusted between one watch and the next.
	renewalGrace = time.Second
)

var errWatchEnded = errors.New("the API server ended the watch")

// Object is what an informer keeps. Its metadata has only the namespace, name, UID and resourceVersion.
type Object struct {
	metav1.PartialObjectMetadata
	// JSON has at least the fields that were asked for.
	JSON string
	item *factquery.Item
}

// listWatch is a cache.ListerWatcher that calls fail as soon as the informer may be out of date.
type listWatch struct {
	Spec
	mapper   *Mapper
	resource kinds.Resource
	fail     func(error)
	// opened fires when the API server accepts a watch.
	opened  trigger.Trigger
	renewal *time.Timer
}

// IsWatchListSemanticsUnSupported opts out of streaming lists. A paged list takes no more memory
// here, and works with every API server.
func (*listWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (l *listWatch) forInformer() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: l.list, WatchFuncWithContext: l.watch}, l)
}

func (l *listWatch) options() kubeclient.ListOptions {
	return kubeclient.ListOptions{
		Namespace: l.Scope.Namespace, Name: l.Scope.Name, LabelSelector: l.Scope.LabelSelector, MetadataOnly: l.MetadataOnly, Snapshot: true,
	}
}

// transform keeps what the spec asks for. It runs as each object is read: an informer's own
// transform would only run once the whole list is in memory.
func (l *listWatch) transform(text []byte) (_ *Object, err error) {
	object := &Object{}
	if !l.MetadataOnly {
		if object.item, err = l.Fields.Item(l.resource.APIVersion(), l.resource.Kind, text); err != nil {
			return nil, err
		}
		widest := object.item
		if l.Whole {
			if widest, err = factquery.Projection(nil).Item(l.resource.APIVersion(), l.resource.Kind, text); err != nil {
				return nil, err
			}
		}
		object.JSON, text = widest.JSON(), []byte(object.item.JSON())
	}
	var head struct {
		Metadata struct {
			Namespace       string    `json:"namespace"`
			Name            string    `json:"name"`
			UID             types.UID `json:"uid"`
			ResourceVersion string    `json:"resourceVersion"`
		} `json:"metadata"`
	}
	err = json.Unmarshal(text, &head)
	object.Namespace, object.Name = head.Metadata.Namespace, head.Metadata.Name
	object.UID, object.ResourceVersion = head.Metadata.UID, head.Metadata.ResourceVersion
	return object, err
}

// list ignores the informer's options, which allow a stale list that comes in one piece.
func (l *listWatch) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list := &internalversion.List{}
	for page, err := range kubeclient.List(ctx, l.mapper.client, l.resource, l.options(), l.transform) {
		if err != nil {
			l.fail(l.mapper.Explain(ctx, "listing", l.Scope.Kind, err))
			return nil, err
		}
		list.ResourceVersion = page.Metadata.ResourceVersion
		for _, object := range page.Items {
			list.Items = append(list.Items, object)
		}
	}
	return list, nil
}

func (l *listWatch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	began, timeout := time.Now(), time.Duration(*options.TimeoutSeconds)*time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+watchOverrun)
	body, err := l.mapper.client.Watch(ctx, l.resource, l.options(), options.ResourceVersion, timeout)
	if err != nil {
		l.fail(l.mapper.Explain(ctx, "watching", l.Scope.Kind, err))
		cancel()
		return nil, err
	}
	if l.renewal != nil {
		l.renewal.Stop()
	}
	l.opened.Fire()
	// The decoder returns no error but io.EOF, so no reporter is needed.
	return watch.NewStreamWatcher(&eventDecoder{l, jsontext.NewDecoder(body), body, cancel, began}, nil), nil
}

// eventDecoder is a watch.Decoder.
type eventDecoder struct {
	*listWatch
	events *jsontext.Decoder
	body   io.Closer
	cancel func()
	began  time.Time
}

func (d *eventDecoder) Close() {
	d.cancel()
	_ = d.body.Close()
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	eventType, object, err := d.next()
	switch {
	case err == nil:
		return eventType, object, nil
	case !errors.Is(err, io.EOF):
		d.fail(Failure("watching", d.Scope.Kind, err))
	case time.Since(d.began) < time.Second:
		d.ended()
	default:
		d.renewal = time.AfterFunc(renewalGrace, d.ended)
	}
	return "", nil, io.EOF
}

func (l *listWatch) ended() { l.fail(Failure("watching", l.Scope.Kind, errWatchEnded)) }

func (d *eventDecoder) next() (watch.EventType, *Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if err := json.UnmarshalDecode(d.events, &event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		var refusal apierrors.StatusError
		if err := json.Unmarshal(event.Object, &refusal.ErrStatus); err != nil {
			return "", nil, err
		}
		return "", nil, &refusal
	}
	object, err := d.transform(event.Object)
	return event.Type, object, err
}
