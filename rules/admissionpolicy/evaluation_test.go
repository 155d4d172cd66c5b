package admissionpolicy_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

func TestEveryFailureIsReported(t *testing.T) {
	rule := compile(t, bound(onConfigMaps+validations("false", "true", "object.data.b == ''", "1 > 2"), ""))[0].Rule
	want := "failed expression: false\nexpression 'object.data.b == ''' resulted in error: no such key: b\nfailed expression: 1 > 2"
	if got := messages(rule.Validate(t.Context(), createConfigMap(t, "shop", "a: x", noFacts(t)))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEvidenceComesOnlyWhenAskedFor(t *testing.T) {
	rule := compile(t, bound(onConfigMaps+validations("true", "object.data.a == 'b'"), ""))[0].Rule
	for explain, want := range map[bool][]rules.Evidence{false: nil, true: {{Expression: "object.data.a", Value: `"x"`}}} {
		request := createConfigMap(t, "shop", "a: x", noFacts(t))
		request.Explain = explain
		result, err := rule.Validate(t.Context(), request)
		if err != nil || len(result.Findings) != 1 || !slices.Equal(result.Findings[0].Evidence, want) {
			t.Errorf("explain=%v: got %+v, %v", explain, result.Findings, err)
		}
	}
}

func TestMapsIterateInKeyOrder(t *testing.T) {
	rule := compile(t, bound(onConfigMaps+`validations: [{expression: "false", messageExpression: "object.data.map(k, string(k)).join()"}]`, ""))[0].Rule
	if got := messages(rule.Validate(t.Context(), createConfigMap(t, "shop", "f: x, b: x, e: x, a: x, d: x, c: x, h: x, g: x", noFacts(t)))); got != "abcdefgh" {
		t.Errorf("got %q", got)
	}
}

func TestVariableThatReachesItselfFails(t *testing.T) {
	rule := compile(t, bound(onConfigMaps+`variables: [{name: a, expression: "dyn(variables).a"}], `+validations("variables.a == 1"), ""))[0].Rule
	if got := messages(rule.Validate(t.Context(), createConfigMap(t, "shop", "", noFacts(t)))); !strings.Contains(got, `"a" refers to itself`) {
		t.Errorf("got %q", got)
	}
}

func TestCancelledRequestStopsEvaluating(t *testing.T) {
	check := "authorizer.path('/').check('get').allowed()"
	rule := compile(t, bound(onConfigMaps+validations(check, check, check), ""))[0].Rule
	ctx, cancel := context.WithCancel(t.Context())
	reviews := 0
	_, err := rule.Validate(ctx, createConfigMap(t, "shop", "", func(rules.Query) (rules.Answer, error) {
		reviews++
		cancel()
		return rules.Answer{Objects: parse(t, "{allowed: true}")}, nil
	}))
	if !errors.Is(err, context.Canceled) || reviews != 1 {
		t.Errorf("got %v after %d reviews, want cancellation after the first", err, reviews)
	}
}

func TestUnavailableAccessIsNeverFalse(t *testing.T) {
	const refused = "!authorizer.path('/').check('get').allowed()"
	unavailable := errors.New("unavailable")
	request := createConfigMap(t, "shop", "", func(rules.Query) (rules.Answer, error) { return rules.Answer{}, unavailable })
	condition := fmt.Sprintf("matchConditions: [{name: a, expression: %q}], ", refused)

	_, validationErr := compile(t, bound(onConfigMaps+validations(refused), ""))[0].Rule.Validate(t.Context(), request)
	_, mutationErr := compile(t, bound(onConfigMaps+condition+applies("Object{}"), ""))[0].Rule.Mutate(t.Context(), request, request.Object.Unstructured())
	conditions, errs := admissionpolicy.CompileConditions([]registrationv1.MatchCondition{{Name: "a", Expression: refused}}, field.NewPath("c"), rules.Environment{})
	if len(errs) > 0 || len(conditions.Reads) != 1 || !conditions.Reads[0].Access {
		t.Fatalf("got %v and the reads %v", errs, conditions.Reads)
	}
	_, conditionErr := conditions.Match(t.Context(), request)

	for name, err := range map[string]error{"validation": validationErr, "mutation": mutationErr, "condition": conditionErr} {
		if !errors.Is(err, unavailable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestChainedAccessReviewsAreAskedTogether(t *testing.T) {
	rule := compile(t, bound(onConfigMaps+`matchConditions: [{name: a, expression: "authorizer.path('/a').check('get').allowed()"}], `+
		validations("authorizer.path('/b').check('get').allowed() && authorizer.path('/c').check('get').allowed()"), ""))[0].Rule
	var paths []string
	_, err := rule.Validate(t.Context(), createConfigMap(t, "shop", "", func(query rules.Query) (rules.Answer, error) {
		paths = append(paths, query.Access.NonResourceAttributes.Path)
		return rules.Answer{}, errors.New("not known yet")
	}))
	if got := slices.Compact(paths); err == nil || !slices.Equal(got, []string{"/a", "/b", "/c"}) {
		t.Errorf("asked for %v, and got %v", got, err)
	}
}

func TestMergingNeverGuessesASchema(t *testing.T) {
	rule := compile(t, bound(matching("example.com", "limits")+applies("Object{spec: Object.spec{max: 1}}"), ""))[0].Rule
	request := createConfigMap(t, "shop", "", func(rules.Query) (rules.Answer, error) { return rules.Answer{}, nil })
	request.Target.Kind, request.Object = limitKind, parse(t, shopLimit)[0]
	if got := messages(rule.Mutate(t.Context(), request, request.Object.Unstructured())); !strings.Contains(got, "needs the schema of example.com/v1 Limit") {
		t.Errorf("got %q", got)
	}
}

func TestPatchKeepsTheFieldsOfANewerCluster(t *testing.T) {
	patch := `reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/future/b', value: 2}]"}}]`
	request := createConfigMap(t, "shop", "", noFacts(t))
	request.Object = parse(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, future: {a: 1}}")[0]
	object := request.Object.Unstructured()
	got := messages(compile(t, bound(onConfigMaps+patch, ""))[0].Rule.Mutate(t.Context(), request, object))
	if future := fmt.Sprint(object.Object["future"]); got != "" || future != "map[a:1 b:2]" {
		t.Errorf("got %s and %q", future, got)
	}
}
