package server_test

import (
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestExceptions(t *testing.T) {
	for name, c := range map[string]struct {
		exceptions string
		want       []string
	}{
		"all codes":    {exception("e", "rules: [r]"), []string{"allow", "r a exception", "r b exception"}},
		"one code":     {exception("e", "rules: [r], codes: [b]"), []string{"deny", "r a deny", "r b exception"}},
		"another rule": {exception("e", "rules: [other]"), []string{"deny", "r a deny", "r b deny"}},
		"another object": {
			exception("e", "rules: [r], match: {objectSelector: {matchLabels: {a: b}}}"), []string{"deny", "r a deny", "r b deny"},
		},
		"a condition that fails": {
			exception("e", "rules: [r], matchConditions: [{name: c, expression: object.absent == 1}]"), []string{"deny", "r a deny", "r b deny"},
		},
		"a condition that holds": {
			exception("e", `rules: [r], matchConditions: [{name: c, expression: "request.name == 'settings'"}]`),
			[]string{"allow", "r a exception", "r b exception"},
		},
		"expired this instant": {exception("e", `rules: [r], expires: "2027-01-01T00:00:00Z"`), []string{"deny", "r a deny", "r b deny"}},
		"14 days left": {
			exception("e", `rules: [r], expires: "2027-01-15T00:00:00Z"`),
			[]string{"allow", "r a exception", "r b exception", "r ExceptionExpiring warn"},
		},
		"over 14 days left": {exception("e", `rules: [r], expires: "2027-01-15T00:00:01Z"`), []string{"allow", "r a exception", "r b exception"}},
		"already renewed": {
			exception("e", `rules: [r], expires: "2027-01-02T00:00:00Z"`) + exception("f", `rules: [r], expires: "2028-01-01T00:00:00Z"`),
			[]string{"allow", "r a exception", "r b exception"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			decider := load(t, rule("r", "settings: {forbid: [a, b]}"), c.exceptions)
			expect(t, call(t, decider, create(configMap("data: {a: x, b: x}"))), c.want[0], c.want[1:]...)
		})
	}
}

func TestExistingViolations(t *testing.T) {
	withMetadata := func(metadata, data string) *gavelv1.Object {
		return object("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, " + metadata + "}, data: {" + data + "}}")
	}
	old := withMetadata("finalizers: [example.com/hold]", "a: x")
	byField := rule("r", "existingViolations: allow, settings: {forbid: [a, b]}")
	noField := rule("r", "settings: {refuse: always, allowExisting: true}")
	for name, c := range map[string]struct {
		policy string
		object *gavelv1.Object
		want   []string
	}{
		"relabelled":               {byField, withMetadata("labels: {a: b}", "a: x"), []string{"allow", "r a existing_violation"}},
		"the value changed":        {byField, withMetadata("", "a: other"), []string{"deny", "r a deny"}},
		"a new one behind the old": {byField, withMetadata("", "a: x, b: x"), []string{"deny", "r a existing_violation", "r b deny"}},
		"no field, finalizer gone": {noField, withMetadata("", "a: x"), []string{"allow", "r Refused existing_violation"}},
		"no field, relabelled":     {noField, withMetadata("labels: {a: b}", "a: x"), []string{"deny", "r Refused deny"}},
		"the module's default is overridden": {
			rule("r", "existingViolations: deny, settings: {forbid: [a], allowExisting: true}"), old, []string{"deny", "r a deny"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, call(t, load(t, c.policy), update(old, c.object)), c.want[0], c.want[1:]...)
		})
	}
	t.Run("removing a finalizer draws no patch", func(t *testing.T) {
		decider := load(t, rule("r", "settings: {annotate: {a: b}, allowExisting: true}"))
		if patch := call(t, decider, update(old, withMetadata("", "a: x"))).GetDecision().GetJsonPatch(); patch != "" {
			t.Errorf("patch %s", patch)
		}
	})
}

func TestExceptionForANamespaceLeavesOutClusterScopedObjects(t *testing.T) {
	decider := load(t, rule("r", "settings: {refuse: x}"), exception("e", "rules: [r], match: {namespaceSelector: {matchLabels: {tier: system}}}"))
	const labelled = "metadata: {name: x, labels: {tier: system}}}"
	expect(t, call(t, decider, create(object("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, "+labelled))), "deny", "r Refused deny")
	expect(t, call(t, decider, create(object("{apiVersion: v1, kind: Namespace, "+labelled))), "allow", "r Refused exception")
}

