package gatekeeper_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

func TestRego(t *testing.T) {
	const inV1 = `code: [{engine: Other, source: {}}, {engine: Rego, source: {version: v1,
  rego: "package a\nimport data.lib.names\nviolation contains {\"msg\": name} if some name in names.all",
  libs: ["package lib.names\nall contains c.name if some c in input.review.object.spec.containers"]}}]`
	decisionCases{
		"v1, with a library": {policies: templateWith("v1", "", inV1) + checkPods, want: []string{"app", "log"}},
		"the target's own Rego replaces an entry's": {
			policies: templateWith("v1", "", inV1+", "+regoOf(saying(`"own"`))) + checkPods, want: []string{"own"},
		},
		"v0 has future keywords, print and deprecated built-ins": {
			policies: inRego(`import future.keywords
violation contains {"msg": c.name} if { some c in input.review.object.spec.containers; print(c); any([re_match(":latest$", c.image)]); all([true]) }`) + checkPods,
			want: []string{"log"},
		},
		"results collapse by msg and details, and need a msg": {
			policies: inRego(`violation[[{"msg": "b"}, {"msg": "b", "details": {}}, {"msg": "b", "details": 1}, {"msg": "a", "x": 1}, {"msg": "a"}, {"text": "c"}, "d"][_]] { true }`) + checkPods,
			want:     []string{"a", "b", "b"},
		},
		"a msg that is no string fails": {
			policies: inRego(`violation[{"msg": input.review.object}] { true }`) + checkPods,
			want:     []string{"Error: the template gave a violation whose msg is not a string"},
		},
		"a built-in's error is undefined": {policies: inRego(saying("to_number(input.review.name)")) + checkPods},
		"another error is a violation": {
			policies: inRego("name = input.review.object.spec.containers[_].name { true }\n"+saying("name")) + checkPods,
			want:     []string{"Error: rego:2: eval_conflict_error: rule data.template.name produced conflicting values"},
		},
		"which quotes no value": {
			policies: inRego("name(pod) = pod.spec.containers[_].name\n"+saying("name(input.review.object)")) + checkPods,
			want:     []string{"Error: rego:2: eval_conflict_error: function data.template.name produced conflicting values for the same inputs"},
		},
		"integers keep every digit":   {policies: inRego(saying("input.review.object.spec.priority")) + checkPods, want: []string{"9007199254740993"}},
		"absent parameters are empty": {policies: inRego(saying("input.parameters")) + checkPods, want: []string{"{}"}},
	}.run(t)
}

func TestReview(t *testing.T) {
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}"
	decisionCases{
		"of a CREATE": {
			policies: inRego(saying(`object.remove(input.review, ["object", "namespaceObject"])`)) + checkPods,
			request:  servertest.Request{User: &gavelv1.User{Name: "ada"}},
			want: []string{`{"dryRun": false, "kind": {"group": "", "kind": "Pod", "version": "v1"}, "name": "web", "namespace": "shop", "oldObject": null, ` +
				`"operation": "CREATE", "options": null, "requestKind": {"group": "", "kind": "Pod", "version": "v1"}, ` +
				`"requestResource": {"group": "", "resource": "pods", "version": "v1"}, "resource": {"group": "", "resource": "pods", "version": "v1"}, ` +
				`"uid": "", "userInfo": {"username": "ada"}}`},
		},
		"has the Namespace": {
			policies: inRego(saying("input.review.namespaceObject.metadata.labels.tier")) + checkPods,
			request:  servertest.Request{State: namespace}, want: []string{"gold"},
		},
		"of a Namespace has none": {
			policies: inRego(saying(`[input.review.namespaceObject, object.get(input.review, "namespace", "absent")]`)) + checkWith("a", ""),
			request:  servertest.Request{Object: namespace}, want: []string{`[{}, "absent"]`},
		},
	}.run(t)
}

