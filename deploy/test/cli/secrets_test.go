package cli

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

func TestCheckNeverPrintsASecretsValues(t *testing.T) {
	const password, rotated = "hunter2-correct-horse", "rotated-battery-staple"
	encoded := base64.StdEncoding.EncodeToString
	leaky := probeModule{
		mutate: func(object *unstructured.Unstructured) {
			_ = unstructured.SetNestedField(object.Object, encoded([]byte(rotated)), "data", "password")
		},
		validate: func(request *rules.Request) []rules.Finding {
			return []rules.Finding{{
				Message:  "was " + password + ", is " + request.Object.Text("data", "password"),
				Evidence: []rules.Evidence{{Expression: "prefix", Value: password[:9]}},
			}}
		},
	}
	secret := saved(t, "secret.yaml", `{apiVersion: v1, kind: Secret, stringData: {password: `+password+`}, metadata: {name: db,
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"data":{"earlier":"b2xkZXItdmFsdWU="}}'}}}`)
	for _, format := range []string{"text", "json", "sarif", "junit"} {
		leaky.run(t, "check", "-p", saved(t, "rule.yaml", probeRule), "--explain", "-o", format, secret).exits(1).says("was [redacted], is [redacted]").
			omits(password[:9], rotated, encoded([]byte(password)), encoded([]byte(rotated)), "b2xkZXItdmFsdWU")
	}
}

func TestCheckHidesASecretsValueThatARuleCopies(t *testing.T) {
	const token = "hunter2-correct-horse"
	copies := probeModule{mutate: func(object *unstructured.Unstructured) {
		object.SetAnnotations(map[string]string{"authorization": "Bearer " + token})
	}}
	policies := saved(t, "policies.yaml", probeRule,
		"{apiVersion: v1, kind: Secret, metadata: {name: api}, stringData: {host: registry.example.com, token: "+token+"}}")
	pod := saved(t, "pod.yaml", podWith("name: web", goodContainer))
	copies.run(t, "check", "-p", policies, pod).exits(0).says("Bearer [redacted]").omits(token)
	copies.run(t, "check", "-p", policies, "-o", "json", pod).exits(0).says("Bearer [redacted]", "[redacted]/app:1").omits(token, "registry.example.com")
}

func TestExplainKeepsACopiedSecretValueOutOfItsTest(t *testing.T) {
	const token = "hunter2-correct-horse"
	policies := saved(t, "policies.yaml", probeRule, "{apiVersion: v1, kind: Secret, metadata: {name: api}, stringData: {token: "+token+"}}")
	for note, isKept := range map[string]bool{token: false, "harmless": true} {
		annotates := probeModule{mutate: func(object *unstructured.Unstructured) { object.SetAnnotations(map[string]string{"note": note}) }}
		folder := t.TempDir()
		annotates.run(t, "explain", "a1", "-p", policies, "--to-test", folder, saved(t, "audit.log", createdPod)).exits(0).omits(token)
		written, err := os.ReadFile(filepath.Join(folder, "decision-a1.yaml"))
		if err != nil || strings.Contains(string(written), note) != isKept {
			t.Errorf("%q should be in the test: %v; got %v and\n%s", note, isKept, err, written)
		}
		annotates.run(t, "test", folder).exits(0)
	}
}

func TestExplainKeepsAValueThatWasCopiedEarlierOutOfItsTest(t *testing.T) {
	policies, folder := saved(t, "policies.yaml", probeRule, apiKeySecret), t.TempDir()
	refuses := probeModule{validate: findingOf("", "no")}
	log := saved(t, "audit.log", strings.Replace(createdPod, `{"name":"web"}`, `{"name":"web","annotations":{"copy":"key `+apiKey+`"}}`, 1))
	refuses.run(t, "explain", "a1", "-p", policies, "--to-test", folder, log).exits(0).omits(apiKey)
	if written, err := os.ReadFile(filepath.Join(folder, "decision-a1.yaml")); err != nil || !strings.Contains(string(written), "key [redacted]") || strings.Contains(string(written), apiKey) {
		t.Errorf("got %v and\n%s", err, written)
	}
	refuses.run(t, "test", folder).exits(0)
}

const apiKey = "Zq81xK-open-sesame-77"

