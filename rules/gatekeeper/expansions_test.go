package gatekeeper_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server/servertest"
)

// echoTemplate's message is the JSON of the review's parts at some paths. One that is missing is null.
const echoTemplate = `---
apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: echo}
spec:
  crd: {spec: {names: {kind: Echo}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package echo
        violation[{"msg": json.marshal([object.get(input.review, split(path, "."), null) | path := input.parameters.paths[_]])}] { true }
`

const (
	webDeployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: Web, namespace: shop}, spec: {template: {metadata: {labels: {app: web}}, spec: {hostname: a}}}}"
	nightlyJob    = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: shop}, spec: {jobTemplate: {spec: {template: {spec: {}}}}}}"
)

func echoing(name, match, paths string) string {
	return fmt.Sprintf("---\n{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Echo, metadata: {name: %s}, spec: {match: {%s}, parameters: {paths: [%s]}}}\n", name, match, paths)
}

// expanding takes kinds as "GROUP/KIND".
func expanding(name, parent, source, child, more string) string {
	parentGroup, parentKind, _ := strings.Cut(parent, "/")
	childGroup, childKind, _ := strings.Cut(child, "/")
	return fmt.Sprintf("---\n{apiVersion: expansion.gatekeeper.sh/v1beta1, kind: ExpansionTemplate, metadata: {name: %s}, spec: "+
		"{applyTo: [{groups: [%q], versions: [v1], kinds: [%s]}], templateSource: %q, generatedGVK: {group: %q, version: v1, kind: %q}, %s}}\n",
		name, parentGroup, parentKind, source, childGroup, childKind, more)
}

