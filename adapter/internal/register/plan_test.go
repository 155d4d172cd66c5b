package register

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/object"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var (
	testEndpoint = Endpoint{URL: "https://gavel.test", Timeout: time.Second, ExcludedNamespaces: []string{"kube-system"}}
	compiler     = cel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	// testResources gives the served versions of "group resource".
	testResources = map[string][]string{
		" pods": {"v1"}, " pods/exec": {"v1"}, " nodes": {"v1"}, " namespaces": {"v1"},
		"coordination.k8s.io leases": {"v1"}, "example.com widgets": {"v1", "v2"}, "example.com widgets/scale": {"v1", "v2"},
	}
)

func testDiscovery() (served []kinds.Resource, _ error) {
	for key, versions := range testResources {
		group, path, _ := strings.Cut(key, " ")
		name, subresource, isSubresource := strings.Cut(path, "/")
		for _, version := range versions {
			resource := kinds.Resource{Group: group, Version: version, Name: name}
			if isSubresource {
				resource.Subresources = []string{subresource}
			} else if slices.ContainsFunc(slices.Collect(maps.Keys(testResources)), func(other string) bool { return strings.HasPrefix(other, key+"/") }) {
				continue // It comes with its subresource.
			}
			served = append(served, resource)
		}
	}
	return served, nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomInterest(random *rand.Rand) *gavelv1.Interest {
	selector := func() string { return pick(random, "", "", "a=x", "a=y", "a!=x", "!b", "a in (x,y),b") }
	return &gavelv1.Interest{
		Phase: gavelv1.Phase_PHASE_VALIDATE, FailClosed: random.IntN(2) == 0, NamespaceSelector: selector(), ObjectSelectors: []string{selector()},
		Resources: []*gavelv1.ResourceRule{{
			Groups:     pick(random, []string{"*"}, []string{"*"}, []string{"", "example.com"}, []string{"example.com", "coordination.k8s.io"}),
			Versions:   pick(random, []string{"*"}, []string{"*"}, []string{"v1"}, []string{"v2"}, []string{"v1", "v2"}, []string{"v0"}),
			Resources:  pick(random, []string{"*"}, []string{"*/*"}, []string{"pods/*", "widgets"}, []string{"*/scale", "nodes", "leases"}),
			Operations: pick(random, []gavelv1.Operation{1, 2, 3, 4}, []gavelv1.Operation{1, 2}, []gavelv1.Operation{2, 3, 4}),
			Scope:      pick(random, "", "", "", "Cluster", "Namespaced"),
		}},
	}
}

// testRequest is a request as the API server's dispatcher sees it.
type testRequest struct {
	admission.Attributes
	versions []string
	// namespaceLabels is nil for a request that passes every namespace selector.
	namespaceLabels labels.Set
}

func randomRequest(random *rand.Rand) testRequest {
	someLabels := func() labels.Set {
		return pick(random, labels.Set{}, labels.Set{"a": "x"}, labels.Set{"a": "y", "b": ""}, labels.Set{"b": "z"})
	}
	key := pick(random, " pods", " pods/exec", " nodes", " namespaces", "coordination.k8s.io leases", "example.com widgets", "example.com widgets/scale")
	group, path, _ := strings.Cut(key, " ")
	name, subresource, _ := strings.Cut(path, "/")
	request, namespace := testRequest{versions: testResources[key]}, ""
	if name != "nodes" {
		namespace, request.namespaceLabels = "shop", someLabels()
	}
	if name == "namespaces" {
		namespace = pick(random, "shop", "") // It is empty under generateName.
	}
	var current, old runtime.Object
	operation := pick(random, admission.Create, admission.Update, admission.Delete)
	if operation != admission.Delete {
		current = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: someLabels()}}
	}
	if operation != admission.Create {
		old = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: someLabels()}}
	}
	if subresource == "exec" {
		operation, current, old = admission.Connect, &corev1.PodExecOptions{}, nil
	}
	resource := schema.GroupVersionResource{Group: group, Version: pick(random, request.versions...), Resource: name}
	request.Attributes = admission.NewAttributesRecord(current, old, resource.GroupVersion().WithKind("Kind"), namespace, "name",
		resource, subresource, operation, nil, false, &user.DefaultInfo{})
	return request
}