func TestOperations(t *testing.T) {
	named := regoOf(saying("input.review.object.metadata.name"))
	deleted, updated := servertest.Request{OldObject: webPod}, servertest.Request{Object: webPod, OldObject: webPod}
	decisionCases{
		"DELETE is not judged by default": {policies: templateWith("v1", "", named) + checkPods, request: deleted},
		"UPDATE is, and an old violation is no excuse": {
			policies: templateWith("v1", "", named) + checkPods, request: updated, want: []string{"web"},
		},
		"operations narrow":  {policies: templateWith("v1", "", "operations: [CREATE], "+named) + checkPods, request: updated},
		"DELETE, when named": {policies: templateWith("v1", "", "operations: [DELETE], "+named) + checkPods, request: deleted, want: []string{"web"}},
		"DELETE, among all":  {policies: templateWith("v1", "", `operations: ["*"], `+named) + checkPods, request: deleted, want: []string{"web"}},
		"DELETE, when Rego tests for it": {
			policies: inRego(`violation[{"msg": input.review.object.kind}] { input.review.operation == "DELETE" }`) + checkPods, request: deleted, want: []string{"Pod"},
		},
		"DELETE, when CEL tests for it": {
			policies: inCEL(`validations: [{expression: "request.operation != 'DELETE' || object != null", messageExpression: "'keep ' + variables.anyObject.kind"}]`) + checkPods,
			request:  deleted, want: []string{"keep Pod"},
		},
		"DELETE, when the parameters name it": {
			policies: inRego(`violation[{"msg": "kept"}] { input.review.operation == input.parameters.when[_] }`) + checkWith("a", "parameters: {when: [DELETE]}") + checkWith("b", ""),
			request:  deleted, want: []string{"kept"},
		},
		"DELETE, when those of CEL do": {
			policies: inCEL(`validations: [{expression: "request.operation != variables.params.when", message: kept}]`) + checkWith("a", "parameters: {when: DELETE}"),
			request:  deleted, want: []string{"kept"},
		},
		"not when the template ignores the operation": {policies: templateWith("v1beta1", "", named) + checkWith("a", "parameters: {method: DELETE}"), request: deleted},
		"CONNECT": {
			policies: templateWith("v1", "", "operations: [CONNECT], "+regoOf(saying("input.review.subResource"))) + checkWith("a", "match: {kinds: [{kinds: [PodExecOptions]}]}"),
			request: servertest.Request{
				Object: "{apiVersion: v1, kind: PodExecOptions}", Operation: gavelv1.Operation_OPERATION_CONNECT,
				Target: &gavelv1.Target{Version: "v1", Resource: "pods", Subresource: "exec"},
			},
			want: []string{"exec"},
		},
	}.run(t)
}

func TestK8sNativeValidation(t *testing.T) {
	const fails = `validations: [{expression: "object.spec.absent == 1"}, {expression: "false", message: second}]`
	const failure = "Error: expression 'object.spec.absent == 1' resulted in error: no such key: absent"
	const limit = `validations: [{expression: "size(object.spec.containers) <= variables.params.max", messageExpression: "'over ' + string(variables.params.max)"}]`
	many := inCEL(limit)
	for i := range 20 {
		many += checkWith(fmt.Sprint("c", 10+i), fmt.Sprintf("%s, parameters: {max: %d}", onPods, 19-i))
	}
	decisionCases{
		"wins over Rego": {
			policies: templateWith("v1", "", regoOf(saying(`"rego"`))+", code: ["+celOf(`validations: [{expression: "false"}]`)+"]") + checkPods,
			want:     []string{"failed expression: false"},
		},
		"has each Constraint's parameters, however many there are": {policies: many, want: []string{"over 1", "over 0"}},
		"has null for none": {policies: inCEL(`validations: [{expression: "variables.params != null", message: none}]`) + checkPods, want: []string{"none"}},
		"has the Constraint in variables, and the Namespace": {
			policies: inCEL(`variables: [{name: own, expression: params.metadata.name}],
  validations: [{expression: "false", messageExpression: "variables.own + ' in ' + namespaceObject.metadata.name"}]`) + checkPods,
			want: []string{"a in shop"},
		},
		"counts an error":        {policies: inCEL(fails) + checkPods, want: []string{failure, "second"}},
		"unless it is to ignore": {policies: inCEL("failurePolicy: Ignore, "+fails) + checkPods, want: []string{"[] " + failure, "second"}},
		"has matchCondition":     {policies: inCEL(`matchCondition: [{name: a, expression: "variables.anyObject.kind != 'Pod'"}], `+fails) + checkPods},
		"and no plural": {
			policies: inCEL(`matchConditions: [{name: a, expression: "false"}], validations: [{expression: "false", message: judged}]`) + checkPods, want: []string{"judged"},
		},
	}.run(t)
}

