package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// errAsked is what a rule gets for a fact that the caller is about to be asked for.
var errAsked = errors.New("the fact has been asked for")

// factError is a fact that a rule needed and could not have.
type factError struct {
	subject string
	reason  gavelv1.Unavailable_Reason
	detail  string
}

var unavailableTexts = map[gavelv1.Unavailable_Reason]string{
	gavelv1.Unavailable_REASON_FORBIDDEN:    "forbidden",
	gavelv1.Unavailable_REASON_NOT_SYNCED:   "caches not synchronized",
	gavelv1.Unavailable_REASON_TOO_LARGE:    "too large",
	gavelv1.Unavailable_REASON_NOT_SUPPLIED: "cluster state was not supplied",
}

func (e *factError) Error() string {
	cause := cmp.Or(unavailableTexts[e.reason], "unavailable")
	switch {
	case strings.Contains(e.detail, cause):
		cause = e.detail
	case e.detail != "":
		cause += ": " + e.detail
	}
	return fmt.Sprintf("could not read %s: %s", e.subject, cause)
}

// mayPass reports whether another try, later or with more state, could have the fact.
func (e *factError) mayPass() bool {
	return e.reason == gavelv1.Unavailable_REASON_NOT_SUPPLIED || e.reason == gavelv1.Unavailable_REASON_NOT_SYNCED
}

// factBook serves one call's facts to its rules. It remembers what went wrong for the running rule,
// because a rule may swallow an error, as CEL's authorizer does, and that must not become a verdict.
type factBook struct {
	facts     map[wire.QueryKey]*fact
	lastRound bool
	explain   bool
	needs     []*gavelv1.Query

	declared []rules.Read
	// trouble is the first reason for which the running rule's result must be discarded.
	trouble error
	read    []*gavelv1.Query
}

type fact struct {
	// source is nil for a fact that has only been asked for.
	source *gavelv1.Fact
	parsed bool
	answer rules.Answer
	err    error
}

func (b *factBook) open(call *gavelv1.DecideRequest) error {
	b.lastRound, b.explain = call.GetLastRound(), call.GetExplain()
	for i, source := range call.GetFacts() {
		query, err := wire.QueryFrom(source.GetQuery())
		if err == nil && source.GetAnswer() == nil {
			err = errors.New("it has no answer")
		}
		if err != nil {
			return fmt.Errorf("fact %d: %w", i, err)
		}
		// The first counts, so that what a client attaches cannot override its caller's facts.
		if key := wire.KeyOf(&query); b.facts[key] == nil {
			b.put(key, &fact{source: source})
		}
	}
	return nil
}

func (b *factBook) put(key wire.QueryKey, known *fact) {
	if b.facts == nil {
		b.facts = map[wire.QueryKey]*fact{}
	}
	b.facts[key] = known
}

// begin starts on a rule.
func (b *factBook) begin(declared []rules.Read) {
	b.declared, b.trouble, b.read = declared, nil, nil
}

// takeTrouble returns and clears what has gone wrong since it was last called.
func (b *factBook) takeTrouble() error {
	trouble := b.trouble
	b.trouble = nil
	return trouble
}

// Lookup implements rules.Facts.
func (b *factBook) Lookup(query rules.Query) (rules.Answer, error) {
	answer, err := b.lookup(&query)
	if err != nil && b.trouble == nil && !errors.Is(err, rules.ErrKindNotServed) {
		b.trouble = err
	}
	return answer, err
}

func (b *factBook) lookup(query *rules.Query) (rules.Answer, error) {
	if !slices.ContainsFunc(b.declared, func(read rules.Read) bool { return declares(&read, query) }) {
		return rules.Answer{}, fmt.Errorf("the rule reads %s without declaring it", subjectOf(query))
	}
	if b.explain {
		b.noteRead(query)
	}
	key := wire.KeyOf(query)
	known := b.facts[key]
	switch {
	case known == nil && b.lastRound:
		return rules.Answer{}, &factError{subject: subjectOf(query), reason: gavelv1.Unavailable_REASON_NOT_SUPPLIED}
	case known == nil:
		b.put(key, &fact{parsed: true, err: errAsked})
		b.needs = append(b.needs, wire.QueryTo(query))
		return rules.Answer{}, errAsked
	case !known.parsed:
		known.answer, known.err = parseFact(known.source, query)
		known.parsed = true
	}
	return known.answer, known.err
}

func (b *factBook) noteRead(query *rules.Query) {
	written := wire.QueryTo(query)
	if !slices.ContainsFunc(b.read, func(earlier *gavelv1.Query) bool { return proto.Equal(earlier, written) }) {
		b.read = append(b.read, written)
	}
}

func parseFact(source *gavelv1.Fact, query *rules.Query) (rules.Answer, error) {
	if unavailable := source.GetUnavailable(); unavailable != nil {
		if unavailable.GetReason() == gavelv1.Unavailable_REASON_KIND_NOT_SERVED {
			return rules.Answer{}, fmt.Errorf("%s: %w", subjectOf(query), rules.ErrKindNotServed)
		}
		return rules.Answer{}, &factError{subjectOf(query), unavailable.GetReason(), unavailable.GetDetail()}
	}
	answer := rules.Answer{ClusterScoped: source.GetFound().GetClusterScoped()}
	for _, item := range source.GetFound().GetItems() {
		object, err := wire.Object(item)
		if err == nil && object == nil {
			err = errors.New("an item is empty")
		}
		if err != nil {
			return rules.Answer{}, &factError{subject: subjectOf(query), detail: err.Error()}
		}
		answer.Objects = append(answer.Objects, object)
	}
	return answer, nil
}

func declares(read *rules.Read, query *rules.Query) bool {
	switch {
	case query.Access != nil:
		return read.Access
	case query.Schema:
		return read.Schema
	}
	return read.Kind == query.Kind && read.Fresh == query.Fresh &&
		(read.Namespace == "" || read.Namespace == query.Namespace) &&
		(read.Name == "" || read.Name == query.Name) &&
		(read.LabelSelector == "" || read.LabelSelector == query.LabelSelector) &&
		(query.Having.Path == "" || slices.Contains(read.Indexes, query.Having.Path))
}

func subjectOf(query *rules.Query) string {
	kind := query.Kind.GroupVersion().String() + " " + query.Kind.Kind
	switch {
	case query.Access != nil:
		return "an access review"
	case query.Schema:
		return "the schema of " + kind
	case query.Name != "":
		return fmt.Sprintf("%s %q", kind, strings.TrimPrefix(query.Namespace+"/"+query.Name, "/"))
	default:
		return kind + " objects"
	}
}
