package kyverno_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/kyverno"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

const (
	messageFailure = "failed to evaluate message expression: "
	clusterState   = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, labels: {tier: gold}}, data: {key: one}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: bank}, data: {key: two}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}, data: {key: aHVudGVyMg==}}
---
{apiVersion: example.com/v1, kind: FireWall, metadata: {name: a, namespace: shop}}`
)

// valuesOf gives a case for each expression and its value.
func valuesOf(kind, name string, values map[string]string) decisionCases {
	cases := decisionCases{}
	for expression, value := range values {
		cases[fmt.Sprintf("%.80s", expression)] = decisionCase{
			document(kind, name, "autogen: {podControllers: {controllers: []}}, "+saying(expression)), servertest.Request{State: clusterState}, "Policy p failed: " + value,
		}
	}
	return cases
}

// inflating is an expression for a few bytes that decompress to many.
func inflating(t *testing.T, size int) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(make([]byte, size))
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return "gzip.decompress(base64.decode('" + base64.StdEncoding.EncodeToString(packed.Bytes()) + "'))"
}

func TestFunctions(t *testing.T) {
	aliases := "a: &a0 [xxxxxxxx]"
	for i := range 12 {
		aliases += fmt.Sprintf(`\nb%d: &a%d [*a%[1]d, *a%[1]d, *a%[1]d, *a%[1]d]`, i, i+1)
	}
	valuesOf("ValidatingPolicy", "p", map[string]string{
		"object.metadata.name.orValue('x') + 'a'.orValue('x') + object.?absent.orValue('x') + object.?kind.orValue('x')": "webaxPod",
		"object.absent.orValue('x')":                                                              messageFailure + "no such key: absent",
		"object.kind.orValue(object.absent)":                                                      "Pod",
		"request.object.kind + string(request.oldObject == null) + request.operation":             "PodtrueCREATE",
		"[{'object': 'own'}].map(request, request.object)[0]":                                     "own",
		"image('nginx').registry() + ' ' + parseImageReference('a/b:1').tag()":                    "index.docker.io 1",
		"object.spec.containers.map(c, c.image).all(image, image.contains(':'))":                  "true",
		"user.parseServiceAccount('system:serviceaccount:a:b').Namespace":                         "a",
		"parseServiceAccount('system:serviceaccount:a:b').Name + parseServiceAccount('x:y').Name": "b",
		`type(json.unmarshal('{"a": 1}').a) == double && yaml.parse('a: [1]').a[0] == 1.0`:        "true",
		`json.unmarshal('{"c": 1, "a": 1, "b": 1}').map(key, key).join()`:                         "abc",
		"json.marshal({'b': dyn([1]), 'a': dyn(null)})":                                           `{"a":null,"b":[1]}`,
		"json.unmarshal('{')": messageFailure + "json.unmarshal: unexpected end of JSON input",
		"md5('a') + ' ' + hash.sha1('a').substring(0, 8) + ' ' + sha256('a').substring(0, 8)":                              "0cc175b9c0f1b6a831c399e269772661 86f7e437 ca978112",
		"[math.round(-2.5, 0), math.round(1250.0, -2), math.round(0.125, 2), math.round(1.5)].map(n, string(n)).join(' ')": "-3 1300 0.13 2",
		"time.now()": "2027-01-01T00:00:00Z",
		"time.toCron(time.truncate(timestamp('2024-03-03T04:05:06Z'), duration('1h')))":                          "0 4 3 3 0",
		"transform.listObjToMap([{'k': 'a'}], [{'v': 'b'}], 'k', 'v').a":                                         "b",
		"listObjToMap([{'k': 'a'}], [], 'k', 'v').a":                                                             messageFailure + "listObjToMap: the lists have 1 and 0 items",
		"gzip.decompress(gzip.compress('text'))":                                                                 "text",
		"cel.bind(n, math.greatest(1, 2), string(n)) + regex.replace('ab', 'a', 'c') + string([2, 1].sort()[0])": "2cb1",
		"size(" + inflating(t, 1<<20) + ")":                                                                      "1048576",
		"1 + size(" + inflating(t, 1<<20+1) + ")":                                                                messageFailure + "gzip.decompress: the limit is 1 MiB",
		"lists.range(100).all(i, " + inflating(t, 1<<20) + " != string(i))":                                      messageFailure + "operation cancelled: actual cost limit exceeded",
		"cel.bind(big, " + inflating(t, 1<<19) + ", json.marshal([big, big, big]))":                              messageFailure + "json.marshal: the limit is 1 MiB",
		"cel.bind(all, " + inflating(t, 1<<19) + ", lists.range(100).all(i, md5(all) != ''))":                    messageFailure + "operation cancelled: actual cost limit exceeded",
		"json.marshal(" + inflating(t, 1<<18) + ").size()":                                                       messageFailure + "json.marshal: the limit is 1 MiB",
		"yaml.parse('" + aliases + "').a":                                                                        messageFailure + "yaml.parse: with its aliases expanded: the limit is 1 MiB",
		`yaml.parse('a: &a x\nb: *a').b`:                                                                         "x",
	}).run(t)
}

func TestCertificates(t *testing.T) {
	key, keyErr := rsa.GenerateKey(rand.Reader, 1024)
	name := pkix.Name{CommonName: "shop"}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: name, DNSNames: []string{"a.example.com"}, NotAfter: testTime}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	request, requestErr := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: name}, key)
	if err := errors.Join(keyErr, certificateErr, requestErr); err != nil {
		t.Fatal(err)
	}
	decoded := func(kind string, content []byte) string {
		return fmt.Sprintf("x509.decode(%q)", pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	valuesOf("ValidatingPolicy", "p", map[string]string{
		"cel.bind(c, " + decoded("CERTIFICATE", certificate) + ", [c.Issuer.CommonName, c.DNSNames[0], c.IsCA, c.NotAfter, dyn(has(c.Subject)), c.PublicKey.E, c.PublicKey.N].map(v, string(v)).join(' '))": "shop a.example.com false 2027-01-01T00:00:00Z false 65537 " + key.N.String(),
		decoded("CERTIFICATE REQUEST", request) + ".Subject.CommonName": "shop",
		"x509.decode('text').IsCA":                                      messageFailure + "x509.decode: there is no PEM block",
	}).run(t)
}

func TestLookups(t *testing.T) {
	valuesOf("ValidatingPolicy", "p", map[string]string{
		"resource.Get('v1', 'configmaps', object.metadata.namespace, 'a').data.key":          "one",
		"resource.get(resource.toGVR('v1', 'ConfigMap'), 'bank', 'a').data.key":              "two",
		"resource.Get('v1', 'configmaps', 'shop', 'absent') == null":                         "true",
		"resource.Get('v1', 'namespaces', '', 'shop').metadata.name":                         "shop",
		"resource.Get('v1', 'configmaps', 'shop', '')":                                       messageFailure + "resource.Get: the name is empty",
		"resource.List('v1', 'configmaps', '').items.map(c, c.metadata.namespace).join(' ')": "bank shop shop",
		"resource.List('v1', 'configmaps', 'shop', {'tier': 'gold'}).items.size()":           "1",
		"resource.List(resource.ToGVR('example.com/v1', 'FireWall'), 'shop').items.size()":   "1",
		"resource.List(resource.ToGVR('example.com/v1', 'Absent'), 'shop').items.size()":     messageFailure + "resource.List: example.com/v1 Absent objects: kind not served",
		"{'a': 1}[resource.Get('v1', 'secrets', 'shop', 'a').data.key]":                      messageFailure + "expression 'string({'a': 1}[resource.Get('v1', 'secrets', 'shop', 'a').data.key])' resulted in an error, whose text is withheld: it may hold a Secret's data",
	}).run(t)
	valuesOf("NamespacedValidatingPolicy", "shop/p", map[string]string{
		"resource.Get('v1', 'configmaps', 'a').data.key":                   "one",
		"resource.List('v1', 'configmaps').items.size()":                   "2",
		"resource.List('v1', 'configmaps', {'tier': 'gold'}).items.size()": "1",
		"resource.Get('v1', 'namespaces', 'shop').kind":                    messageFailure + "resource.Get: a namespace's policy reads only in its namespace, and a Namespace is in none",
	}).run(t)
	decisionCases{
		"a resource in variables": {
			policies: validating(`variables: [{name: version, expression: "'v1'"}, {name: maps, expression: "resource.ToGVR(variables.version, 'ConfigMap')"}], ` +
				saying("resource.Get(variables.maps, 'shop', 'a').data.key")),
			request: servertest.Request{State: clusterState}, want: "Policy p failed: one",
		},
		"a resource that the files define": {
			policies: validating(saying("resource.Get('example.com/v1', 'walls', 'shop', 'a').kind")) + `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: walls.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: FireWall, plural: walls}, versions: [{name: v1, served: true, storage: true}]}}`,
			request: servertest.Request{State: clusterState}, want: "Policy p failed: FireWall",
		},
	}.run(t)
}

func TestAnAccessReviewIsAFact(t *testing.T) {
	engine := servertest.New(t, validating(saying(`resource.Post('authorization.k8s.io/v1', 'subjectaccessreviews', {'spec': {'user': dyn('ann'),
		'resourceAttributes': dyn({'verb': 'get', 'resource': 'pods'})}}).status.allowed`)), kyverno.New())
	call := &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "a"}}`)}}
	asked, err := engine.Decide(t.Context(), call)
	queries := asked.GetNeeds().GetQueries()
	if err != nil || len(queries) != 1 || !strings.Contains(queries[0].GetAccess().String(), "ann") {
		t.Fatalf("got %v, %v", asked, err)
	}
	call.Facts = []*gavelv1.Fact{{Query: queries[0], Answer: &gavelv1.Fact_Found{Found: &gavelv1.Objects{Items: []*gavelv1.Object{gavelv1.JSONObject(`{"allowed": true}`)}}}}}
	if answered, err := engine.Decide(t.Context(), call); err != nil || fmt.Sprint(worded(answered.GetDecision())) != "[Policy p failed: true]" {
		t.Errorf("got %v, %v", answered, err)
	}
}