var (
	apiKeySecret = "{apiVersion: v1, kind: Secret, metadata: {name: api, namespace: default}, stringData: {key: " + apiKey + "}}"
	// The last is what the key adds to an HTTP basic credential.
	apiKeySpellings = []string{apiKey[:10], strings.ToUpper(apiKey[:10]), base64Of(apiKey)[:12], base64Of("ada:" + apiKey)[8:20]}
	// leaksAPIKey puts the key wherever a rule can, whole, cut short and encoded.
	leaksAPIKey = probeModule{
		mutate: func(object *unstructured.Unstructured) {
			object.SetAnnotations(map[string]string{"authorization": "Basic " + base64Of("ada:"+apiKey), "copy": apiKey})
		},
		validate: func(*rules.Request) []rules.Finding {
			return []rules.Finding{{
				Field: "data." + apiKey, Message: "saw " + strings.ToUpper(apiKey[:12]) + " and " + base64Of(apiKey),
				Evidence: []rules.Evidence{{Expression: "key", Value: apiKey}},
			}}
		},
	}
)

func base64Of(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// redacts also makes sure that the rule's words were printed at all.
func (r cliRun) redacts() cliRun {
	r.t.Helper()
	return r.says("saw [redacted] and [redacted]").omits(apiKeySpellings...)
}

func TestNoOutputHoldsACredential(t *testing.T) {
	secretJSON := `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"api"},"data":{"key":"` + base64Of(apiKey) + `"}}`
	for name, c := range map[string]struct{ object, param string }{
		"a Secret":           {object: secretJSON},
		"a Secret in params": {object: `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"api"},"data":{"own":"` + apiKey + `"}}`, param: apiKeySecret},
		"an embedded Secret": {object: `{"apiVersion":"example.com/v1","kind":"Work","metadata":{"name":"api"},"spec":{"manifests":[` + secretJSON + `]}}`},
		"a TokenReview":      {object: `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","metadata":{"name":"api"},"spec":{"token":"` + apiKey + `"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			work := strings.NewReplacer("Widget", "Work", "widgets", "works", "spec: {type: object,", "spec: {type: object, x-kubernetes-preserve-unknown-fields: true,")
			policies := saved(t, "policies.yaml", probeRule, work.Replace(widgetCRD), c.param)
			judged := c.object
			if name == "a TokenReview" {
				// As a manifest it is not judged, since the adapter's webhooks leave it out.
				judged = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"CREATE",` +
					`"resource":{"group":"authentication.k8s.io","version":"v1","resource":"tokenreviews"},"object":` + c.object + "}}"
			}
			for _, format := range []string{"text", "json", "sarif", "junit"} {
				leaksAPIKey.run(t, "check", "-p", policies, "--explain", "-o", format, saved(t, "object.json", judged)).exits(1).redacts()
			}

			failing := saved(t, "test.yaml", testFile(t, "", fmt.Sprintf("name: a, object: %s, expect: {verdict: allow, changed: false, object: %s}", judged, c.object)))
			for _, format := range []string{"text", "junit"} {
				leaksAPIKey.run(t, "test", "-p", policies, "-o", format, failing).exits(1).redacts().says("object (- expected, + got)")
			}

			envelope, _, _ := strings.Cut(createdPod, `"requestObject":`)
			log := saved(t, "audit.log", strings.Replace(envelope, `"pods"`, `"things"`, 1)+`"requestObject":`+c.object+"}")
			for _, format := range []string{"text", "json"} {
				leaksAPIKey.run(t, "explain", "a1", "-p", policies, "-o", format, log).exits(0).redacts()
			}
			for _, format := range []string{"text", "json", "markdown"} {
				leaksAPIKey.run(t, "replay", "-p", policies, "-o", format, log).exits(1).redacts()
			}
			if c.param == "" {
				leaksAPIKey.run(t, "explain", "a1", "-p", policies, "--to-test", t.TempDir(), log).exits(2).says("a test file must not")
			}
		})
	}
}

func testAuditRedacts(t *testing.T, cluster *testcluster.Cluster) {
	kubectlOrFail(t, cluster, "---\n"+apiKeySecret, "create", "-f", "-")
	policies := saved(t, "rule.yaml", strings.Replace(probeRule, "module: probe",
		`module: probe, match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}`, 1))
	audit := []string{"audit", "--kubeconfig", cluster.Kubeconfig, "-p", policies, "-n", "default"}
	for _, format := range []string{"text", "json", "sarif", "junit", "policyreport", "html"} {
		leaksAPIKey.run(t, append(audit, "-o", format)...).exits(1).redacts()
	}
	baseline := leaksAPIKey.run(t, append(audit, "-o", "json")...).stdout
	leaksAPIKey.run(t, append(audit, "--baseline", saved(t, "baseline.json", baseline))...).exits(0)
	// An earlier release left more of a finding unredacted.
	baseline = strings.NewReplacer("saw [redacted] and [redacted]", "saw "+strings.ToUpper(apiKey[:12])+" and "+base64Of(apiKey), "data.[redacted]", "data."+apiKey).Replace(baseline)
	leaksAPIKey.run(t, append(audit, "--baseline", saved(t, "baseline.json", baseline))...).exits(0)
}