type inVersion struct {
	admission.Attributes
	version string
}

func (v inVersion) GetResource() schema.GroupVersionResource {
	return v.Attributes.GetResource().GroupResource().WithVersion(v.version)
}

// sentAs gives the version in which the API server would call the webhook, or "" if it would not, by its own matchers.
func (r testRequest) sentAs(t *testing.T, hook webhook.WebhookAccessor) string {
	t.Helper()
	namespaces, err := hook.GetParsedNamespaceSelector()
	selected, statusErr := new(object.Matcher).MatchObjectSelector(hook, r)
	if err != nil || statusErr != nil {
		t.Fatal(err, statusErr)
	}
	at := slices.IndexFunc(slices.Concat([]string{r.GetResource().Version}, r.versions), func(version string) bool {
		return slices.ContainsFunc(hook.GetRules(), func(rule registrationv1.RuleWithOperations) bool {
			return (&rules.Matcher{Rule: rule, Attr: inVersion{r, version}}).Matches()
		})
	})
	if at < 0 || !selected || r.namespaceLabels != nil && !namespaces.Matches(r.namespaceLabels) {
		return ""
	}
	version := r.GetResource().Version
	if at > 0 {
		version = r.versions[at-1]
	}
	result := hook.GetCompiledMatcher(compiler).Match(t.Context(), &admission.VersionedAttributes{
		Attributes: r, VersionedKind: r.GetKind(),
		VersionedObject: admission.NewLazyObject(r.GetObject()), VersionedOldObject: admission.NewLazyObject(r.GetOldObject()),
	}, nil, nil)
	if result.Error != nil {
		t.Fatal(result.Error)
	}
	if !result.Matches {
		return ""
	}
	return version
}

// alone is the interest as a webhook of its own, written without the code under test.
func alone(t *testing.T, interest *gavelv1.Interest) webhook.WebhookAccessor {
	t.Helper()
	parse := func(text string) *metav1.LabelSelector {
		parsed, err := metav1.ParseToLabelSelector(strings.Replace(text, "a!=x", "a notin (x)", 1))
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	given := interest.GetResources()[0]
	rule := registrationv1.RuleWithOperations{Rule: registrationv1.Rule{APIGroups: given.GetGroups(), APIVersions: given.GetVersions(), Resources: given.GetResources()}}
	if given.GetScope() != "" {
		rule.Scope = new(registrationv1.ScopeType(given.GetScope()))
	}
	for _, operation := range given.GetOperations() {
		rule.Operations = append(rule.Operations, registrationv1.OperationType(strings.TrimPrefix(operation.String(), "OPERATION_")))
	}
	return webhook.NewMutatingWebhookAccessor("", "", &registrationv1.MutatingWebhook{
		Rules: []registrationv1.RuleWithOperations{rule}, NamespaceSelector: parse(interest.GetNamespaceSelector()), ObjectSelector: parse(interest.GetObjectSelectors()[0]),
	})
}

func planFor(t *testing.T, interests ...*gavelv1.Interest) *Plan {
	t.Helper()
	plan, err := NewPlan(interests, testEndpoint, testDiscovery)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestEachRequestOfInterestGoesToOneWebhookWithTheRightFailurePolicy(t *testing.T) {
	shared := 0
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 1))
		interests := []*gavelv1.Interest{randomInterest(random), randomInterest(random), randomInterest(random)}
		var planned, wanted []webhook.WebhookAccessor
		for _, hook := range planFor(t, interests...).webhooks[installation.Validating] {
			planned = append(planned, webhook.NewMutatingWebhookAccessor("", "", &hook))
		}
		for _, interest := range interests {
			wanted = append(wanted, alone(t, interest))
		}
		for range 60 {
			request := randomRequest(random)
			var want, got []registrationv1.FailurePolicyType
			acceptable, matching := slices.Clone(request.versions), 0
			for i, interest := range interests {
				if request.sentAs(t, wanted[i]) == "" || request.GetResource().Resource == "leases" {
					continue
				}
				if matching++; interest.GetFailClosed() {
					want = []registrationv1.FailurePolicyType{registrationv1.Fail}
				} else if want == nil {
					want = []registrationv1.FailurePolicyType{registrationv1.Ignore}
				}
				named := interest.GetResources()[0].GetVersions()
				acceptable = slices.DeleteFunc(acceptable, func(version string) bool { return named[0] != "*" && !slices.Contains(named, version) })
			}
			if conflicting(interests) && len(request.versions) > 1 {
				continue
			}
			for _, hook := range planned {
				if version := request.sentAs(t, hook); version != "" {
					got = append(got, *hook.GetFailurePolicy())
					if !slices.Contains(acceptable, version) {
						t.Errorf("sent as %s, not %v", version, acceptable)
					}
				}
			}
			if !slices.Equal(got, want) || t.Failed() {
				t.Fatalf("seed %d: called %v, want %v\nrequest: %+v in %v\ninterests: %v", seed, got, want, request.Attributes, request.namespaceLabels, interests)
			}
			if matching > 1 {
				shared++
			}
		}
	}
	if shared < 150 {
		t.Errorf("only %d requests were of interest to several rules", shared)
	}
}

