// Package policystatus keeps the status of Gavel's policy objects: whether each is Ready, why not, and its last good version.
package policystatus

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"

	"github.com/gavel-policy/gavel/adapter/internal/failures"
	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/policysync"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// The replicas' reports are read at busyInterval for busyTime after an object has begun to wait for them.
	busyInterval, busyTime = 100 * time.Millisecond, 10 * time.Second
	idleInterval           = 2 * time.Second
	// pendingGrace spares the write of a status that is about to change again.
	pendingGrace = 3 * time.Second
	// maxWrites bounds one turn, so that a fresh edit never waits long behind thousands.
	maxWrites      = 100
	parallelWrites = 4
	writeTimeout   = 5 * time.Second
)

// Options configure a Writer.
type Options struct {
	Objects *policysync.ObjectSyncer
	Client  *kubeclient.Client
	// Metadata reads the webhook configurations, which are named as the installation is.
	Metadata metadata.Interface
	Reviews  authorizationclient.SelfSubjectAccessReviewInterface
	Mapper   *informers.Mapper
	Replicas installation.Replicas
	// Namespace is the adapter's own. ExcludedNamespaces are those that the webhooks leave out.
	Namespace          string
	ExcludedNamespaces []string
	// Now is the API server's time.
	Now     func() time.Time
	Metrics prometheus.Registerer
}

// Writer runs on every replica, and writes on the one whose Lease has the first name. Two at once would agree.
type Writer struct {
	options Options
	changed trigger.Trigger
	access  access
	// Failures has why statuses could not be written.
	Failures failures.Recent
	writes   prometheus.Counter

	webhooks webhooks
	progress map[types.UID]*progress
}

// progress is how far one generation of an object has come.
type progress struct {
	generation int64
	// pending is since when it has waited, and registered since when the webhooks have been in place for it.
	pending, registered time.Time
	// replaced is a resourceVersion that is known to be out of date, and retry when a failed write is due again.
	replaced string
	retry    time.Time
	// settled is what was last found to need no write.
	settled outcome
}

// outcome is all that a status is made from.
type outcome struct {
	item *policysync.Item
	said *gavelv1.SyncedObject
	state
}

// New makes no call.
func New(options Options) *Writer {
	return &Writer{
		options: options, changed: trigger.New(), access: access{reviews: options.Reviews, mapper: options.Mapper, namespace: options.Namespace, answers: utilcache.NewExpiring()},
		writes: promauto.With(options.Metrics).NewCounter(prometheus.CounterOpts{Name: "gavel_adapter_policy_status_writes_total", Help: "Writes of a policy object's status."}),
	}
}

// Changed tells the writer of new objects. It does not block.
func (w *Writer) Changed() { w.changed.Fire() }

// Run keeps the statuses until ctx ends. The name is that of the replica's Lease.
func (w *Writer) Run(ctx context.Context, name string) {
	for pause := idleInterval; trigger.Sleep(ctx, busyInterval) && w.changed.Wait(ctx, pause-busyInterval); {
		pause = idleInterval
		loaded := w.options.Objects.Loaded()
		if loaded == nil || len(loaded.Items) == 0 {
			continue
		}
		view, err := w.look(ctx, name)
		if err != nil || view == nil {
			w.progress = nil
		} else if w.turn(ctx, loaded, view) {
			pause = busyInterval
		}
	}
}

type update struct {
	item   *policysync.Item
	status policyapi.Status
	err    error
}

// turn reports whether the next should come soon.
func (w *Writer) turn(ctx context.Context, loaded *policysync.Loaded, view *view) (isBusy bool) {
	var updates []*update
	now := time.Now()
	// Starting afresh forgets the deleted objects.
	if w.progress == nil || len(w.progress) > 2*len(loaded.Items) {
		w.progress = map[types.UID]*progress{}
	}
	for _, item := range loaded.Items {
		if !item.IsOwn() {
			continue
		}
		at, said := w.progress[item.UID], loaded.Said[item.UID]
		if at == nil || at.generation != item.Generation {
			at = &progress{generation: item.Generation}
			w.progress[item.UID] = at
		}
		found := outcome{item, said, w.stateOf(ctx, subject{item, said, loaded.Digest, loaded.Revision}, view, at)}
		if found.reason != reasonPending {
			at.pending = time.Time{}
		} else if at.pending.IsZero() {
			at.pending = now
		}
		isWaiting := func(atMost time.Duration) bool { return found.reason == reasonPending && now.Sub(at.pending) < atMost }
		if isBusy = isBusy || isWaiting(busyTime); found == at.settled || isWaiting(pendingGrace) || at.replaced == item.ResourceVersion || now.Before(at.retry) {
			continue
		}
		if status := found.status(item, said, view.now); equality.Semantic.DeepEqual(status, item.Status) {
			at.settled = found
		} else {
			updates = append(updates, &update{item: item, status: status})
		}
	}
	slices.SortFunc(updates, func(a, b *update) int { return b.item.Seen.Compare(a.item.Seen) })
	w.write(ctx, updates[:min(len(updates), maxWrites)])
	return isBusy || len(updates) > maxWrites
}

func (w *Writer) write(ctx context.Context, updates []*update) {
	var writing errgroup.Group
	writing.SetLimit(parallelWrites)
	for _, each := range updates {
		writing.Go(func() error {
			each.err = w.patch(ctx, each)
			return nil
		})
	}
	_ = writing.Wait() // Each update has its own error.
	for _, each := range updates {
		at := w.progress[each.item.UID]
		switch err := each.err; {
		case err == nil:
			w.writes.Inc()
			w.Failures.Note(each.item.Kind, nil)
			fallthrough
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
			at.replaced = each.item.ResourceVersion
		case ctx.Err() == nil:
			at.retry = time.Now().Add(idleInterval)
			w.Failures.Note(each.item.Kind, err)
		}
	}
}

// patch fails if the object has changed since it was judged.
func (w *Writer) patch(ctx context.Context, change *update) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status policyapi.Status `json:"status"`
	}
	item := change.item
	patch.Metadata.ResourceVersion, patch.Status = item.ResourceVersion, change.status
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	resource, _ := policyapi.ResourceOf(item.APIVersion, item.Kind)
	_, err = kubeclient.Do(ctx, w.options.Client.Request(http.MethodPatch, resource, item.Namespace).Name(item.Name).SubResource("status").
		Param("fieldManager", "gavel").SetHeader("Content-Type", string(types.MergePatchType)).Body(body))
	return err
}
