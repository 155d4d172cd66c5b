// Package policysync copies policies from the cluster, a ConfigMap's files and policy objects, into folders that the server
// reads, and saves in the cluster what the server last could load. So the server needs no credentials, and no set is lost with the pods.
package policysync

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// syncInterval is how soon a loaded set is saved, and a failure tried again.
	syncInterval = 500 * time.Millisecond
	// resaveInterval is how soon the last good set is back after an installer has replaced its ConfigMap.
	resaveInterval = time.Minute
	// changeTime is how long an installer may take between the policies and the role that goes with them.
	changeTime = 10 * time.Second
	apiTimeout = 5 * time.Second
)

// Options configure a Syncer.
type Options struct {
	// Client must have no timeout, which would end its watch.
	Client    kubernetes.Interface
	Namespace string
	// ConfigMap has the policy files. LastGood, if not empty, gets a copy of each version that the server loads.
	ConfigMap, LastGood string
	// Folder is replaced by a link to the files.
	Folder string
	// Describe gives the server's latest description, or nil.
	Describe func() *gavelv1.DescribeResponse
	Logger   *zap.Logger
}

// Syncer follows one ConfigMap. The kubelet would take over a minute to, and the role changes at once.
type Syncer struct {
	options       Options
	configMaps    coreclient.ConfigMapInterface
	written       atomic.Pointer[version]
	err, watchErr atomic.Pointer[error]
	reading       singleflight.Group
	// saved is the digest of the version that was in LastGood at savedAt.
	saved   string
	savedAt time.Time
}

// version is what the folder holds.
type version struct {
	configMap *corev1.ConfigMap
	digest    string
	// replaced is when it took the place of another. It is zero for the first.
	replaced time.Time
}

// New makes no call.
func New(options Options) *Syncer {
	s := &Syncer{options: options, configMaps: options.Client.CoreV1().ConfigMaps(options.Namespace)}
	s.err.Store(new(error))
	s.watchErr.Store(new(error))
	return s
}

// ConfigMap names the one whose files are serving.
func (s *Syncer) ConfigMap() string {
	if s.options.Describe().GetLoadError() != "" {
		return cmp.Or(s.options.LastGood, s.options.ConfigMap)
	}
	return s.options.ConfigMap
}

// Err says why the folder or the last good set is not up to date. It is nil if both are.
func (s *Syncer) Err() error { return *s.err.Load() }

// Run syncs until ctx ends.
func (s *Syncer) Run(ctx context.Context) {
	informer, changed := cache.NewSharedInformer(s.listWatch(), &corev1.ConfigMap{}, 0), trigger.New()
	// This fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed.Fire() }, UpdateFunc: func(_, _ any) { changed.Fire() },
	})
	go informer.RunWithContext(ctx)
	for changed.Wait(ctx, syncInterval) {
		var err error
		if objects := informer.GetStore().List(); len(objects) > 0 {
			err = s.sync(ctx, objects[0].(*corev1.ConfigMap))
		} else if informer.HasSynced() {
			err = s.missing()
		}
		s.setErr(cmp.Or(*s.watchErr.Load(), err))
	}
}

// listWatch notes how its last call ended, which an informer tells nobody.
func (s *Syncer) listWatch() cache.ListerWatcher {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, s.options.ConfigMap).String()
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// Not from a cache, which could give a replica that starts an older version.
			options.FieldSelector, options.ResourceVersion = byName, ""
			list, err := s.configMaps.List(ctx, options)
			s.watchErr.Store(&err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = byName
			events, err := s.configMaps.Watch(ctx, options)
			s.watchErr.Store(&err)
			return events, err
		},
	}
}

func (s *Syncer) setErr(err error) {
	if before := s.Err(); err != nil && (before == nil || before.Error() != err.Error()) {
		s.options.Logger.Error("could not sync the policies", zap.Error(err))
	}
	s.err.Store(&err)
}

func (s *Syncer) sync(ctx context.Context, configMap *corev1.ConfigMap) error {
	if err := s.write(configMap); err != nil {
		return err
	}
	return s.saveIfLoaded(ctx)
}

// missing keeps the files that there are. With none, an empty folder makes the server turn to the last good set.
func (s *Syncer) missing() error {
	if s.written.Load() == nil {
		if err := s.write(&corev1.ConfigMap{}); err != nil {
			return err
		}
	}
	return fmt.Errorf("there is no ConfigMap %s", s.options.ConfigMap)
}

func (s *Syncer) write(configMap *corev1.ConfigMap) error {
	before := s.written.Load()
	if before != nil && sameFiles(before.configMap, configMap) {
		return nil
	}
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for name, text := range configMap.Data {
		files[name] = []byte(text)
	}
	now, err := &version{configMap: configMap}, replaceFolder(s.options.Folder, files)
	if err == nil {
		now.digest, err = manifest.FolderDigest(s.options.Folder)
	}
	if err != nil {
		return fmt.Errorf("writing the policy files: %w", err)
	}
	if before != nil {
		now.replaced = time.Now()
	}
	s.written.Store(now)
	return nil
}

func sameFiles(a, b *corev1.ConfigMap) bool {
	return a == b || maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal)
}

func (s *Syncer) saveIfLoaded(ctx context.Context) error {
	written, description := s.written.Load(), s.options.Describe()
	isLoaded := description.GetLoadError() == "" && slices.Contains(description.GetFolderDigests(), written.digest)
	if s.options.LastGood == "" || s.saved == written.digest && time.Since(s.savedAt) < resaveInterval || !isLoaded {
		return nil
	}
	if err := s.save(ctx, written); err != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("saving the last good policies: %w", err)
	}
	return nil
}

func (s *Syncer) save(ctx context.Context, written *version) error {
	lastGood, err := s.get(ctx, s.options.LastGood)
	if err != nil {
		return err
	}
	if !sameFiles(lastGood, written.configMap) {
		// A replica whose watch lags must not put an older set back. The update fails if another saves meanwhile.
		if s.isOutdated(ctx, written) {
			return nil
		}
		lastGood.Data, lastGood.BinaryData = written.configMap.Data, written.configMap.BinaryData
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		if _, err := s.configMaps.Update(ctx, lastGood, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	s.saved, s.savedAt = written.digest, time.Now()
	return nil
}

func (s *Syncer) get(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return s.configMaps.Get(ctx, name, metav1.GetOptions{})
}

// isOutdated asks the API server, since the watch may be about to deliver a change.
func (s *Syncer) isOutdated(ctx context.Context, written *version) bool {
	live, err, _ := s.reading.Do("", func() (any, error) { return s.get(context.WithoutCancel(ctx), s.options.ConfigMap) })
	return err == nil && !sameFiles(live.(*corev1.ConfigMap), written.configMap)
}

// IsChanging tells whether the policies have only just changed, so that the role may not fit the rules that are serving.
func (s *Syncer) IsChanging(ctx context.Context) bool {
	written := s.written.Load()
	return written != nil && (time.Since(written.replaced) < changeTime || s.isOutdated(ctx, written))
}