func TestRefusals(t *testing.T) {
	other := func(apiVersion, kind string) string {
		return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: p}, spec: {}}", apiVersion, kind)
	}
	ruled := func(part, replacement string) string {
		return validating("matchConstraints: {resourceRules: [{" + strings.Replace(podRule, part, replacement, 1) + "}]}, " + refusing)
	}
	for want, policies := range map[string]string{
		"http.Get is not supported: Gavel makes no network calls":       validating(saying("http.Get('https://example.com')")),
		"http.client is not supported":                                  validating(saying("http.client('').post('', {})")),
		"image.getMetadata is not supported":                            validating(saying("image.getMetadata('a')")),
		"globalContext.Get is not supported":                            validating(saying("globalContext.Get('a')")),
		": random is not supported":                                     validating(saying("random()")),
		"random.random is not supported":                                validating(saying("random.random('a')")),
		"resource.Post of anything but subjectaccessreviews":            validating(saying("resource.Post('v1', 'pods', 'a', {})")),
		"resource.List of a resource that is computed":                  validating(saying("resource.List('v1', object.kind, '')")),
		`resource.Get of "walls" in "example.com/v1" is not supported`:  validating(saying("resource.Get('example.com/v1', 'walls', 'a', 'b')")),
		"undeclared reference to 'authorizer'":                          validating(saying("authorizer.path('/').check('get').allowed()")),
		"undeclared reference to 'variables'":                           validating(`variables: [{name: a, expression: "true"}], ` + when("variables.a") + refusing),
		"found no matching overload for 'Get'":                          document("NamespacedValidatingPolicy", "a/p", saying("resource.Get('v1', 'configmaps', 'bank', 'a')")),
		"spec.validations[0].expression: must evaluate to bool":         validating(requiring("1")),
		"spec.evaluation.mode: the mode JSON is not supported":          validating("evaluation: {mode: JSON}, " + refusing),
		"spec.evaluation.mutateExisting.enabled: mutateExisting is not": mutating("evaluation: {mutateExisting: {enabled: true}}, " + patching("[]")),
		"spec.targetMatchConstraints: a target is not supported":        mutating("targetMatchConstraints: {resourceRules: []}, " + patching("[]")),
		"spec.validationActions[0]: Unsupported value":                  validating("validationActions: [Enforce], " + refusing),
		"spec.validations: Required value":                              validating("validation: []"),
		"spec.mutations: Forbidden":                                     validating(refusing + ", " + patching("[]")),
		"spec.matchConstraints.resourceRules: Required":                 validating("matchConstraints: {}, " + refusing),
		"the name is taken by another ValidatingPolicy":                 validating(refusing) + validating(refusing),
		"spec.expiresAt: Invalid value":                                 validating(refusing) + excepting("a/e", "ValidatingPolicy", "expiresAt: soon"),
		`did you mean "matchConditions"`:                                validating(refusing) + excepting("a/e", "ValidatingPolicy", "matchCondition: []"),
		`resourceRules[0].operations[0]: Unsupported value: "create"`:   ruled("CREATE", "create"),
		`resourceRules[0].scope: Unsupported value: "Namespace"`:        ruled("operations", "scope: Namespace, operations"),
		"resourceRules[0].apiVersions[0]: Required":                     ruled("v1", `""`),
		"excludeResourceRules[0].operations[0]: Unsupported":            ruled("UPDATE]", "UPDATE]}], excludeResourceRules: [{operations: [PATCH]"),
		"spec.evaluationMode: the mode Envoy":                           validating(refusing) + excepting("a/e", "ValidatingPolicy", "evaluationMode: Envoy"),
		"NamespacedGeneratingPolicy of policies.kyverno.io is not":      other("policies.kyverno.io/v1", "NamespacedGeneratingPolicy"),
		"Gavel deletes no objects":                                      other("policies.kyverno.io/v1", "DeletingPolicy"),
		"Gavel verifies no signatures":                                  other("policies.kyverno.io/v1", "ImageValidatingPolicy"),
		"ClusterPolicy of kyverno.io is not supported":                  other("kyverno.io/v1", "ClusterPolicy"),
		"PolicyException of kyverno.io is not supported":                other("kyverno.io/v2", "PolicyException"),
		`did you mean "ValidatingPolicy"`:                               other("policies.kyverno.io/v1", "ValidatingPolicys"),
		`Unsupported value: "policies.kyverno.io/v1alpha1"`:             other("policies.kyverno.io/v1alpha1", "NamespacedMutatingPolicy"),
		`Unsupported value: "policy.kyverno.io/v1"`:                     other("policy.kyverno.io/v1", "ValidatingPolicy"),
	} {
		if _, err := server.New(servertest.Options(t, policies, kyverno.New())); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
