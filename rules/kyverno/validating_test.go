package kyverno_test

import (
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules/kyverno"
	"github.com/gavel-policy/gavel/server/servertest"
)

const (
	refusing = `validations: [{expression: "false", message: refused}]`
	refused  = "Policy p failed: refused"
	broken   = "object.absent == 1"
	ignoring = "failurePolicy: Ignore, "
)

func TestValidation(t *testing.T) {
	named := func(rules string) string { return validating("matchConstraints: {" + rules + "}, " + refusing) }
	nameless := of(strings.Replace(webPod, "name: web", "generateName: web-a-", 1))
	decisionCases{
		"the first false validation ends the policy": {
			policies: validating(`validations: [{expression: "true"}, {expression: "false"}, {expression: "` + broken + `"}]`),
			want:     "Policy p failed: CEL expression validation failed at index 1",
		},
		"a message keeps its lines":        {policies: validating(saying(`' a\nb'`)), want: "Policy p failed:  a\nb"},
		"an empty message has no fallback": {policies: validating(`validations: [{expression: "false", message: a, messageExpression: "''"}]`), want: "Policy p failed: CEL expression validation failed at index 0"},
		"nor has a broken one":             {policies: validating(saying("object.absent")), want: "Policy p failed: failed to evaluate message expression: no such key: absent"},
		"an error":                         {policies: validating(requiring(broken)), want: "Policy p error: error: no such key: absent"},
		"denies under Ignore too":          {policies: validating(ignoring + requiring(broken)), want: "Policy p error: error: no such key: absent"},
		"an error in a variable":           {policies: validating(`variables: [{name: v, expression: "` + broken + `"}], ` + requiring("variables.v")), want: "Policy p error: error: no such key: absent"},
		"a variable is lazy, and may have any name": {
			policies: validating(`variables: [{name: a b, expression: "` + broken + `"}, {name: namespace, expression: "'x'"}], ` + saying("variables.namespace")), want: "Policy p failed: x",
		},
		"the last variable of a name counts": {policies: validating(`variables: [{name: a, expression: "1"}, {name: a, expression: "2"}], ` + saying("variables.a")), want: "Policy p failed: 2"},
		"a result of another type":           {policies: validating(requiring("object.kind")), want: "Policy p error: error: the result of object.kind has the type string"},
		"an erring condition":                {policies: validating(when(broken) + refusing), want: "Policy p error: failed to load context: no such key: absent"},
		"is excused under Ignore":            {policies: validating(ignoring + when(broken) + refusing), want: "[] Policy p error: failed to load context: no such key: absent"},
		"and beaten by a false one":          {policies: validating(when(broken, "false") + refusing)},
		"a condition sees the namespace":     {policies: validating(when("namespaceObject.metadata.name == 'shop'") + refusing), want: refused},
		"actions":                            {policies: validating("validationActions: [Warn, Audit], " + refusing), want: "[warn audit] " + refused},
		"a policy that is not for admission": {policies: validating(refusing) + document("ValidatingPolicy", "q", "evaluation: {admission: {enabled: false}}, "+refusing), want: refused},
		"there is no budget for all expressions together": {
			policies: validating("validations: [" + strings.Repeat(`{expression: "'`+strings.Repeat("a", 9000)+`'.contains('`+strings.Repeat("a", 9000)+`')"},`, 14) + "]"),
		},
		"a name":                                 {policies: named("resourceRules: [{resourceNames: [web], " + podRule + "}]"), want: refused},
		"another name":                           {policies: named("resourceRules: [{resourceNames: [we], " + podRule + "}]")},
		"a prefix of generateName":               {policies: named("resourceRules: [{resourceNames: [web-], " + podRule + "}]"), request: nameless, want: refused},
		"an excluded prefix":                     {policies: named("resourceRules: [{" + podRule + "}], excludeResourceRules: [{resourceNames: [web-], " + podRule + "}]"), request: nameless},
		"a Namespaced policy in its namespace":   {policies: document("NamespacedValidatingPolicy", "shop/p", refusing), want: refused},
		"and in another":                         {policies: document("NamespacedValidatingPolicy", "bank/p", refusing)},
		"it does not see its Namespace object":   {policies: document("NamespacedValidatingPolicy", "shop/p", `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE]}]}, `+refusing), request: of("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")},
		"an older version":                       {policies: strings.Replace(validating(refusing), "io/v1", "io/v1alpha1", 1), want: refused},
		"Gavel's Exception takes the plain name": {policies: validating(refusing) + "---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: e}, spec: {rules: [p]}}", want: "[] " + refused},
	}.run(t)
}

