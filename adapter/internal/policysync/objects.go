package policysync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// askInterval is how soon it is noticed that the server makes something else of the same objects.
	askInterval = time.Second
	// retryInterval applies while the server does not answer.
	retryInterval = 200 * time.Millisecond
	// spacing lets a burst of changes gather.
	spacing = 20 * time.Millisecond
	// loadTimeout allows for compiling every object, as a new server must.
	loadTimeout = 5 * time.Minute
)

// Server is the part of gavelv1.SyncService that loads.
type Server interface {
	LoadSynced(context.Context, *gavelv1.LoadSyncedRequest) (*gavelv1.LoadSyncedResponse, error)
}

// ObjectOptions configure an ObjectSyncer.
type ObjectOptions struct {
	// Client must have no timeout, which would end its watches.
	Client    *kubeclient.Client
	Folder    string
	Languages []policyapi.Language
	// ConfigMaps holds one named LastGood, which keeps the last good versions of other languages' objects.
	ConfigMaps coreclient.ConfigMapInterface
	LastGood   string
	Server     Server
	// Follow returns once the adapter has described the server's newest revision.
	Follow func(context.Context) error
	// Changed is called when there is a new Loaded. It must not block.
	Changed func(objectsChanged bool)
	Logger  *zap.Logger
}

// ObjectSyncer hands a cluster's policy objects to the server. It writes a snapshot only when it knows what became of
// the last one, so it knows every version that was ever enforced, and none gives way to an older one.
type ObjectSyncer struct {
	options ObjectOptions
	watcher watcher
	changed trigger.Trigger
	saved   savedVersions
	loaded  atomic.Pointer[Loaded]
	err     atomic.Pointer[error]

	items map[types.UID]*Item
	// isStale says that the folder must be written, and digest names what it holds otherwise.
	isStale bool
	digest  string
	asked   time.Time
}

// Item is one object. It is immutable.
type Item struct {
	// Object is as it is stored.
	*policyapi.Object
	// Seen and SeenVersion are the time and the resourceVersion at which it was first seen to say what it does.
	Seen        time.Time
	SeenVersion string
	// Good is the newest version that a server is known to have loaded, or nil.
	Good *policyapi.Object

	source *informers.Object
	text   string
	sum    [sha256.Size]byte
	// goodText is that of Good.
	goodText string
}

// Loaded is a snapshot, and what the server made of it. It is immutable.
type Loaded struct {
	// Digest is the same on replicas that have the same objects.
	Digest, Revision string
	Items            []*Item
	// Said has the objects of which there is more to say than that they are enforced.
	Said   map[types.UID]*gavelv1.SyncedObject
	Limits *gavelv1.NamespaceLimits
	// ResourceVersions has the highest of each of Gavel's kinds, when the snapshot was written.
	ResourceVersions map[string]string
}

// NewObjectSyncer makes no call.
func NewObjectSyncer(options ObjectOptions) *ObjectSyncer {
	s := &ObjectSyncer{options: options, changed: trigger.New(), isStale: true}
	s.watcher = watcher{
		client: options.Client, factory: informers.NewFactory(options.Client, options.Logger), languages: options.Languages,
		served: map[schema.GroupResource]kinds.Resource{}, absent: map[schema.GroupResource]time.Time{},
	}
	s.watcher.factory.Changed = s.changed.Fire
	s.saved = savedVersions{configMaps: options.ConfigMaps, name: options.LastGood}
	s.err.Store(new(errors.New("the cluster's policies have not been synced yet")))
	return s
}

// Loaded is nil until the server has loaded a finished sync.
func (s *ObjectSyncer) Loaded() *Loaded { return s.loaded.Load() }

// Err says why the server may not have the cluster's newest objects. It is never nil while Loaded is.
func (s *ObjectSyncer) Err() error { return *s.err.Load() }

// Languages are those whose objects are synced besides Gavel's own.
func (s *ObjectSyncer) Languages() []policyapi.Language { return s.options.Languages }

