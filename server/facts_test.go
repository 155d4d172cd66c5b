package server_test

import (
	"strings"
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestMissesComeBackTogetherAndOnce(t *testing.T) {
	decider := load(t,
		rule("one", "failurePolicy: Ignore, settings: {read: [a, b]}"),
		rule("two", "settings: {read: [b]}"),
		rule("three", "settings: {refuse: x}, match: {namespaceSelector: {matchLabels: {tier: prod}}}"))
	queries := call(t, decider, create(configMap(""))).GetNeeds().GetQueries()
	var names []string
	for _, query := range queries {
		names = append(names, query.GetObjects().GetName())
	}
	if strings.Join(names, " ") != "a b shop" {
		t.Fatalf("needs %v, want a, b and the namespace", names)
	}
	namespace := object("{metadata: {name: shop, labels: {tier: prod}}}")
	request := create(configMap(""), found(queries[0]), found(queries[1], configMap("")), found(queries[2], namespace))
	expect(t, call(t, decider, request), "deny", "one Exists deny", "three Refused deny", "two Exists deny")
}

// The scripted rule ignores the error of a lookup, and so would allow.
func TestUnavailableFactFailsItsRuleAlone(t *testing.T) {
	for reason, want := range map[gavelv1.Unavailable_Reason][]string{
		gavelv1.Unavailable_REASON_KIND_NOT_SERVED: {"allow", "other Refused warn"},
		gavelv1.Unavailable_REASON_FORBIDDEN:       {"deny", "other Refused warn", "reader Error deny"},
		gavelv1.Unavailable_REASON_NOT_SYNCED:      {"deny", "other Refused warn", "reader Error deny"},
		gavelv1.Unavailable_REASON_NOT_SUPPLIED:    {"unknown", "other Refused warn", "reader MissingFact deny"},
	} {
		decider := load(t, rule("reader", "settings: {read: [a]}"), rule("other", "mode: warn, settings: {refuse: x}"))
		query := call(t, decider, create(configMap(""))).GetNeeds().GetQueries()[0]
		fact := &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Unavailable{Unavailable: &gavelv1.Unavailable{Reason: reason}}}
		for _, failure := range expect(t, call(t, decider, create(configMap(""), fact)), want[0], want[1:]...).GetFindings()[1:] {
			retryable := failure.GetReason() == "TooManyRequests"
			if !strings.Contains(failure.GetMessage(), `ConfigMap "shop/a"`) || retryable != (reason == gavelv1.Unavailable_REASON_NOT_SYNCED) {
				t.Errorf("%v: %v", reason, failure)
			}
		}
	}
}

func TestLastRoundAlwaysDecides(t *testing.T) {
	request := create(configMap(""))
	request.LastRound = true
	reader := rule("reader", "failurePolicy: Ignore, settings: {read: [a]}")
	if !expect(t, call(t, load(t, reader), request), "unknown", "reader MissingFact failure_ignored").GetAllowed() {
		t.Error("an enforcer should follow failurePolicy Ignore")
	}
	expect(t, call(t, load(t, reader, rule("sure", "settings: {refuse: x}")), request), "deny", "reader MissingFact failure_ignored", "sure Refused deny")
}

func TestDescribeNarrowsInterestsAndListsReads(t *testing.T) {
	decider := load(t, rule("reader", "mode: warn, settings: {read: [a]}"), strings.Replace(rule("pods", `match: {
		namespaceSelector: {matchLabels: {tier: prod}},
		resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, DELETE]}]}`), "scripted", "pods-only", 1))
	description, err := decider.Describe(t.Context(), &gavelv1.DescribeRequest{})
	if err != nil {
		t.Fatal(err)
	}
	pods, reader := description.GetInterests()[0], description.GetInterests()[1]
	if rule := pods.GetResources()[0]; strings.Join(rule.GetResources(), ",") != "pods" || len(rule.GetOperations()) != 1 ||
		pods.GetNamespaceSelector() != "tier=prod" || !pods.GetFailClosed() || reader.GetFailClosed() {
		t.Errorf("interests: %v", description.GetInterests())
	}
	if prefetches := description.GetPrefetches(); len(description.GetReads()) != 2 || len(prefetches) != 1 || prefetches[0].GetResources()[0] != "pods" {
		t.Errorf("want reads of Namespaces and ConfigMaps, and the Namespace prefetched for pods: %v", description)
	}
	again, err := decider.Describe(t.Context(), &gavelv1.DescribeRequest{KnownRevision: description.GetRevision()})
	if err != nil || len(again.GetInterests()) > 0 || again.GetRevision() != description.GetRevision() {
		t.Errorf("with the revision known: %v, %v", again, err)
	}
}

func TestFirstFactForAQueryCounts(t *testing.T) {
	decider := load(t, rule("r", "settings: {read: [a]}"))
	query := call(t, decider, create(configMap(""))).GetNeeds().GetQueries()[0]
	expect(t, call(t, decider, create(configMap(""), found(query, configMap("")), found(query))), "deny", "r Exists deny")
}
