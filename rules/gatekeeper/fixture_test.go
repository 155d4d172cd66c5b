package gatekeeper_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server/servertest"
)

// The expectations of this package's tests are model-labelled, from Gatekeeper's formats.

const (
	webPod = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}},
  spec: {priority: 9007199254740993, containers: [{name: app, image: "nginx:1"}, {name: log, image: "fluent:latest"}]}}`
	onPods = `match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}`
)

// templateWith defines the kind Check. The arguments are members of flow mappings.
func templateWith(version, validation, target string) string {
	return fmt.Sprintf(`---
{apiVersion: templates.gatekeeper.sh/%s, kind: ConstraintTemplate, metadata: {name: check}, spec: {
  crd: {spec: {names: {kind: Check}, validation: {%s}}}, targets: [{target: admission.k8s.gatekeeper.sh, %s}]}}
`, version, validation, target)
}

func regoOf(rules string) string { return fmt.Sprintf("rego: %q", "package any.name\n"+rules) }

// inRego takes any parameters.
func inRego(rules string) string { return templateWith("v1beta1", "", regoOf(rules)) }

// saying reports the value of a term, unless it is undefined.
func saying(term string) string { return `violation[{"msg": sprintf("%v", [` + term + `])}] { true }` }

func celOf(source string) string { return "{engine: K8sNativeValidation, source: {" + source + "}}" }

func inCEL(source string) string { return templateWith("v1beta1", "", "code: ["+celOf(source)+"]") }

func checkWith(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Check, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

var checkPods = checkWith("a", onPods)

func configWith(spec string) string {
	return "---\n{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: config, namespace: gatekeeper-system}, spec: {" + spec + "}}\n"
}

func syncing(gvks string) string {
	return "---\n{apiVersion: syncset.gatekeeper.sh/v1alpha1, kind: SyncSet, metadata: {name: more}, spec: {gvks: [" + gvks + "]}}\n"
}

// worded gives each finding as "ACTIONS CODE: MESSAGE", and leaves out what is usual: deny and Forbidden.
func worded(decision *gavelv1.Decision) (lines []string) {
	for _, finding := range decision.GetFindings() {
		actions := strings.ToLower(strings.ReplaceAll(fmt.Sprint(finding.GetActions()), "ACTION_", ""))
		line := fmt.Sprintf("%s %s: %s", actions, finding.GetCode(), finding.GetMessage())
		lines = append(lines, strings.TrimPrefix(strings.TrimPrefix(line, "[deny] "), "Forbidden: "))
	}
	return lines
}

type decisionCases map[string]struct {
	policies string
	// request is the creation of webPod, unless it has an object.
	request servertest.Request
	want    []string
}

func (cases decisionCases) run(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if c.request.Object+c.request.OldObject == "" {
				c.request.Object = webPod
			}
			decided := servertest.Decide(t, servertest.New(t, c.policies, gatekeeper.New()), c.request)
			if diff := cmp.Diff(c.want, worded(decided.Decision)); diff != "" {
				t.Errorf("findings (-want +got):\n%s", diff)
			}
		})
	}
}