// Run syncs until ctx ends.
func (s *ObjectSyncer) Run(ctx context.Context) {
	defer s.watcher.factory.Stop()
	for {
		err, pause := s.sync(ctx), askInterval
		if ctx.Err() != nil {
			return
		}
		if before := s.Err(); err != nil && (before == nil || before.Error() != err.Error()) {
			s.options.Logger.Warn("the cluster's policies are not synced", zap.Error(err))
		}
		if s.err.Store(&err); status.Code(err) == codes.Unavailable {
			pause = retryInterval
		}
		if !trigger.Sleep(ctx, spacing) || !s.changed.Wait(ctx, pause) {
			return
		}
	}
}

func (s *ObjectSyncer) sync(ctx context.Context) error {
	objects, listErr := s.watcher.list(ctx)
	if !s.watcher.isComplete {
		return listErr
	}
	if len(s.options.Languages) > 0 {
		if err := s.saved.read(ctx); err != nil {
			return err
		}
	}
	anyChanged, parseErr := s.track(objects)
	if s.isStale {
		if err := s.write(); err != nil {
			return fmt.Errorf("writing the policies: %w", err)
		}
	}
	if loaded := s.Loaded(); anyChanged || loaded == nil || loaded.Digest != s.digest || time.Since(s.asked) >= askInterval {
		if err := s.load(ctx, anyChanged); err != nil {
			return err
		}
	}
	return errors.Join(listErr, parseErr, s.saved.save(ctx, s.items))
}

// track takes the objects in, and reports whether any has changed, if only in its status.
func (s *ObjectSyncer) track(objects []*informers.Object) (anyChanged bool, err error) {
	items, kept := make(map[types.UID]*Item, len(objects)), 0
	for _, source := range objects {
		item := s.items[source.UID]
		if item != nil {
			kept++
		}
		if item == nil || item.source != source {
			next, parseErr := s.newItem(source, item)
			if err = cmp.Or(err, parseErr); next != nil {
				item, anyChanged = next, true
			}
		}
		if item != nil {
			items[source.UID] = item
		}
	}
	if kept < len(s.items) {
		s.isStale, anyChanged = true, true
	}
	s.items = items
	return anyChanged, err
}

func (s *ObjectSyncer) newItem(source *informers.Object, before *Item) (*Item, error) {
	object, err := policyapi.ParseObject(source.JSON)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", policyapi.QualifiedName(source.Namespace, source.Name), err)
	}
	item := &Item{}
	if before != nil {
		*item = *before
	}
	item.Object, item.source = object, source
	if text := object.Text(); text != item.text {
		item.text, item.sum, item.Seen, item.SeenVersion, s.isStale = text, sha256.Sum256([]byte(text)), time.Now(), object.ResourceVersion, true
	}
	switch stored := cmp.Or(object.LastGoodVersion(), s.saved.versions[object.UID]); {
	case item.goodText == item.text:
		item.Good = object
	case stored != nil && (item.Good == nil || stored.Generation > item.Good.Generation):
		if item.Good, item.goodText = stored, stored.Text(); item.goodText == item.text {
			item.Good, item.goodText = object, item.text
		} else {
			s.isStale = true
		}
	}
	return item, nil
}

func (s *ObjectSyncer) write() error {
	snapshot, digest := policyapi.Snapshot{Languages: policyapi.Modes(s.options.Languages)}, sha256.New()
	fmt.Fprint(digest, snapshot.Languages)
	for _, uid := range slices.Sorted(maps.Keys(s.items)) {
		item := s.items[uid]
		snapshot.Objects = append(snapshot.Objects, policyapi.Versions{Current: item.text, LastGood: item.goodText})
		digest.Write(item.sum[:])
	}
	snapshot.Digest = fmt.Sprintf("%.12x", digest.Sum(nil))
	if err := snapshot.Write(s.options.Folder); err != nil {
		return err
	}
	s.digest, s.isStale, s.asked = snapshot.Digest, false, time.Time{}
	return nil
}
