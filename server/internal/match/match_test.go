package match

import (
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
)

func compile(t *testing.T, text string) *Matcher {
	t.Helper()
	var resources registrationv1.MatchResources
	if err := yaml.UnmarshalStrict([]byte(text), &resources); err != nil {
		t.Fatal(err)
	}
	matcher, errs := Compile(resources, kinds.DefaultRelease, nil)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return matcher
}

func autoscaler(version, subresource string, operation admissionv1.Operation) *rules.Request {
	target := rules.Target{Resource: schema.GroupVersionResource{Group: "autoscaling", Version: version, Resource: "horizontalpodautoscalers"}, Subresource: subresource}
	return &rules.Request{Target: target, Requested: target, Operation: operation, Namespace: "shop", Name: "web"}
}

const (
	createV1 = "{apiGroups: [autoscaling], apiVersions: [v1], resources: [horizontalpodautoscalers], operations: [CREATE]"
	anything = "{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], "
)

func TestResource(t *testing.T) {
	for name, c := range map[string]struct {
		match   string
		request *rules.Request
		want    Result
	}{
		"no rules match all":         {"{}", autoscaler("v2", "status", admissionv1.Update), Matched},
		"as named":                   {"resourceRules: [" + createV1 + "}]", autoscaler("v1", "", admissionv1.Create), Matched},
		"another operation":          {"resourceRules: [" + createV1 + "}]", autoscaler("v1", "", admissionv1.Update), Unmatched},
		"another version":            {"resourceRules: [" + createV1 + "}]", autoscaler("v2", "", admissionv1.Create), OtherVersion},
		"another version, exactly":   {"{matchPolicy: Exact, resourceRules: [" + createV1 + "}]}", autoscaler("v2", "", admissionv1.Create), Unmatched},
		"another name":               {"resourceRules: [" + createV1 + ", resourceNames: [db]}]", autoscaler("v1", "", admissionv1.Create), Unmatched},
		"another scope":              {"resourceRules: [" + createV1 + ", scope: Cluster}]", autoscaler("v1", "", admissionv1.Create), Unmatched},
		"a star and a subresource":   {"resourceRules: [" + anything + "resources: ['*']}]", autoscaler("v1", "status", admissionv1.Update), Unmatched},
		"excluded in any version":    {"excludeResourceRules: [" + createV1 + "}]", autoscaler("v2", "", admissionv1.Create), Excluded},
		"excluded for another write": {"excludeResourceRules: [" + createV1 + "}]", autoscaler("v1", "", admissionv1.Delete), Matched},
	} {
		if got := compile(t, c.match).Resource(c.request); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestIntersectMatchesWhatBothMatch(t *testing.T) {
	matches := []string{"{}", "resourceRules: [" + createV1 + "}]"}
	for _, rest := range []string{"['*']", "['*/*']", "['*/status']", "['horizontalpodautoscalers/*']", "[pods]", "['*'], scope: Cluster"} {
		matches = append(matches, "resourceRules: ["+anything+"resources: "+rest+"}]")
	}
	requests := []*rules.Request{autoscaler("v1", "", admissionv1.Create), autoscaler("v1", "", admissionv1.Delete), autoscaler("v1", "status", admissionv1.Update)}
	for _, a := range matches {
		for _, b := range matches {
			scope, narrowing := compile(t, a), compile(t, b)
			for _, request := range requests {
				got := slices.ContainsFunc(Intersect(scope, narrowing), func(rule registrationv1.RuleWithOperations) bool {
					return (&Matcher{Rules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: rule}}}).Resource(request) == Matched
				})
				if want := scope.Resource(request) == Matched && narrowing.Resource(request) == Matched; got != want {
					t.Errorf("%s and %s on %s %+v: got %v", a, b, request.Operation, request.Target, got)
				}
			}
		}
	}
}

func TestObjectSelectorTakesEitherObjectButNoOptions(t *testing.T) {
	parse := func(text string) *rules.Object {
		object, err := rules.ParseObject(text)
		if err != nil {
			t.Fatal(err)
		}
		return object
	}
	matcher := compile(t, "objectSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}")
	plain, skipped, options := parse(`{"metadata": {}}`), parse(`{"metadata": {"labels": {"skip": ""}}}`), parse(`{"command": ["sh"]}`)
	for i, c := range []struct {
		object, old *rules.Object
		want        bool
	}{{plain, nil, true}, {skipped, nil, false}, {skipped, plain, true}, {options, nil, false}} {
		if got := matcher.Object(&rules.Request{Object: c.object, OldObject: c.old}); got != c.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
}