func podRequest(uid string) *gavelv1.DecideRequest {
	return &gavelv1.DecideRequest{
		Now: timestamppb.New(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)), LastRound: true,
		Admission: &gavelv1.Admission{Uid: uid, Object: gavelv1.JSONObject(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"}}`)},
	}
}

func decideOnce(t *testing.T, engine *server.Server, request *gavelv1.DecideRequest) *gavelv1.Decision {
	t.Helper()
	response, err := engine.Decide(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return response.GetDecision()
}

func TestTimeAndRandomnessComeFromTheRequest(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("east", 5*3600)
	engine := servertest.New(t, inRego(saying(`[time.clock([time.now_ns(), "Local"]), opa.runtime(), rand.intn("a", 1000000000), uuid.rfc4122("b")]`))+
		checkPods+checkWith("b", onPods), gatekeeper.New())
	first, again, other := worded(decideOnce(t, engine, podRequest("1"))), worded(decideOnce(t, engine, podRequest("1"))), worded(decideOnce(t, engine, podRequest("2")))
	if len(first) != 2 || !strings.HasPrefix(first[0], "[[3, 4, 5], {}, ") || !slices.Equal(first, again) || first[0] == first[1] || first[0] == other[0] {
		t.Errorf("one request gave %q and then %q, and another %q", first, again, other)
	}
}

func TestEvaluationStopsAtTheDeadline(t *testing.T) {
	engine := servertest.New(t, inRego(`violation[{"msg": "never"}] { r := numbers.range(1, 10000); r[_] + r[_] + r[_] < 0 }`)+checkPods, gatekeeper.New())
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if response, err := engine.Decide(ctx, podRequest("1")); err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Errorf("got %v and %v, want the deadline's error", response, err)
	}
}

func TestABuiltInMakesNoCollectionThatWouldExhaustTheMemory(t *testing.T) {
	cases := decisionCases{}
	for call, want := range map[string]string{
		`numbers.range(1, 65535)`:               "65535",
		`numbers.range_step(0, 1000000, 10000)`: "101",
		`net.cidr_expand("10.0.0.0/24")`:        "256",
		`numbers.range(300000, 1)`:              "Error: numbers.range: the result would have more than 262144 items",
		`numbers.range_step(1, 600000, 2)`:      "Error: numbers.range_step: the result would have more than 262144 items",
		`net.cidr_expand("fd00::/109")`:         "Error: net.cidr_expand: the result would have more than 262144 items",
	} {
		c := cases[call]
		c.policies, c.want = inRego(saying("count("+call+")"))+checkPods, []string{want}
		cases[call] = c
	}
	cases.run(t)
}

func TestAnEditedTemplateIsCompiledAgain(t *testing.T) {
	module := gatekeeper.New()
	for _, message := range []string{"first", "second", "first"} {
		engine := servertest.New(t, inRego(saying(`"`+message+`"`))+checkPods, module)
		if got := worded(decideOnce(t, engine, podRequest("1"))); !slices.Equal(got, []string{message}) {
			t.Errorf("got %q, want %q", got, message)
		}
	}
}

func TestTheReferenceEvaluatorAgreesAndExplains(t *testing.T) {
	options := servertest.Options(t, inCEL(`validations: [{expression: "variables.anyObject.metadata.name == 'api'", message: misnamed}]`)+checkPods, gatekeeper.New())
	compiledRuns := 0
	for _, options.CEL = range []rules.CELOptions{{ReferenceOnly: true}, {Evaluated: func(handedOver bool) {
		if !handedOver {
			compiledRuns++
		}
	}}} {
		engine, err := server.New(options)
		if err != nil {
			t.Fatal(err)
		}
		explained := podRequest("1")
		explained.Explain = true
		if got := worded(decideOnce(t, engine, podRequest("1"))); !slices.Equal(got, []string{"misnamed"}) {
			t.Errorf("got %q", got)
		}
		if got := fmt.Sprint(decideOnce(t, engine, explained).GetFindings()[0].GetEvidence()); !strings.Contains(got, "web") {
			t.Errorf("the evidence lacks the name: %s", got)
		}
	}
	if compiledRuns != 1 {
		t.Errorf("the compiled evaluator answered %d times, want once", compiledRuns)
	}
}