func TestAutogenOfValidations(t *testing.T) {
	where := saying("object.spec.containers[0].name + ' ' + object.metadata.?labels.app.orValue('-') + ' ' + object.metadata.namespace + ' ' + object.kind")
	decisionCases{
		"a Deployment":            {policies: validating(where), request: of(webDeployment), want: "Policy p failed: app web shop Deployment"},
		"a CronJob":               {policies: validating(saying("object.spec.containers[0].name")), request: of(webCronJob), want: "Policy p failed: app"},
		"an optional is not seen": {policies: validating(saying("object.?metadata.labels.app.orValue('')")), request: of(webDeployment), want: "Policy p failed: outer"},
		"the old object": {
			policies: validating(saying("oldObject.spec.containers[0].name + request.oldObject.metadata.labels.app")),
			request:  servertest.Request{Object: webDeployment, OldObject: webDeployment}, want: "Policy p failed: appweb",
		},
		"messages too":             {policies: validating(`validations: [{expression: "false", message: mend object.spec}]`), request: of(webDeployment), want: "Policy p failed: mend object.spec.template.spec"},
		"only the listed ones":     {policies: validating("autogen: {podControllers: {controllers: [cronjobs, others]}}, " + refusing), request: of(webDeployment)},
		"none":                     {policies: validating("autogen: {podControllers: {controllers: []}}, " + refusing), request: of(webCronJob)},
		"not with two rules":       {policies: validating("matchConstraints: {resourceRules: [{" + podRule + "}, {" + podRule + "}]}, " + refusing), request: of(webDeployment)},
		"nor with objectSelector":  {policies: validating("matchConstraints: {objectSelector: {matchLabels: {app: outer}}, resourceRules: [{" + podRule + "}]}, " + refusing), request: of(webDeployment)},
		"namespaceSelector counts": {policies: validating("matchConstraints: {namespaceSelector: {matchLabels: {a: b}}, resourceRules: [{" + podRule + "}]}, " + refusing), request: of(webDeployment)},
	}.run(t)
}

func TestPolicyExceptions(t *testing.T) {
	const kind = "ValidatingPolicy"
	policy, isWeb := validating(refusing), when("object.metadata.labels.app == 'web'")
	decisionCases{
		"one from any namespace":         {policies: policy + excepting("other/e", kind, isWeb)},
		"is not rewritten":               {policies: policy + excepting("other/e", kind, isWeb), request: of(webDeployment), want: refused},
		"must name the kind":             {policies: policy + excepting("a/e", "MutatingPolicy", ""), want: refused},
		"comes before the conditions":    {policies: validating(when(broken)+refusing) + excepting("a/e", kind, "")},
		"has yet to expire":              {policies: policy + excepting("a/e", kind, "expiresAt: '2027-01-01T00:00:01Z'")},
		"has expired":                    {policies: policy + excepting("a/e", kind, "expiresAt: '2026-12-31T23:59:59Z'"), want: refused},
		"its error is the policy's":      {policies: policy + excepting("a/e", kind, when(broken)), want: "Policy p error: failed to load context: PolicyException a/e: no such key: absent"},
		"unless an earlier one excuses":  {policies: policy + excepting("a/e", kind, when(broken)) + excepting("a/a", kind, "")},
		"under Ignore it does not match": {policies: validating(ignoring+refusing) + excepting("a/e", kind, when(broken)), want: refused},
		"lists are for the policy to read": {
			policies: validating(saying("(exceptions.allowedImages + exceptions.allowedValues).join()")) + excepting("a/a", kind, "images: [a], allowedValues: [c]") +
				excepting("a/b", kind, "images: [b]") + excepting("a/c", kind, when("false")+"images: [z]"),
			want: "Policy p failed: abc",
		},
		"and empty without one": {policies: validating(saying("size(exceptions.allowedImages)")), want: "Policy p failed: 0"},
		"of a mutation":         {policies: mutating(patching(labelling("a", "1"))) + excepting("a/e", "MutatingPolicy", "")},
		"of a Namespaced policy": {
			policies: document("Namespaced"+kind, "shop/p", refusing) + excepting("a/e", "Namespaced"+kind, ""),
		},
	}.run(t)
}

func TestAuditAnnotationsComeWithAFailure(t *testing.T) {
	engine := servertest.New(t, validating(`auditAnnotations: [{key: who, valueExpression: "string(object.metadata.name)"}, {key: none, valueExpression: "null"}], `+refusing), kyverno.New())
	if got := servertest.Decide(t, engine, of(webPod)).Decision.GetAuditAnnotations(); len(got) != 1 || got["p/who"] != "web" {
		t.Errorf("got %v", got)
	}
}