func TestTestMatchesWordsThatASecretHappensToHold(t *testing.T) {
	refuses := probeModule{validate: findingOf("data.password", "the password is short")}
	secret := "object: {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: password1}}"
	expecting := func(finding string) cliRun {
		test := testFile(t, "", "name: a, "+secret+", expect: {findings: [{rule: probe, "+finding+"}]}")
		return refuses.run(t, "test", "-p", saved(t, "rule.yaml", probeRule), saved(t, "test.yaml", test))
	}
	expecting("field: data.password, message: the password is short").exits(0)
	expecting(`field: "data.[redacted]", message: "the [redacted] is short"`).exits(0)
	expecting("message: is long").exits(1).says("the [redacted] is short")
}

// The errors quote pieces too short for the command's own redaction to find, so they are as a denial would have them.
func TestNoErrorQuotesACredential(t *testing.T) {
	const (
		match   = `{resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]}`
		head    = "---\n{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: p}, "
		rule    = "---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: cel, match: " + match + ", "
		failing = `"object.metadata[VALUE.substring(0, 6)] == 1"`
	)
	policy := func(kind, binding, spec string) string {
		return head + "kind: " + kind + ", spec: {PARAMKIND matchConstraints: " + match + ", " + spec + "}}\n" +
			head + "kind: " + kind + "Binding, spec: {PARAMREF policyName: p, " + binding + "}}\n"
	}
	validating := func(spec string) string {
		return policy("ValidatingAdmissionPolicy", "validationActions: [Deny]", spec)
	}
	mutating := func(patch string) string {
		return policy("MutatingAdmissionPolicy", "", `reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{`+patch+`}]"}}]`)
	}
	policies := map[string]string{
		"a Rule's condition":      rule + "matchConditions: [{name: c, expression: " + failing + "}], settings: {validations: [{expression: 'true'}]}}}",
		"a Rule's validation":     rule + "settings: {validations: [{expression: " + failing + "}]}}}",
		"a policy's condition":    validating("matchConditions: [{name: c, expression: " + failing + "}], validations: [{expression: 'true'}]"),
		"a policy's validation":   validating("validations: [{expression: " + failing + "}]"),
		"a policy's variable":     validating("variables: [{name: v, expression: " + failing + "}], validations: [{expression: variables.v}]"),
		"a policy's annotation":   validating(`auditAnnotations: [{key: k, valueExpression: "string(object.metadata[VALUE.substring(0, 6)])"}]`),
		"a patch that cannot be":  mutating("op: 'remove', path: '/' + VALUE.substring(0, 6)"),
		"a patch's unknown field": mutating("op: 'add', path: '/' + VALUE.substring(0, 6), value: 1"),
	}
	secret := `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"api","namespace":"default"},"data":{"key":"` + base64Of(apiKey) + `"}}`
	withCEL := cliOptions{modules: []rules.Module{cel.New()}}
	for place, c := range map[string]struct{ object, value, params string }{
		"the object": {object: secret, value: "object.data.key"},
		"embedded":   {object: `{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"api"},"data":` + secret + `}`, value: "object.data.data.key"},
		"params":     {object: `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"api"}}`, value: "params.data.key", params: "\n---\n" + secret},
	} {
		fill := strings.NewReplacer("VALUE", c.value, "PARAMKIND", "", "PARAMREF", "")
		if c.params != "" {
			fill = strings.NewReplacer("VALUE", c.value, "PARAMKIND", "paramKind: {apiVersion: v1, kind: Secret},",
				"PARAMREF", "paramRef: {name: api, namespace: default, parameterNotFoundAction: Deny},")
		}
		for name, text := range policies {
			if c.params != "" && !strings.Contains(text, "PARAMKIND") {
				continue
			}
			t.Run(place+", "+name, func(t *testing.T) {
				withCEL.run(t, "check", "-p", saved(t, "policies.yaml", fill.Replace(text)+c.params), "--explain", saved(t, "object.json", c.object)).
					exits(1).says("whose text is withheld").omits(base64Of(apiKey)[:6])
			})
		}
	}
}
