package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestCheckJudgesEachItemOfAList(t *testing.T) {
	file := saved(t, "list.yaml", "apiVersion: v1\nkind: List\nitems:\n- "+podWith("name: good", goodContainer)+"\n- "+podWith("name: bad", privilegedContainer))
	results := runCLI(t, "check", "-p", cliPolicies, "-o", "json", file).exits(1).
		gives("allow Pod default/good", "deny Pod default/bad baseline").results()
	if want := file + ":5"; results[1].Source != want {
		t.Errorf("the source is %s, want %s", results[1].Source, want)
	}
}

func TestCheckLoadsPoliciesExportedFromACluster(t *testing.T) {
	exported := saved(t, "exported.yaml", `apiVersion: v1
items:
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    creationTimestamp: "2026-01-01T00:00:00Z"
    generation: 2
    managedFields: [{manager: kubectl, operation: Update, fieldsType: FieldsV1, fieldsV1: {"f:spec": {}}}]
    name: never
    resourceVersion: "812"
    uid: 6f1c1b5e-0000-4000-8000-000000000001
  spec:
    failurePolicy: Fail
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}]
    validations: [{expression: "false"}]
  status: {observedGeneration: 2, typeChecking: {}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: never, resourceVersion: "813", generation: 1}
  spec: {policyName: never, validationActions: [Deny]}
kind: List
metadata: {resourceVersion: ""}`)
	pod := saved(t, "pod.yaml", podWith("name: web", goodContainer))
	runCLI(t, "check", "-p", exported, "-o", "json", pod).exits(1).gives("deny Pod default/web never")
	runCLI(t, "check", "-p", saved(t, "empty.yaml"), pod).exits(2).says("no policies")
}

