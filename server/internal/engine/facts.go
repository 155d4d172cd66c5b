package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// factStore serves one call's facts to its rules. It remembers what went wrong for the running rule,
// because a rule may swallow an error, as CEL's authorizer does, and that must not become a verdict.
type factStore struct {
	facts     map[wire.QueryKey]*fact
	lastRound bool
	explain   bool
	needs     []*gavelv1.Query
	// browsing says that a rule which may read whole kinds has asked. Such a rule finds its queries one by one.
	browsing bool

	// namespaceTime is how long the namespace's own policies have run in this call.
	namespaceTime time.Duration

	declared []*gavelv1.Read
	// within is the namespace of the running rule, if it has one.
	within string
	// err is the first reason for which the running rule's result must be discarded.
	err  error
	read []*gavelv1.Query
}

type fact struct {
	query *gavelv1.Query
	// source is nil for a fact that has only been asked for.
	source *gavelv1.Fact
	// views holds the answer once for each set of fields that rules declare.
	views []factView
}

type factView struct {
	fields []string
	answer rules.Answer
	err    error
}

func (s *factStore) open(call *gavelv1.DecideRequest) error {
	s.lastRound, s.explain = call.GetLastRound(), call.GetExplain()
	for i, source := range call.GetFacts() {
		query, err := wire.QueryOf(source)
		if err != nil {
			return wire.InField(fmt.Sprintf("facts[%d]", i), fmt.Errorf("fact %d: %w", i, err))
		}
		// The first counts, so that what a client attaches cannot override its caller's facts.
		if key := wire.KeyOf(&query); s.facts[key] == nil {
			s.put(key, &fact{query: source.GetQuery(), source: source})
		}
	}
	return nil
}

func (s *factStore) put(key wire.QueryKey, known *fact) {
	if s.facts == nil {
		s.facts = map[wire.QueryKey]*fact{}
	}
	s.facts[key] = known
}

// begin starts on a rule.
func (s *factStore) begin(declared []*gavelv1.Read, within string) {
	s.declared, s.within, s.err, s.read = declared, within, nil, nil
}

// stopAsking treats the round as the last, until resume is called.
func (s *factStore) stopAsking() (resume func()) {
	lastRound := s.lastRound
	s.lastRound = true
	return func() { s.lastRound = lastRound }
}

// takeErr returns and clears what has gone wrong since it was last called.
func (s *factStore) takeErr() error {
	err := s.err
	s.err = nil
	return err
}

// Lookup implements rules.Facts.
func (s *factStore) Lookup(query rules.Query) (rules.Answer, error) {
	var answer rules.Answer
	var err error
	if s.within == "" {
		answer, err = s.lookup(&query)
	} else {
		answer, err = s.lookupWithin(&query)
	}
	if err != nil && s.err == nil && !errors.Is(err, rules.ErrKindNotServed) {
		s.err = err
	}
	return answer, err
}

func (s *factStore) lookup(query *rules.Query) (rules.Answer, error) {
	if err := checkQuery(query); err != nil {
		return rules.Answer{}, fmt.Errorf("the rule's query for %s is invalid: %w", subjectOf(query), err)
	}
	key := wire.KeyOf(query)
	known, seen := s.facts[key]
	if !seen {
		known = &fact{query: wire.QueryTo(query)}
	}
	fields, declared := factquery.FieldsRead(s.declared, known.query)
	if !declared {
		return rules.Answer{}, fmt.Errorf("the rule reads %s without declaring it", subjectOf(query))
	}
	if s.explain && !slices.ContainsFunc(s.read, func(earlier *gavelv1.Query) bool { return proto.Equal(earlier, known.query) }) {
		s.read = append(s.read, known.query)
	}
	switch {
	case known.source != nil:
		return known.view(query, fields)
	case s.lastRound:
		return rules.Answer{}, &factError{subject: subjectOf(query), reason: gavelv1.Unavailable_REASON_NOT_SUPPLIED}
	case !seen:
		s.put(key, known)
		s.needs = append(s.needs, known.query)
		s.browsing = s.browsing || slices.ContainsFunc(s.declared, (*gavelv1.Read).GetLarge)
	}
	return rules.Answer{}, errAsked
}

// view shows only the fields that the rule declares. Files have all, and a cache those that any rule
// declares, so a rule that read another could pass its tests and then find it absent.
func (f *fact) view(query *rules.Query, fields []string) (rules.Answer, error) {
	i := slices.IndexFunc(f.views, func(view factView) bool { return slices.Equal(view.fields, fields) })
	if i < 0 {
		answer, err := parseFact(f.source, query, factquery.ProjectionOf(fields))
		i, f.views = len(f.views), append(f.views, factView{fields, answer, err})
	}
	return f.views[i].answer, f.views[i].err
}

func parseFact(source *gavelv1.Fact, query *rules.Query, keep factquery.Projection) (rules.Answer, error) {
	if unavailable := source.GetUnavailable(); unavailable != nil {
		if unavailable.GetReason() == gavelv1.Unavailable_REASON_KIND_NOT_SERVED {
			return rules.Answer{}, fmt.Errorf("%s: %w", subjectOf(query), rules.ErrKindNotServed)
		}
		return rules.Answer{}, &factError{subjectOf(query), unavailable.GetReason(), unavailable.GetDetail()}
	}
	answer := rules.Answer{ClusterScoped: source.GetFound().GetClusterScoped()}
	for _, item := range source.GetFound().GetItems() {
		object, err := parseItem(item, query, keep)
		if err != nil {
			return rules.Answer{}, &factError{subject: subjectOf(query), detail: err.Error()}
		}
		answer.Objects = append(answer.Objects, object)
	}
	return answer, nil
}

func parseItem(item *gavelv1.Object, query *rules.Query, keep factquery.Projection) (*rules.Object, error) {
	text, err := admissions.ExactText(item)
	switch {
	case err != nil:
		return nil, err
	case text == "":
		return nil, errors.New("an item is empty")
	case keep != nil:
		if text, err = keep.Apply(query.Kind.GroupVersion().String(), query.Kind.Kind, []byte(text)); err != nil {
			return nil, err
		}
	}
	return rules.ParseObject(text)
}
