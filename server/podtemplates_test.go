package server_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

func customKind(apiVersion, kind string, template ...string) workload.Kind {
	return workload.Kind{GroupVersionKind: schema.FromAPIVersionAndKind(apiVersion, kind), Resource: strings.ToLower(kind) + "s", Template: template}
}

var (
	rollout              = customKind("argoproj.io/v1alpha1", "Rollout", "spec", "template")
	knativeService       = customKind("serving.knative.dev/v1", "Service", "spec", "template")
	knativeConfiguration = customKind("serving.knative.dev/v1", "Configuration", "spec", "template")
	knativeRevision      = customKind("serving.knative.dev/v1", "Revision")
	deepKind             = customKind("example.com/v1", "Pipeline", "spec", "worker", "pod")
)

// knativePod has a container with no name, and fields that a Pod lacks.
const knativePod = "containerConcurrency: 5, timeoutSeconds: 30, containers: [{image: 'shop/web:1', ports: [{containerPort: 8080}]}]"

// knowing adds podTemplates to a rule's settings.
func knowing(rule string, kinds ...workload.Kind) string {
	var items []string
	for _, kind := range kinds {
		items = append(items, fmt.Sprintf("{apiVersion: %s, kind: %s, resource: %s, path: '%s'}", kind.GroupVersion(), kind.Kind, kind.Resource, cmp.Or(strings.Join(kind.Template, "."), ".")))
	}
	return withTemplates(rule, strings.Join(items, ", "))
}

func withTemplates(rule, items string) string {
	return strings.Replace(rule, "settings: {", "settings: {podTemplates: ["+items+"], ", 1)
}

var noHostPID = celRule(onPodSpec(`{code: hostNamespaces, expression: "!has(podSpec.hostPID)"}`))

func TestPodRulesJudgeACustomKindsTemplate(t *testing.T) {
	for _, rule := range []string{baseline(""), noHostPID} {
		engine := withPodRules(t, knowing(rule, rollout, knativeService, deepKind))
		for _, kind := range []workload.Kind{rollout, knativeService, deepKind} {
			expectOutcome(t, engine, newWorkload(kind, "web", knativePod).createdBy("ada"), "allow")
			old := newWorkload(kind, "web", "hostPID: true, "+knativePod)
			if field := expectOutcome(t, engine, old.createdBy("ada"), hostPIDDenied...).GetFindings()[0].GetField(); field != kind.Field("spec") {
				t.Errorf("the field in a %s is %s", kind.Kind, field)
			}
			expectOutcome(t, engine, old.updatedBy("ada", old.with("spec: {replicas: 2}")), hostPIDExisting...)
			expectMessage(t, expectOutcome(t, engine, old.updatedBy("ada", old.restarted()), hostPIDDenied...), "replaces the pods")
		}
		old := newWorkload(rollout, "web", hostPIDPod)
		expectOutcome(t, engine, old.updatedBy("ada", old.with("spec: {restartAt: '2026-01-01T00:00:00Z'}")), hostPIDDenied...)
		expectOutcome(t, engine, old.with("spec: {template: null, workloadRef: {kind: Deployment, name: web}}").createdBy("ada"), "allow")

		toPodSpec := withPodRules(t, withTemplates(rule, "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, resource: rollouts, path: spec.template.spec}"))
		expectMessage(t, expectOutcome(t, toPodSpec, old.createdBy("ada"), "deny", "r Error deny"), "spec.template.spec is no pod template")
	}
}

func TestACustomKindsTemplateIsMutatedAndNotDefaulted(t *testing.T) {
	for _, mutation := range []string{
		`{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{runtimeClassName: 'gvisor'}}"}}`,
		`{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/runtimeClassName', value: 'gvisor'}]"}}`,
	} {
		engine := withPodRules(t, knowing(celRule("settings: {appliesTo: podSpec, mutations: ["+mutation+"]}"), rollout, knativeService, knativeRevision))
		service := newWorkload(knativeService, "web", knativePod)
		for _, each := range []stored{newWorkload(rollout, "web", cleanPod), service, service.make(knativeRevision)} {
			want := `[{"op":"add","path":"/` + strings.ReplaceAll(each.kind.Field("spec"), ".", "/") + `/runtimeClassName","value":"gvisor"}]`
			if got := expectOutcome(t, engine, each.createdBy("ada"), "allow").GetJsonPatch(); got != want {
				t.Errorf("the patch of a %s is %s, want %s", each.kind.Kind, got, want)
			}
			if got := expectOutcome(t, engine, each.updatedBy("ada", each.with("metadata: {labels: {a: b}}")), "allow").GetJsonPatch(); got != "" {
				t.Errorf("relabelling a %s gives the patch %s", each.kind.Kind, got)
			}
		}
		description, err := engine.Describe(t.Context(), &gavelv1.DescribeRequest{})
		if len(description.GetReads()) > 0 || err != nil {
			t.Errorf("it reads %v: %v", description.GetReads(), err)
		}
	}
}