// conflicting recognises rules with no version in common, which the server refuses to load.
func conflicting(interests []*gavelv1.Interest) bool {
	namesOnly := func(version string) bool {
		return slices.ContainsFunc(interests, func(i *gavelv1.Interest) bool {
			return slices.Equal(i.GetResources()[0].GetVersions(), []string{version})
		})
	}
	return namesOnly("v1") && namesOnly("v2")
}

func podInterest(failClosed bool, namespaces, objects string) *gavelv1.Interest {
	return &gavelv1.Interest{
		Phase: gavelv1.Phase_PHASE_VALIDATE, FailClosed: failClosed, NamespaceSelector: namespaces, ObjectSelectors: []string{objects},
		Resources: []*gavelv1.ResourceRule{{Groups: []string{""}, Versions: []string{"v1"}, Resources: []string{"pods"}, Operations: []gavelv1.Operation{1}}},
	}
}

func TestRulesThatAnotherCoversCostNoWebhookAndNoCondition(t *testing.T) {
	widest := podInterest(true, "", "")
	plan := planFor(t, podInterest(false, "", ""), podInterest(true, "a=x", "b"), widest)
	if hooks := plan.webhooks[installation.Validating]; len(hooks) != 1 || len(hooks[0].MatchConditions) != 0 || plan.Fingerprint != planFor(t, widest).Fingerprint {
		t.Errorf("got %v", hooks)
	}
}

func TestTooManySelectorsAreLeftToTheServer(t *testing.T) {
	var interests []*gavelv1.Interest
	for i := range 1000 {
		interests = append(interests, podInterest(true, fmt.Sprint("team-", i), fmt.Sprint("app-", i)))
	}
	hooks := planFor(t, interests...).webhooks[installation.Validating]
	if len(hooks) != 1 || len(hooks[0].NamespaceSelector.MatchExpressions) != 1 || len(hooks[0].ObjectSelector.MatchExpressions) != 0 {
		t.Errorf("got %d webhooks, the first %v", len(hooks), hooks[0])
	}
}

func TestApplyingAPlanReplacesOwnTermsAndKeepsAPlatforms(t *testing.T) {
	configuration := installation.Configurations{}.Blank(installation.Validating)
	planFor(t, podInterest(true, "old", "")).applyTo(configuration)
	hook := &configuration.Webhooks[0]
	hook.NamespaceSelector.MatchExpressions = append(hook.NamespaceSelector.MatchExpressions, term{Key: "managed", Operator: metav1.LabelSelectorOpDoesNotExist})
	hook.MatchConditions = append(hook.MatchConditions, registrationv1.MatchCondition{Name: "platform", Expression: "true"})

	planFor(t, podInterest(true, "new", ""), podInterest(false, "!new", "")).applyTo(configuration)
	for i, own := range []string{"new Exists ()", "new DoesNotExist ()"} {
		hook := configuration.Webhooks[i]
		want := "kubernetes.io/metadata.name NotIn (kube-system), managed DoesNotExist (), " + own
		if got := selector(hook.NamespaceSelector.MatchExpressions).String(); got != want || hook.MatchConditions[0].Name != "platform" {
			t.Errorf("%s has %s and %v", hook.Name, got, hook.MatchConditions)
		}
	}
}