func TestExpansion(t *testing.T) {
	const ofPods = "kinds: [{apiGroups: [''], kinds: [Pod]}]"
	pods := expanding("pods", "apps/Deployment", "spec.template", "/Pod", "")
	created, user := servertest.Request{Object: webDeployment, State: goldShop}, &gavelv1.User{Name: "ann"}
	for _, c := range []struct {
		name, policies string
		request        servertest.Request
		want           []string
	}{
		{"the child", pods + echoing("a", ofPods, "object, kind, name, namespace"), created, []string{
			`[ACTION_DENY] [Implied by pods] [{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"app":"web"},"name":"web-pod","namespace":"shop",` +
				`"ownerReferences":[{"apiVersion":"apps/v1","kind":"Deployment","name":"Web","uid":""}]},"spec":{"hostname":"a"}},{"group":"","kind":"Pod","version":"v1"},"web-pod","shop"]`,
		}},
		{
			"an update has no user and no old object", pods + echoing("a", "", "operation, userInfo.username, oldObject.kind"),
			servertest.Request{Object: webDeployment, OldObject: webDeployment, User: user},
			[]string{`[ACTION_DENY] ["UPDATE","ann","Deployment"]`, `[ACTION_DENY] [Implied by pods] ["UPDATE",null,null]`},
		},
		{
			"a source that is already the child", pods + echoing("a", ofPods, "object.kind"),
			servertest.Request{Object: "{apiVersion: apps/v1, kind: Deployment, metadata: {generateName: a, namespace: shop}, spec: {template: {apiVersion: v1, kind: Pod, metadata: {name: -pod, namespace: shop}}}}"},
			[]string{`[ACTION_DENY] [Implied by pods] ["Pod"]`},
		},
		{"source Original", pods + echoing("a", "source: Original", "name"), created, []string{`[ACTION_DENY] ["Web"]`}},
		{"source Generated", pods + echoing("a", "source: Generated", "name"), created, []string{`[ACTION_DENY] [Implied by pods] ["web-pod"]`}},
		{"the child's own labels are matched", pods + echoing("a", "labelSelector: {matchLabels: {app: web}}", "name"), created, []string{`[ACTION_DENY] [Implied by pods] ["web-pod"]`}},
		{
			"the action is overridden for children alone", expanding("pods", "apps/Deployment", "spec.template", "/Pod", "enforcementAction: warn") + echoing("a", "", "name"),
			created, []string{`[ACTION_DENY] ["Web"]`, `[ACTION_WARN] [Implied by pods] ["web-pod"]`},
		},
		{
			"children are mutated as Generated, until they settle",
			pods + chain + labelling("g", "source: Generated, namespaceSelector: {matchLabels: {tier: gold}}") + labelling("o", "source: Original") + echoing("a", ofPods, "object.metadata.labels"),
			created, []string{`[ACTION_DENY] [Implied by pods] [{"a":"x","app":"web","b":"x","c":"x","g":"x"}]`},
		},
		{
			"a mutated child is expanded in turn",
			expanding("jobs", "batch/CronJob", "spec.jobTemplate", "batch/Job", "enforcementAction: dryrun") + expanding("pods", "batch/Job", "spec.template", "/Pod", "") +
				mutatorOf("Assign/a", "{applyTo: [{groups: [batch], versions: [v1], kinds: [Job]}], location: spec.template.spec.hostname, parameters: {assign: {fromMetadata: {field: name}}}}") +
				echoing("a", ofPods, "name, object.spec.hostname"),
			servertest.Request{Object: nightlyJob}, []string{`[ACTION_DENY] [Implied by pods] ["nightly-job-pod","nightly-job"]`},
		},
		{"another version is not expanded", pods + echoing("a", ofPods, "name"), servertest.Request{Object: strings.Replace(webDeployment, "apps/v1", "apps/v1beta2", 1), Target: &gavelv1.Target{Group: "apps", Version: "v1beta2", Resource: "deployments"}}, nil},
		{
			"a missing source is an error", expanding("pods", "apps/Deployment", "spec.pod", "/Pod", "") + echoing("a", ofPods, "name"),
			created, []string{`[ACTION_DENY] ExpansionTemplate "pods": the Deployment has no map at spec.pod`},
		},
		{
			"so is a mutator's failure",
			pods + mutatorOf("Assign/a", "{"+toPods+", location: spec.hostname.a, parameters: {assign: {value: a}}}") + echoing("a", ofPods, "name"),
			created, []string{`[ACTION_DENY] ExpansionTemplate "pods": Assign/a: spec.hostname is not a map`},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got []string
			for _, finding := range servertest.Decide(t, servertest.New(t, echoTemplate+c.policies, gatekeeper.New()), c.request).Decision.GetFindings() {
				got = append(got, fmt.Sprint(finding.GetActions(), " ", finding.GetMessage()))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestEachConstraintLacksTheFactThatASharedChildNeeds(t *testing.T) {
	policies := echoTemplate + expanding("pods", "apps/Deployment", "spec.template", "/Pod", "") +
		labelling("g", "source: Generated, namespaceSelector: {matchLabels: {tier: gold}}") + echoing("a", "source: Generated", "name") + echoing("b", "source: Generated", "name")
	decided, err := gavel.NewClient(servertest.New(t, policies, gatekeeper.New()), nil).Decide(t.Context(), &gavelv1.DecideRequest{
		Admission: &gavelv1.Admission{Object: &gavelv1.Object{Form: &gavelv1.Object_Json{Json: objectIn(t, webDeployment).JSON()}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if findings := decided.Decision.GetFindings(); len(findings) != 2 || !findings[0].GetUnknown() || !findings[1].GetUnknown() {
		t.Errorf("got %v, want both unknown", findings)
	}
}

func TestMistakesInExpansionTemplates(t *testing.T) {
	sound := expanding("sound", "apps/Deployment", "spec.template", "batch/Job", "")
	expectProblems(t, sound+expanding("a", "batch/Job", "", "/", "enforcementAction: scoped"),
		"4: error: ... spec.templateSource: Required", "4: error: ... spec.generatedGVK.kind: Required", "4: error: ... spec.enforcementAction")
	expectProblems(t, sound+expanding("a", "batch/Job", "spec", "batch/Job", ""), "4: error: ... Job would be expanded without end, by a")
	expectProblems(t, sound+expanding("a", "batch/Job", "spec", "/Pod", "")+expanding("b", "/Pod", "spec", "batch/Job", ""),
		"4: error: ... without end, by a, b", "6: error: ... without end, by a, b")
}
