package register

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"

	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func teamInterest(namespace string, failClosed bool, group, resource string, operations ...gavelv1.Operation) *gavelv1.Interest {
	return &gavelv1.Interest{
		Phase: gavelv1.Phase_PHASE_VALIDATE, FailClosed: failClosed, Namespace: namespace, ObjectSelectors: []string{""},
		NamespaceSelector: corev1.LabelMetadataName + "=" + namespace,
		Resources:         []*gavelv1.ResourceRule{{Groups: []string{group}, Versions: []string{"v1"}, Resources: []string{resource}, Operations: operations, Scope: "Namespaced"}},
	}
}

func randomTeamInterest(random *rand.Rand) *gavelv1.Interest {
	resource := pick(random, [2]string{"", "pods"}, [2]string{"example.com", "widgets"}, [2]string{"example.com", "widgets/scale"})
	return teamInterest(pick(random, "a", "b", "c"), random.IntN(2) == 0, resource[0], resource[1], pick(random, []gavelv1.Operation{1}, []gavelv1.Operation{1, 2})...)
}

type inNamespace struct {
	admission.Attributes
	namespace string
}

func (n inNamespace) GetNamespace() string { return n.namespace }

type call struct {
	policy  registrationv1.FailurePolicyType
	version string
}

func accessors(plan *Plan) (hooks []webhook.WebhookAccessor) {
	for _, hook := range plan.webhooks[installation.Validating] {
		hooks = append(hooks, webhook.NewMutatingWebhookAccessor("", "", &hook))
	}
	return hooks
}

func (r testRequest) calls(t *testing.T, hooks []webhook.WebhookAccessor) (calls []call) {
	for _, hook := range hooks {
		if version := r.sentAs(t, hook); version != "" {
			calls = append(calls, call{*hook.GetFailurePolicy(), version})
		}
	}
	return calls
}

func TestANamespacedRuleChangesOnlyTheCallsForItsOwnRequests(t *testing.T) {
	own := 0
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		cluster := []*gavelv1.Interest{randomInterest(random), randomInterest(random)}[:random.IntN(3)]
		if conflicting(cluster) {
			continue
		}
		var teams []*gavelv1.Interest
		for range 5 {
			teams = append(teams, randomTeamInterest(random))
		}
		without, with := accessors(planFor(t, cluster...)), accessors(planFor(t, slices.Concat(cluster, teams)...))
		for range 80 {
			request, namespace := randomRequest(random), pick(random, "a", "b", "c", "d")
			if request.namespaceLabels != nil {
				request.namespaceLabels = maps.Clone(request.namespaceLabels)
				request.namespaceLabels[corev1.LabelMetadataName] = namespace
			}
			if request.GetNamespace() != "" {
				request.Attributes = inNamespace{request.Attributes, namespace}
			}
			isWanted, isStrict := false, false
			for _, interest := range teams {
				if request.sentAs(t, alone(t, interest)) != "" {
					isWanted, isStrict = true, isStrict || interest.GetFailClosed()
				}
			}
			before, after := request.calls(t, without), request.calls(t, with)
			isRight := slices.Equal(before, after)
			if isWanted {
				own++
				isStrict = isStrict || len(before) > 0 && before[0].policy == registrationv1.Fail
				isRight = len(after) == 1 && (!isStrict || after[0].policy == registrationv1.Fail) && (len(before) == 0 || before[0].version == after[0].version)
			}
			if !isRight {
				t.Fatalf("seed %d: called %v, and without the teams' rules %v\nrequest: %+v in %v\ncluster: %v\nteams: %v", seed, after, before, request.Attributes, request.namespaceLabels, cluster, teams)
			}
		}
	}
	if own < 300 {
		t.Errorf("only %d requests were of interest to a team", own)
	}
}

func TestARuleThatOnlyWarnsFailsOpen(t *testing.T) {
	hooks := planFor(t, teamInterest("a", false, "", "pods", 1)).webhooks[installation.Validating]
	if len(hooks) != 1 || *hooks[0].FailurePolicy != registrationv1.Ignore {
		t.Errorf("got %v", hooks)
	}
}

func TestNamespacedRulesCostNoWebhookWhereTheClustersBringAllRequests(t *testing.T) {
	everywhere := podInterest(true, "", "")
	if planFor(t, everywhere, teamInterest("a", true, "", "pods", 1)).Fingerprint != planFor(t, everywhere).Fingerprint {
		t.Error("the webhooks changed")
	}
}

func TestThousandsOfNamespacesFitInAConfigurationAndLeaveNoTermBehind(t *testing.T) {
	cluster := podInterest(false, "", "")
	interests := []*gavelv1.Interest{cluster}
	for i := range 2000 {
		name := fmt.Sprintf("a-team-with-quite-a-long-name-%04d", i)
		interests = append(interests, teamInterest(name, i%3 > 0, "", "pods", 1), teamInterest(name, i%2 > 0, "example.com", "widgets", 2))
	}
	configuration := installation.Configurations{}.Blank(installation.Validating)
	planFor(t, interests...).applyTo(configuration)
	text, _ := json.Marshal(configuration)
	if len(text) > 1<<20 || len(configuration.Annotations[termsAnnotation]) > 64<<10 || len(configuration.Webhooks) > 5 {
		t.Errorf("%d webhooks take %d bytes, and their record %d", len(configuration.Webhooks), len(text), len(configuration.Annotations[termsAnnotation]))
	}
	planFor(t, cluster).applyTo(configuration)
	if terms := configuration.Webhooks[0].NamespaceSelector.MatchExpressions; len(terms) != 1 {
		t.Errorf("%d terms are left", len(terms))
	}
}