func TestACustomKindPassesOnItsExceptionsAndItsAge(t *testing.T) {
	const operator = "system:serviceaccount:operators:controller"
	argo := newWorkload(rollout, "agent", hostPIDPod)
	service := newWorkload(knativeService, "agent", "hostPID: true, "+knativePod)
	configuration := service.make(knativeConfiguration).with("metadata: {name: agent, generateName: null}")
	revision := configuration.make(knativeRevision)
	deployment := revision.make(workload.Deployment).withTemplate("spec: {containerConcurrency: null, timeoutSeconds: null, " +
		"containers: [{name: user-container, image: 'shop/web:1'}, {name: queue-proxy, image: queue}]}")
	for _, family := range [][]stored{
		append([]stored{argo}, argo.make(workload.ReplicaSet).family()...),
		slices.Concat([]stored{service, configuration, revision}, deployment.family()),
	} {
		for policies, want := range map[string][]string{
			baseline("") + exceptAgent(family[0].kind, ""): hostPIDExcused,
			noHostPID + exceptAgent(family[0].kind, ""):    hostPIDExcused,
			baseline(allowPods):                            hostPIDExisting,
		} {
			options := servertest.Options(t, knowing(policies, rollout, knativeService, knativeConfiguration, knativeRevision), podsecurity.New(), cel.New())
			options.Controllers = []string{workload.KubeControllerManager, operator}
			engine, err := server.New(options)
			if err != nil {
				t.Fatal(err)
			}
			for i, made := range family[1:] {
				writer := controllerManager
				if family[i].kind.IsCustom() {
					writer = operator
				}
				expectOutcome(t, engine, made.createdBy(writer, family...), want...)
				expectOutcome(t, engine, made.createdBy("ada", family...), hostPIDDenied...)
			}
		}
	}
}

func TestMistakesInPodTemplates(t *testing.T) {
	const (
		item       = "apiVersion: argoproj.io/v1alpha1, kind: Rollout"
		definition = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.argoproj.io}, spec: {group: argoproj.io, scope: Namespaced,
  names: {kind: Rollout, plural: rollouts}, versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
    properties: {spec: {type: object, properties: {template: {type: object, properties: {spec: {type: object, properties: {hostPID: {type: boolean}}}}}}}}}}}]}}
`
	)
	with := func(items string) string { return withTemplates(baseline(""), items) }
	for policies, want := range map[string]string{
		with("{" + item + "}"):                                                      "give the kind's plural",
		with("{" + item + ", resource: Rollouts}"):                                  "in lower case",
		with("{apiVersion: argoproj.io, kind: Rollout, resource: rollouts}"):        "a group and a version",
		with("{apiVersion: apps/v1, kind: Deployment, resource: deployments}"):      "already knows",
		with("{" + item + ", resource: rollouts, path: 'spec.steps[*].pod'}"):       "keys with dots",
		with("{"+item+", resource: rollout}") + definition:                          `has the plural "rollouts"`,
		with("{"+item+", path: spec.podTemplate}") + definition:                     "has no spec.podTemplate",
		with("{"+item+", path: spec.template.spec}") + definition:                   "has no spec.template.spec.spec",
		knowing(strings.Replace(noHostPID, "appliesTo: podSpec, ", "", 1), rollout): "needs appliesTo: podSpec",
	} {
		if _, err := server.New(servertest.Options(t, policies, podsecurity.New(), cel.New())); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", policies, err, want)
		}
	}
	expectOutcome(t, withPodRules(t, with("{"+item+"}"), definition), newWorkload(rollout, "web", hostPIDPod).createdBy("ada"), hostPIDDenied...)
}
