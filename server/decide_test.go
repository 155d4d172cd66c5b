package server_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestModesAndFailurePolicies(t *testing.T) {
	for name, c := range map[string]struct{ spec, verdict, finding string }{
		"a violation denies":                  {"settings: {forbid: [a]}", "deny", "r a deny"},
		"warn mode warns":                     {"mode: warn, settings: {forbid: [a]}", "allow", "r a warn"},
		"audit mode audits":                   {"mode: audit, settings: {forbid: [a]}", "allow", "r a audit"},
		"Ignore does not excuse a violation":  {"failurePolicy: Ignore, settings: {forbid: [a]}", "deny", "r a deny"},
		"an error denies":                     {"settings: {error: broken}", "deny", "r Error deny"},
		"an ignored error stays visible":      {"failurePolicy: Ignore, settings: {error: broken}", "allow", "r Error failure_ignored"},
		"an error in warn mode warns":         {"mode: warn, settings: {error: broken}", "allow", "r Error warn"},
		"a panic is the rule's failure":       {"settings: {panic: true}", "deny", "r Error deny"},
		"a swallowed undeclared read is, too": {"settings: {read: [x], undeclared: true}", "deny", "r Error deny"},
	} {
		t.Run(name, func(t *testing.T) {
			decision := expect(t, call(t, load(t, rule("r", c.spec)), create(configMap("data: {a: x}"))), c.verdict, c.finding)
			if decision.GetAllowed() != (c.verdict == "allow") {
				t.Errorf("allowed is %v with verdict %s", decision.GetAllowed(), c.verdict)
			}
		})
	}
}

func TestEveryFindingComesInRuleOrder(t *testing.T) {
	decider := load(t, rule("z", "settings: {forbid: [b, a]}"), rule("m", "settings: {panic: true}"), rule("a", "settings: {forbid: [a]}"))
	expect(t, call(t, decider, create(configMap("data: {a: x, b: x}"))), "deny", "a a deny", "m Error deny", "z b deny", "z a deny")
}

func TestBareObjectIsCompleted(t *testing.T) {
	decider := load(t, rule("r", `settings: {refuse: matched}, match: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1],
		resources: [ingresses], operations: [CREATE], resourceNames: [web], scope: Namespaced}]}`))
	inline, err := structpb.NewStruct(map[string]any{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": map[string]any{"name": "web"}})
	if err != nil {
		t.Fatal(err)
	}
	ingress := &gavelv1.Object{Form: &gavelv1.Object_Inline{Inline: inline}}
	decision := expect(t, call(t, decider, &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: ingress}}), "deny", "r Refused deny")
	if decision.GetNow() == nil || decision.GetId() == "" {
		t.Errorf("the decision lacks its time or id: %v", decision)
	}
	expect(t, call(t, decider, update(ingress, ingress)), "allow")
}

func TestHandWrittenDeleteJudgesItsObject(t *testing.T) {
	decider := load(t, rule("r", `settings: {refuse: matched},
		match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [DELETE], scope: Namespaced}]},
		matchConditions: [{name: c, expression: "object == null && oldObject != null"}]`))
	request := create(object("{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}"))
	request.Admission.Operation, request.Admission.Target = gavelv1.Operation_OPERATION_DELETE, &gavelv1.Target{Resource: "configmaps"}
	expect(t, call(t, decider, request), "deny", "r Refused deny")
}

func TestUnknownKindIsNeverGuessed(t *testing.T) {
	decider := load(t, rule("r", `settings: {refuse: matched},
		match: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [mice], operations: [CREATE]}]}`))
	mouse := object("{apiVersion: example.com/v1, kind: Mouse, metadata: {name: m}}")
	queries := call(t, decider, create(mouse)).GetNeeds().GetQueries()
	if len(queries) != 1 || queries[0].GetSchema().GetKind() != "Mouse" {
		t.Fatalf("needs %v, want the schema of Mouse", queries)
	}
	definition := object("{spec: {group: example.com, scope: Namespaced, names: {kind: Mouse, plural: mice}}}")
	expect(t, call(t, decider, create(mouse, found(queries[0], definition))), "deny", "r Refused deny")
	if _, err := decider.Decide(t.Context(), create(mouse, found(queries[0]))); status.Code(err) != codes.InvalidArgument {
		t.Errorf("without a definition: %v, want InvalidArgument", err)
	}
	// No rule names this group, so no plural could match.
	expect(t, call(t, decider, create(object("{apiVersion: other.example/v1, kind: Mouse}"))), "allow")
}