func TestExceptionThatLacksAFactIsNoFinalAnswer(t *testing.T) {
	const inSystem = "rules: [r], match: {namespaceSelector: {matchLabels: {tier: system}}}"
	const notSupplied, notSynced = gavelv1.Unavailable_REASON_NOT_SUPPLIED, gavelv1.Unavailable_REASON_NOT_SYNCED
	forbidding := rule("r", "settings: {forbid: [a, b]}")
	for name, c := range map[string]struct {
		policies string
		cause    gavelv1.Unavailable_Reason
		reason   string
		want     []string
	}{
		"not supplied": {forbidding + exception("e", inSystem), notSupplied, "Forbidden", []string{"unknown", "r a deny", "r b deny", "r MissingFact deny"}},
		"it could excuse only one": {
			forbidding + exception("e", inSystem+", codes: [a]"), notSupplied, "Forbidden", []string{"deny", "r a deny", "r b deny", "r MissingFact deny"},
		},
		"not synchronized": {forbidding + exception("e", inSystem), notSynced, "TooManyRequests", []string{"deny", "r a deny", "r b deny", "r Error deny"}},
		"forbidden":        {forbidding + exception("e", inSystem), gavelv1.Unavailable_REASON_FORBIDDEN, "Forbidden", []string{"deny", "r a deny", "r b deny"}},
		"it might spare a mutation": {
			rule("r", "settings: {copy: {a: c}}") + exception("e", inSystem), notSupplied, "Forbidden", []string{"unknown", "r MissingFact deny"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			decider, violating := load(t, c.policies), configMap("data: {a: x, b: x}")
			query := call(t, decider, create(violating)).GetNeeds().GetQueries()[0]
			fact := &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Unavailable{Unavailable: &gavelv1.Unavailable{Reason: c.cause}}}
			for _, finding := range expect(t, call(t, decider, create(violating, fact)), c.want[0], c.want[1:]...).GetFindings() {
				if finding.GetReason() != c.reason {
					t.Errorf("%v, want the reason %s", finding, c.reason)
				}
			}
		})
	}
}

func TestObjectThatMakesARuleFailCanStillBeDeleted(t *testing.T) {
	const failingCondition = "matchConditions: [{name: c, expression: object.absent == 1}], "
	withMetadata := func(metadata string) *gavelv1.Object {
		return object("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, " + metadata + "}}")
	}
	old := withMetadata("finalizers: [example.com/hold]")
	for spec, want := range map[string][]string{
		"settings: {error: always}":                       {"r Error existing_violation"},
		failingCondition + "settings: {}":                 {"r Error existing_violation"},
		failingCondition + "settings: {annotate: {a: b}}": nil,
	} {
		decider := load(t, rule("r", "existingViolations: allow, "+spec))
		expect(t, call(t, decider, update(old, withMetadata(""))), "allow", want...)
		expect(t, call(t, decider, update(old, withMetadata("labels: {a: b}"))), "deny", "r Error deny")
	}
}

func TestObjectThatIsBeingDeletedCanGo(t *testing.T) {
	const deleted, held = "deletionTimestamp: '2027-01-01T00:00:00Z'", "spec: {finalizers: [kubernetes]}"
	namespace := func(metadata, rest string) *gavelv1.Object {
		return object("{apiVersion: v1, kind: Namespace, metadata: {name: shop, " + metadata + "}, " + rest + "}")
	}
	decider := load(t, rule("r", "settings: {refuse: always, allowExisting: true}"))
	for name, c := range map[string]struct {
		old, object *gavelv1.Object
		want        []string
	}{
		"its status":          {namespace(deleted, held), namespace(deleted, held+", status: {conditions: [{type: A}]}"), []string{"allow", "r Refused existing_violation"}},
		"its finalizers":      {namespace(deleted, held), namespace(deleted, "spec: {}"), []string{"allow", "r Refused existing_violation"}},
		"its labels":          {namespace(deleted, held), namespace(deleted+", labels: {a: b}", held), []string{"deny", "r Refused deny"}},
		"before its deletion": {namespace("", held), namespace("", held+", status: {conditions: [{type: A}]}"), []string{"deny", "r Refused deny"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, call(t, decider, update(c.old, c.object)), c.want[0], c.want[1:]...) })
	}
}