func TestCheckReadsFilesAsTheyAreSaved(t *testing.T) {
	good, bad := podWith("name: good", goodContainer), podWith("name: bad", privilegedContainer)
	asJSON := func(name string, privileged bool) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q},"spec":{"containers":[`+
			`{"name":"app","image":"registry.example.com/app:1","securityContext":{"privileged":%t}}]}}`, name, privileged)
	}
	for name, text := range map[string]string{
		"Helm's empty documents": "---\n# Source: shop/templates/off.yaml\n---\n\n---\n# Source: a.yaml\n" + good + "\n---\n" + bad + "\n---\n",
		"CRLF":                   good + "\r\n---\r\n" + bad + "\r\n",
		"a byte-order mark":      "\uFEFF" + good + "\n---\n" + bad,
		"JSON objects in a row":  asJSON("good", false) + asJSON("bad", true),
	} {
		t.Run(name, func(t *testing.T) {
			cliOptions{stdin: text}.run(t, "check", "-p", cliPolicies, "-o", "json", "-").exits(1).
				gives("allow Pod default/good", "deny Pod default/bad baseline")
		})
	}
}

func TestCheckJudgesTheLastValueOfARepeatedKey(t *testing.T) {
	file := saved(t, "pod.yaml", podWith("name: web", goodContainer+", securityContext: {privileged: false,\n  privileged: true}"))
	runCLI(t, "check", "-p", cliPolicies, "-o", "json", file).exits(1).gives("deny Pod default/web baseline").
		says(file + ":2: warning: duplicate key spec.containers[0].securityContext.privileged")

	policy := saved(t, "rule.yaml", "apiVersion: gavel.dev/v1\nkind: Rule\nmetadata: {name: a}\nspec:\n  module: pod-security\n  mode: enforce\n  mode: audit")
	runCLI(t, "check", "-p", policy, file).exits(2).says(policy+":7", "repeated")
}

func TestCheckJudgesTheRestAfterABrokenDocument(t *testing.T) {
	for name, test := range map[string]struct{ document, says string }{
		"bad YAML":         {"kind: [Pod", "invalid YAML"},
		"no kind":          {"{apiVersion: v1}", "kind is missing"},
		"a wrong type":     {podWith("name: a", "image: 5"), "spec.containers[0].image"},
		"a misspelt kind":  {"{apiVersion: v1, kind: pod, metadata: {name: a}}", `did you mean "Pod"?`},
		"a misspelt group": {"{apiVersion: app/v1, kind: Deployment, metadata: {name: a}}", `did you mean apiVersion "apps/v1"?`},
		"an empty review":  {"{apiVersion: admission.k8s.io/v1, kind: AdmissionReview}", "no request"},
	} {
		t.Run(name, func(t *testing.T) {
			file := saved(t, "app.yaml", podWith("name: first", foreignContainer), test.document, podWith("name: last", goodContainer))
			runCLI(t, "check", "-p", cliPolicies, "-o", "json", file).exits(2).
				gives("deny Pod default/first images", "allow Pod default/last").says(file+":3: error: ", test.says)
		})
	}
}

func TestCheckRefusesBadUsage(t *testing.T) {
	pod := saved(t, "pod.yaml", podWith("name: web", goodContainer))
	for says, args := range map[string][]string{
		"no policies":           {pod},
		"name a file or folder": {"-p", cliPolicies},
		"no objects":            {"-p", cliPolicies, saved(t, "empty.yaml", "# nothing")},
		"missing.yaml":          {"-p", cliPolicies, pod, "missing.yaml"},
		"missing-state.yaml":    {"-p", cliPolicies, "--state", "missing-state.yaml", pod},
		"missing-old.yaml":      {"-p", cliPolicies, "--old", "missing-old.yaml", pod},
		"only once":             {"-p", cliPolicies, "--old", "-", "-"},
		"expected one of text":  {"-p", cliPolicies, "-o", "yaml", pod},
		"such as 2027-03-01":    {"-p", cliPolicies, "--now", "tomorrow", pod},
	} {
		runCLI(t, append([]string{"check"}, args...)...).exits(2).says(says)
	}
}

func TestCheckPointsAtTheFieldsLine(t *testing.T) {
	probe := probeModule{validate: findingOf("spec.containers[1].image", "no")}
	file := saved(t, "pod.yaml", strings.Join([]string{
		"apiVersion: v1", "kind: Pod", "metadata: {name: web}", "spec:", "  containers:", "  - {name: a, image: a}", "  - name: b", "    image: b",
	}, "\n"))
	probe.run(t, "check", "-p", saved(t, "rule.yaml", probeRule), file).exits(1).
		says("deny    Pod default/web  "+file+":1", "probe: spec.containers[1].image: no  "+file+":8", "1 object: 0 allowed, 1 denied")
}

func TestCheckWarnsOfAPolicyAmongTheManifests(t *testing.T) {
	runCLI(t, "check", "-p", cliPolicies, saved(t, "more.yaml", hostsRule, validatingPolicy("", "pods", requiring("false")))).exits(0).
		says(`more.yaml:1: warning: Rule "hosts" is judged as a manifest`, `ValidatingAdmissionPolicy "pods" is judged as a manifest`)
	runCLI(t, "check", "-p", cliPolicies, cliPolicies).omits("is judged as a manifest")
}

func TestCheckTakesCRDsFromPipedPolicies(t *testing.T) {
	widget := saved(t, "widget.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {}}")
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	go func() {
		_, _ = fmt.Fprintf(writer, "---\n%s\n---\n%s", widgetCRD, validatingPolicy("example.com", "widgets", requiring("!has(object.spec.size)")))
		_ = writer.Close()
	}()
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	runCLI(t, "check", "-p", fmt.Sprintf("/dev/fd/%d", reader.Fd()), "-o", "json", widget).exits(1).gives("deny Widget default/w widgets")
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestCheckWarnsOfAQuotaThatTheStateLacks(t *testing.T) {
	rule, quota := saved(t, "rule.yaml", quotaRule), saved(t, "quota.yaml", podQuota("default", 1))
	runCLI(t, "check", "-p", rule, "--state", saved(t, "empty.yaml"), quota).exits(0).says(`"team" is judged as a manifest`, "--state")
	runCLI(t, "check", "-p", rule, "--state", quota, quota).exits(0).omits("warning")
}

func TestCheckRefusesAMisspeltReview(t *testing.T) {
	for header, remedy := range map[string]string{
		"apiVersion: admission/v1, kind: AdmissionReview":       "admission.k8s.io/v1",
		"apiVersion: admission.k8s.io/v1, kind: AdmisionReview": "not AdmissionReview",
	} {
		review := saved(t, "review.yaml", "{"+header+", request: {uid: u, operation: CREATE, object: "+podWith("name: web", privilegedContainer)+"}}")
		runCLI(t, "check", "-p", cliPolicies, review).exits(2).says("review.yaml:1: error:", remedy)
	}
}
