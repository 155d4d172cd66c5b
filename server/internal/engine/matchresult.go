package engine

import (
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// matchResult is how far a match gets without facts: by the resource, and the object's labels.
type matchResult uint8

const (
	notTried matchResult = iota
	matched
	matchedInOtherVersion
	unmatched
	excluded
	objectNotSelected
)

var skipTexts = [...]string{unmatched: skipUnmatched, excluded: skipExcluded, objectNotSelected: skipObjectSelector}

func matchWithoutFacts(matcher *match.Matcher, request *rules.Request) matchResult {
	switch resource := matcher.Resource(request); {
	case resource == match.Unmatched:
		return unmatched
	case resource == match.Excluded:
		return excluded
	case !matcher.Object(request):
		return objectNotSelected
	case resource == match.OtherVersion:
		return matchedInOtherVersion
	default:
		return matched
	}
}

// classify numbers the entries' different matches, of which a policy library has few, and returns their count.
func classify(entries []*Entry) int {
	classes := map[[2]string]int{}
	for _, entry := range entries {
		key := [2]string{entry.Scope.Fingerprint(), entry.Filter.Matcher.Fingerprint()}
		if _, seen := classes[key]; !seen {
			classes[key] = len(classes)
		}
		entry.matchClass = classes[key]
	}
	return len(classes)
}

// matchCache has the matchResult of each class for one request. A mutation makes another request.
type matchCache struct {
	request *rules.Request
	byClass []matchResult
}

func (m *matchCache) of(entry *Entry, request *rules.Request) matchResult {
	if entry.Namespace != "" {
		return entry.matchWithoutFacts(request)
	}
	if m.request != request {
		m.request = request
		clear(m.byClass)
	}
	found := &m.byClass[entry.matchClass]
	if *found == notTried {
		*found = entry.matchWithoutFacts(request)
	}
	return *found
}

func (e *Entry) matchWithoutFacts(request *rules.Request) matchResult {
	// Only the rule's own match decides which version it reads.
	found := matchWithoutFacts(e.Scope, request)
	if skipTexts[found] == "" {
		if narrowed := matchWithoutFacts(e.Filter.Matcher, request); skipTexts[narrowed] != "" {
			return narrowed
		}
	}
	return found
}
