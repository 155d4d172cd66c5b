package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/utils/lru"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// Namespace is one namespace's own rules and exceptions. It is immutable, and no other namespace's request meets it.
type Namespace struct {
	entries []*Entry
	// excusing are copies of the cluster's entries, with the namespace's exceptions added.
	excusing  []*Entry
	interests []*gavelv1.Interest
	digest    string
}

// NewNamespace takes ownership of the entries. The exceptions name them by their Name, and may name those of
// the cluster that allow it. The result fits any engine if there are no exceptions, and otherwise only this one.
func (e *Engine) NewNamespace(entries []*Entry, exceptions []*Exception, digest string) *Namespace {
	slices.SortStableFunc(entries, byOrder)
	own, exceptionsOf := &Namespace{entries: entries, digest: digest}, byRule(exceptions)
	for _, exception := range exceptions {
		exception.Filter.Conditions, exception.AnyUser = sharing(exception.Filter.Conditions), sharing(exception.AnyUser)
	}
	for _, entry := range entries {
		entry.Filter.Conditions = sharing(entry.Filter.Conditions)
		entry.prepare(exceptionsOf[entry.Name])
		entry.shareResources()
		entry.reads = uncached(entry.reads)
		entry.ownerReads, entry.ownersUncached = uncached(entry.ownerReads), true
		own.interests = append(own.interests, entry.Interests()...)
	}
	for _, entry := range e.entries {
		if added := exceptionsOf[entry.Name]; entry.AllowNamespacedExceptions && len(added) > 0 {
			excusing := *entry
			if excusing.prepare(slices.Concat(entry.exceptions, added)); len(excusing.ownerReads) > len(entry.ownerReads) {
				excusing.ownerReads, excusing.ownersUncached = uncached(excusing.ownerReads), true
			}
			own.excusing = append(own.excusing, &excusing)
		}
	}
	return own
}

// sharedResources remembers the resources of entries, of which thousands of namespaces have a few lists between them.
var sharedResources = lru.New(256)

func (e *Entry) shareResources() {
	key, _ := json.Marshal(e.resources) // Strings always encode.
	if known, found := sharedResources.Get(string(key)); found {
		e.matchedResources = known.(matchedResources)
	} else {
		sharedResources.Add(string(key), e.matchedResources)
	}
}

// Entries are the namespace's own, and those of the cluster that it has exceptions from.
func (n *Namespace) Entries() []*Entry { return slices.Concat(n.entries, n.excusing) }

// WithNamespaces returns an engine that also has these.
func (e *Engine) WithNamespaces(namespaces map[string]*Namespace) *Engine {
	with := *e
	with.namespaces, with.groups, with.resources = namespaces, e.groups.Clone(), maps.Clone(e.resources)
	for _, own := range namespaces {
		for _, entry := range own.entries {
			for _, rule := range entry.resources {
				with.groups.Insert(rule.APIGroups...)
			}
		}
	}
	return &with
}

// namespaceOf is nil for a Namespace object too, which its own policies never see.
func (e *Engine) namespaceOf(request *rules.Request) *Namespace {
	if len(e.namespaces) == 0 || request.ClusterScoped() {
		return nil
	}
	return e.namespaces[request.Namespace]
}

// among puts the namespace's entries first, so that the cluster's mutations have the last word.
func (n *Namespace) among(cluster []*Entry) []*Entry {
	all := slices.Concat(n.entries, cluster)
	for _, excusing := range n.excusing {
		if at := slices.IndexFunc(cluster, func(entry *Entry) bool { return entry.position == excusing.position }); at >= 0 {
			all[len(n.entries)+at] = excusing
		}
	}
	return all
}

// digestWithExceptions is the entry's Digest, with the namespaces that have exceptions from it.
func (e *Engine) digestWithExceptions(entry *Entry, namespaces []string) string {
	if !entry.AllowNamespacedExceptions {
		return entry.Digest
	}
	digests := []string{entry.Digest}
	for _, name := range namespaces {
		if own := e.namespaces[name]; slices.ContainsFunc(own.excusing, func(excusing *Entry) bool { return excusing.position == entry.position }) {
			digests = append(digests, own.digest)
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", digests)))
}

// uncached turns reads into live ones. A cache would hold what a team chose, in memory that all teams share.
func uncached(reads []*gavelv1.Read) (live []*gavelv1.Read) {
	for _, read := range reads {
		if read.GetSubject() == gavelv1.Read_SUBJECT_UNSPECIFIED && factquery.KindOf(read.GetKind()) != factquery.NamespaceKind {
			read = proto.CloneOf(read)
			read.Fresh, read.Namespaced = true, true
		}
		live = append(live, read)
	}
	return live
}

// lookupWithin keeps a NamespacedRule's query inside its namespace, whatever its module asks.
func (s *factStore) lookupWithin(query *rules.Query) (rules.Answer, error) {
	outside := func() (rules.Answer, error) {
		return rules.Answer{}, fmt.Errorf("a NamespacedRule reads only in its namespace, and so not %s", subjectOf(query))
	}
	switch {
	case query.Schema, query.Kind == factquery.NamespaceKind && query.Name == s.within:
		return s.lookup(query)
	case query.Access != nil, query.Kind == factquery.NamespaceKind, query.Namespace != "" && query.Namespace != s.within:
		return outside()
	}
	query.Namespace, query.Fresh = s.within, true
	answer, err := s.lookup(query)
	if answer.ClusterScoped {
		return outside()
	}
	return answer, err
}

// sharing has conditions run within their namespace's share.
func sharing(conditions rules.Conditions) rules.Conditions {
	if match := conditions.Match; match != nil {
		conditions.Match = func(ctx context.Context, request *rules.Request) (string, error) {
			return withinShare(ctx, request, match)
		}
	}
	return conditions
}