func TestInvalidRequestsNameTheirCause(t *testing.T) {
	huge, err := structpb.NewStruct(map[string]any{"apiVersion": "v1", "kind": "Pod", "list": []any{float64(1 << 53)}})
	if err != nil {
		t.Fatal(err)
	}
	decider := load(t, rule("r", ""))
	for cause, admission := range map[string]*gavelv1.Admission{
		"no object":                         nil,
		"no apiVersion":                     {Object: object("{metadata: {name: x}}")},
		"not a JSON object":                 {Object: gavelv1.JSONObject("[]")},
		"duplicate":                         {Object: gavelv1.JSONObject(`{"kind": "Pod", "kind": "Secret"}`)},
		"levels deep":                       {Object: gavelv1.JSONObject(strings.Repeat(`{"a":`, 10_000))},
		"2^53":                              {Object: &gavelv1.Object{Form: &gavelv1.Object_Inline{Inline: huge}}},
		"needs the old object":              {Operation: gavelv1.Operation_OPERATION_UPDATE, Object: configMap("")},
		`did you mean apiVersion "apps/v1"`: {Object: object("{apiVersion: app/v1, kind: Deployment}")},
		"each of its items":                 {Object: object("{apiVersion: v1, kind: List}")},
		"send its request.object":           {Object: object("{apiVersion: admission.k8s.io/v1, kind: AdmissionReview}")},
		`belongs to resource "configmaps"`:  {Target: &gavelv1.Target{Resource: "configmap"}, Object: configMap("")},
		"give the target's group": {
			Target: &gavelv1.Target{Resource: "deployments", Subresource: "scale"}, Object: object("{apiVersion: autoscaling/v1, kind: Scale}"),
		},
		"unknown operation": {Operation: 99, Object: configMap("")},
	} {
		_, err := decider.Decide(t.Context(), &gavelv1.DecideRequest{Admission: admission})
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want InvalidArgument with %q", err, cause)
		}
	}
}

func TestCancelledCallDecidesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if response, err := load(t, rule("r", "settings: {refuse: x}")).Decide(ctx, create(configMap(""))); status.Code(err) != codes.Canceled {
		t.Errorf("got %v, %v; want Canceled", response, err)
	}
}

func TestEffectsBindOnlyWhereTheRuleEnforces(t *testing.T) {
	charging := "settings: {charge: true, forbid: [a]}"
	for name, c := range map[string]struct {
		policies, data string
		charges        int
		binding        bool
	}{
		"enforced": {rule("r", charging), "", 1, true},
		"denied":   {rule("r", charging), "data: {a: x}", 0, false},
		"warned":   {rule("r", "mode: warn, "+charging), "data: {a: x}", 1, false},
		"excepted": {rule("r", charging) + exception("e", "rules: [r]"), "", 1, false},
	} {
		decision := call(t, load(t, c.policies), create(configMap(c.data))).GetDecision()
		if len(decision.GetCharges()) != c.charges || len(decision.GetClaims()) != c.charges {
			t.Fatalf("%s: %v, want %d charges and claims", name, decision, c.charges)
		}
		if c.charges > 0 && (len(decision.GetCharges()[0].GetLimit()) > 0 != c.binding || decision.GetClaims()[0].GetAdvisory() == c.binding) {
			t.Errorf("%s: %v, want binding = %v", name, decision, c.binding)
		}
	}
}

func TestMeasuringIgnoresHowTheObjectWasWritten(t *testing.T) {
	decider := load(t, rule("r", `settings: {charge: true},
		match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]}`))
	request := create(configMap(""))
	request.Phase = gavelv1.Phase_PHASE_MEASURE
	if decision := call(t, decider, request).GetDecision(); len(decision.GetCharges()) != 1 {
		t.Errorf("got %v, want one charge", decision)
	}
}

func TestOneRulesFailureLeavesWhatTheOthersMeasured(t *testing.T) {
	request := create(configMap(""))
	request.Phase = gavelv1.Phase_PHASE_MEASURE
	decision := call(t, load(t, rule("charging", "settings: {charge: true}"), rule("failing", "settings: {charge: true, error: broken}")), request).GetDecision()
	// What the failing rule returns beside its error counts too.
	if len(decision.GetFindings()) != 1 || len(decision.GetCharges()) != 2 || len(decision.GetClaims()) != 2 || decision.GetCharges()[0].GetRule() != "charging" {
		t.Errorf("got %v, want one failure, and both rules' charges and claims", decision)
	}
}

func TestExplainTellsWhyEachRuleRanOrNot(t *testing.T) {
	decider := load(t,
		rule("labelled", "match: {objectSelector: {matchLabels: {a: b}}}"),
		rule("refusing", "settings: {refuse: x}"),
		exception("old", `rules: [refusing], expires: "2020-01-01T00:00:00Z"`))
	request := create(configMap(""))
	request.Explain = true
	steps := call(t, decider, request).GetDecision().GetSteps()
	if len(steps) != 2 || !strings.Contains(steps[0].GetDetail(), "objectSelector") ||
		steps[1].GetOutcome() != gavelv1.Step_OUTCOME_VIOLATED || !strings.Contains(steps[1].GetExceptions()[0].GetDetail(), "expired") {
		t.Errorf("steps: %v", steps)
	}
}
