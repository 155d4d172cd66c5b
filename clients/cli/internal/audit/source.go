package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"k8s.io/utils/lru"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// source is the cluster as rules see it when they judge objects that are already stored.
type source struct {
	cluster facts.Source
	// ledgers are the kinds that hold quota usage.
	ledgers []*gavelv1.Kind
	// recent has the last live reads. Objects are listed by namespace, so their neighbours ask the same.
	recent *lru.Cache

	mutex sync.Mutex
	// unread has, by kind, a reason why it could not be read.
	unread map[string]string
}

const maxRecent = 64

func newSource(reads []*gavelv1.Read, open func([]*gavelv1.Read) (facts.Source, error)) (*source, error) {
	s := &source{recent: lru.New(maxRecent), unread: map[string]string{}}
	var wanted []*gavelv1.Read
	for _, read := range reads {
		if read.GetLedger() {
			s.ledgers = append(s.ledgers, read.GetKind())
		} else if read.GetSubject() != gavelv1.Read_SUBJECT_ACCESS {
			wanted = append(wanted, read)
		}
	}
	var err error
	s.cluster, err = open(wanted)
	return s, err
}

func (s *source) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if fact := s.answerItself(query); fact != nil {
		return fact
	}
	var fact *gavelv1.Fact
	if query.GetObjects().GetFresh() {
		fact = s.readLive(ctx, query)
	} else if fact = s.cluster.Lookup(ctx, query); isForbidden(fact) && query.GetObjects() != nil {
		// A cache lists every namespace, and the user may be allowed only the one that is asked about.
		fact = s.readLive(ctx, query)
	}
	answer := factquery.UnreadAsNotSupplied(fact)
	if answer != fact && fact.GetUnavailable().GetReason() != gavelv1.Unavailable_REASON_NOT_SUPPLIED {
		s.noteFailure(fact)
	}
	return answer
}

func isForbidden(fact *gavelv1.Fact) bool {
	return fact.GetUnavailable().GetReason() == gavelv1.Unavailable_REASON_FORBIDDEN
}

func (s *source) readLive(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	fresh := proto.CloneOf(query)
	fresh.GetObjects().Fresh = true
	key := fresh.String()
	known, found := s.recent.Get(key)
	if !found {
		fact := s.cluster.Lookup(ctx, fresh)
		if known = fact; fact.GetFound() != nil || isForbidden(fact) {
			s.recent.Add(key, fact)
		}
	}
	return &gavelv1.Fact{Query: query, Answer: known.(*gavelv1.Fact).GetAnswer()}
}

func (s *source) noteFailure(fact *gavelv1.Fact) {
	kind := cmp.Or(fact.GetQuery().GetObjects().GetKind(), fact.GetQuery().GetSchema())
	name, detail := factquery.KindName(factquery.KindOf(kind)), fact.GetUnavailable().GetDetail()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// The same one in each run, whichever came first.
	s.unread[name] = min(cmp.Or(s.unread[name], detail), detail)
}

// failures word the lookups that the cluster did not answer, once all are done.
func (s *source) failures() (causes []string) {
	for _, kind := range slices.Sorted(maps.Keys(s.unread)) {
		causes = append(causes, "rules cannot read "+kind+": "+s.unread[kind])
	}
	return causes
}

func (s *source) Peek(query *gavelv1.Query) *gavelv1.Fact {
	fact := s.answerItself(query)
	if cache, isCache := s.cluster.(facts.Cache); isCache && fact == nil {
		// A failure is left to Lookup.
		if fact = cache.Peek(query); fact.GetFound() == nil {
			return nil
		}
	}
	return fact
}

func (s *source) answerItself(query *gavelv1.Query) *gavelv1.Fact {
	switch {
	case query.GetAccess() != nil:
		return facts.Unavailable(query, gavelv1.Unavailable_REASON_NOT_SUPPLIED, "an audit does not know who wrote an object")
	case slices.ContainsFunc(s.ledgers, func(kind *gavelv1.Kind) bool { return proto.Equal(kind, query.GetObjects().GetKind()) }):
		// A stored object is already counted, and would be charged a second time.
		return facts.Found(query, &gavelv1.Objects{ClusterScoped: true})
	default:
		return nil
	}
}
