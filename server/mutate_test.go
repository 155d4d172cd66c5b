package server_test

import (
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestMutation(t *testing.T) {
	const owner = "settings: {annotate: {example.com/owner: shop}}"
	for name, c := range map[string]struct {
		policies, patch string
		want            []string
	}{
		"an absent parent is added whole": {
			rule("r", owner), `[{"op":"add","path":"/metadata/annotations","value":{"example.com/owner":"shop"}}]`, []string{"allow"},
		},
		"validation sees the result": {
			rule("m", "settings: {copy: {a: b}}") + rule("v", "settings: {forbid: [b]}"),
			`[{"op":"add","path":"/data/b","value":"x"}]`, []string{"deny", "v b deny"},
		},
		"an earlier rule runs again only if it asks to": {
			rule("first", "settings: {copy: {b: c}, reinvoke: true}") + rule("once", "settings: {copy: {b: d}}") + rule("second", "settings: {copy: {a: b}}"),
			`[{"op":"add","path":"/data/b","value":"x"},{"op":"add","path":"/data/c","value":"x"}]`, []string{"allow"},
		},
		"a failed rule's edits are dropped": {
			rule("r", "failurePolicy: Ignore, settings: {annotate: {a: b}, error: late}"), "", []string{"allow", "r Error failure_ignored"},
		},
		"a refusal ends the request": {
			rule("m", "settings: {annotate: {a: b}, error: late}") + rule("v", "settings: {refuse: x}"), "", []string{"deny", "m Error deny"},
		},
		"warn mode only tells":      {rule("r", "mode: warn, "+owner), "", []string{"allow", "r WouldMutate warn"}},
		"an exception leaves it be": {rule("r", owner) + exception("e", "rules: [r]"), "", []string{"allow", "r WouldMutate exception"}},
	} {
		t.Run(name, func(t *testing.T) {
			// The large number and the fraction must come through untouched.
			received := gavelv1.JSONObject(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"x"},"data":{"a":"x"},"n":[9007199254740993,2.0]}`)
			if patch := expect(t, call(t, load(t, c.policies), create(received)), c.want[0], c.want[1:]...).GetJsonPatch(); patch != c.patch {
				t.Errorf("patch %s, want %s", patch, c.patch)
			}
		})
	}
}

func TestDeleteIsNeverPatched(t *testing.T) {
	decider := load(t, rule("r", "failurePolicy: Ignore, settings: {copy: {a: b}}"))
	if patch := expect(t, call(t, decider, update(configMap("data: {a: x}"), nil)), "allow").GetJsonPatch(); patch != "" {
		t.Errorf("patch %s", patch)
	}
}

func TestWarningMutationThatLacksAFactLeavesADenialCertain(t *testing.T) {
	decider := load(t, rule("m", "mode: warn, settings: {annotate: {a: b}}, match: {namespaceSelector: {matchLabels: {a: b}}}"), rule("v", "settings: {refuse: x}"))
	request := create(configMap(""))
	request.LastRound = true
	expect(t, call(t, decider, request), "deny", "m MissingFact warn", "v Refused deny")
}
