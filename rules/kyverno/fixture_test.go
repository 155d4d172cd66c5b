package kyverno_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/kyverno"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

// The expectations of this package's tests are model-labelled, from Kyverno's formats.

const (
	podSpec       = `{containers: [{name: app, image: "nginx:1"}]}`
	webPod        = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}}, spec: ` + podSpec + `}`
	webDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, labels: {app: outer}},
  spec: {template: {metadata: {labels: {app: web}}, spec: ` + podSpec + `}}}`
	webCronJob = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: web, namespace: shop}, spec: {jobTemplate: {spec: {template: {spec: ` + podSpec + `}}}}}`
	podRule    = `apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]`
)

var testTime = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// document is named NAME or NAMESPACE/NAME. The spec is members of a flow mapping.
func document(kind, name, spec string) string {
	metadata := "name: " + name
	if namespace, name, has := strings.Cut(name, "/"); has {
		metadata = "name: " + name + ", namespace: " + namespace
	}
	if kind != "PolicyException" && !strings.Contains(spec, "matchConstraints") {
		spec = "matchConstraints: {resourceRules: [{" + podRule + "}]}, " + spec
	}
	return fmt.Sprintf("---\n{apiVersion: policies.kyverno.io/v1, kind: %s, metadata: {%s}, spec: {%s}}\n", kind, metadata, spec)
}

func validating(spec string) string { return document("ValidatingPolicy", "p", spec) }

func mutating(spec string) string { return document("MutatingPolicy", "p", spec) }

func excepting(name, kind, spec string) string {
	return document("PolicyException", name, "policyRefs: [{name: p, kind: "+kind+"}], "+spec)
}

// saying fails with the value of an expression.
func saying(expression string) string {
	return fmt.Sprintf(`validations: [{expression: "false", messageExpression: %q}]`, "string("+expression+")")
}

func requiring(expression string) string {
	return fmt.Sprintf("validations: [{expression: %q}]", expression)
}

func when(expressions ...string) string {
	for i, expression := range expressions {
		expressions[i] = fmt.Sprintf("{name: condition %d, expression: %q}", i, expression)
	}
	return "matchConditions: [" + strings.Join(expressions, ", ") + "], "
}

// patching takes an ApplyConfiguration for what starts with Object, and otherwise a JSONPatch.
func patching(expressions ...string) string {
	for i, expression := range expressions {
		form := "{patchType: JSONPatch, jsonPatch: {expression: %q}}"
		if strings.HasPrefix(expression, "Object") {
			form = "{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}"
		}
		expressions[i] = fmt.Sprintf(form, expression)
	}
	return "mutations: [" + strings.Join(expressions, ", ") + "]"
}

func labelling(key, value string) string {
	return fmt.Sprintf("Object{metadata: Object.metadata{labels: {'%s': string(%s)}}}", key, value)
}

// worded gives each finding as "ACTIONS MESSAGE", without a lone deny, and then the patch.
func worded(decision *gavelv1.Decision) (lines []string) {
	for _, finding := range decision.GetFindings() {
		actions := strings.ToLower(strings.ReplaceAll(fmt.Sprint(finding.GetActions()), "ACTION_", ""))
		lines = append(lines, strings.TrimPrefix(actions+" "+finding.GetMessage(), "[deny] "))
	}
	if patch := decision.GetJsonPatch(); len(patch) > 0 {
		lines = append(lines, strings.ReplaceAll(patch, `"`, ""))
	}
	return lines
}

type decisionCase struct {
	policies string
	// request is the creation of webPod, unless it has an object.
	request servertest.Request
	// want has a line for each of worded's.
	want string
}

type decisionCases map[string]decisionCase

// run holds both evaluators to each case.
func (cases decisionCases) run(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if c.request.Now = testTime; c.request.Object+c.request.OldObject == "" {
				c.request.Object = webPod
			}
			for _, referenceOnly := range []bool{false, true} {
				options := servertest.Options(t, c.policies, kyverno.New())
				options.CEL = rules.CELOptions{ReferenceOnly: referenceOnly}
				engine, err := server.New(options)
				if err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(c.want, strings.Join(worded(servertest.Decide(t, engine, c.request).Decision), "\n")); diff != "" {
					t.Errorf("on the reference only: %t (-want +got):\n%s", referenceOnly, diff)
				}
			}
		})
	}
}

func of(object string) servertest.Request { return servertest.Request{Object: object} }
