package policyset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

// Set is a loaded policy set. It is immutable.
type Set struct {
	Engine   *engine.Engine
	Revision string
	// ClusterRevision is as in DecideResponse.
	ClusterRevision string
	// Exceptions are sorted by name.
	Exceptions []*gavelv1.ExceptionOutline
	// Warnings are what in the files loaded, but can never work as it is written.
	Warnings []manifest.Problem
	// Definitions are its CustomResourceDefinitions.
	Definitions []*gavelv1.Object
	// Synced are the cluster's objects of which there is more to say than that they are enforced.
	Synced []*gavelv1.SyncedObject

	files      *files
	snapshot   *policyapi.Snapshot
	versions   versions
	cluster    *clusterSet
	namespaces map[string]*namespaceSet
}

// With returns the set's files together with a cluster's objects. No object can keep the files, or another object,
// from loading. What an earlier set, which may be nil, has compiled is not compiled again.
func (s *Set) With(snapshot *policyapi.Snapshot, earlier *Set) *Set {
	f := s.files
	if earlier == nil || earlier.files.environmentDigest != f.environmentDigest {
		earlier = s
	}
	set := &Set{files: f, snapshot: snapshot, namespaces: map[string]*namespaceSet{}}
	var objects, clusterWide []*object
	objects, set.versions = f.readSnapshot(snapshot, earlier.versions)
	byNamespace := map[string][]*object{}
	for namespace := range f.byNamespace {
		byNamespace[namespace] = nil
	}
	for _, each := range objects {
		if namespace := each.current.scope(); namespace != "" {
			byNamespace[namespace] = append(byNamespace[namespace], each)
		} else {
			clusterWide = append(clusterWide, each)
		}
	}
	set.cluster = f.newClusterSet(clusterWide, earlier.cluster)
	set.add(&set.cluster.linked, clusterWide)
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		own := f.newNamespaceSet(f.chooseInNamespace(namespace, byNamespace[namespace]), set.cluster, earlier.namespaces[namespace])
		if set.add(&own.linked, byNamespace[namespace]); len(own.versions) > 0 {
			set.namespaces[namespace] = own
		}
	}
	set.finish()
	return set
}

func (s *Set) add(part *linked, objects []*object) {
	s.Exceptions = append(s.Exceptions, part.exceptions...)
	s.Warnings = append(s.Warnings, part.fileWarnings...)
	for _, each := range objects {
		if status := part.statusOf(each); status != nil {
			s.Synced = append(s.Synced, status)
		}
	}
}

func (s *Set) finish() {
	s.Engine, s.Revision, s.Warnings = s.cluster.engine, s.cluster.revision, sortProblems(s.Warnings)
	slices.SortFunc(s.Exceptions, func(a, b *gavelv1.ExceptionOutline) int { return cmp.Compare(a.GetName(), b.GetName()) })
	for _, other := range s.files.others {
		if other.isDefinition() {
			s.Definitions = append(s.Definitions, gavelv1.JSONObject(string(other.JSON)))
		}
	}
	if len(s.namespaces) == 0 {
		return
	}
	namespaces, digests, cachesNamespaces := map[string]*engine.Namespace{}, []string{s.Revision}, false
	for name, own := range s.namespaces {
		namespaces[name], digests = own.engine, append(digests, own.digest)
		cachesNamespaces = cachesNamespaces || own.readsNamespaces
	}
	// Of all that a namespace's policies read, only their Namespace comes from a cache.
	if s.ClusterRevision = s.Revision; cachesNamespaces {
		s.ClusterRevision = s.files.sum([]string{s.Revision, factquery.NamespaceKind.Kind}, revisionBytes)
	}
	s.Engine, s.Revision = s.Engine.WithNamespaces(namespaces), s.files.sum(digests, revisionBytes)
}

// Limits are those of a namespace, with the defaults filled in.
func (s *Set) Limits() policyapi.Limits { return s.files.Limits }

// Try says what would become of an object that took its place in the cluster.
func (s *Set) Try(text string) (*gavelv1.SyncedObject, error) {
	tried, err := policyapi.ParseObject(text)
	if _, isOwn := policyapi.ResourceOf(tried.APIVersion, tried.Kind); err != nil || !isOwn {
		return nil, cmp.Or(err, fmt.Errorf("%s %s is not one of Gavel's kinds of policy", tried.APIVersion, tried.Kind))
	}
	// What the API server sets after admission must not make it look older than the others.
	tried.UID, tried.Generation = "tried", max(tried.Generation, 1)
	added := policyapi.Versions{}
	// No other namespace bears on it.
	snapshot := &policyapi.Snapshot{Languages: s.snapshot.Languages}
	refused := map[string]bool{}
	for _, status := range s.Synced {
		refused[status.GetUid()] = !policyapi.IsLoaded(status)
	}
	for _, texts := range s.snapshot.Objects {
		stored := s.versions[versionKey(s.snapshot, texts.Current)]
		// The snapshot was written before it was known what would load.
		if stored != nil && !refused[stored.uid] {
			texts.LastGood = texts.Current
		}
		switch {
		case stored == nil:
		case stored.Kind == tried.Kind && stored.Namespace == tried.Namespace && stored.Name == tried.Name:
			added.LastGood = cmp.Or(texts.LastGood, texts.Current)
		case stored.scope() == "" || stored.scope() == tried.Namespace:
			snapshot.Objects = append(snapshot.Objects, texts)
		}
	}
	if added.LastGood == "" {
		tried.CreationTimestamp.Time = time.Now().Add(time.Hour)
	}
	added.Current = tried.Text()
	snapshot.Objects = append(snapshot.Objects, added)
	for _, status := range s.With(snapshot, s).Synced {
		if status.GetUid() == string(tried.UID) {
			return status, nil
		}
	}
	return &gavelv1.SyncedObject{Kind: tried.Kind, Namespace: tried.Namespace, Name: tried.Name, EnforcedGeneration: tried.Generation}, nil
}
