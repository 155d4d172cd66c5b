package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

var withCEL = cliOptions{modules: []rules.Module{cel.New()}}

// onResources is a resource rule. Each argument is the inside of a flow sequence, and more are further members.
func onResources(groups, resources, operations string, more ...string) string {
	return fmt.Sprintf("{apiGroups: [%s], apiVersions: ['*'], resources: [%s], operations: [%s], %s}", groups, resources, operations, strings.Join(more, ", "))
}

func including(resourceRules ...string) string {
	return "resourceRules: [" + strings.Join(resourceRules, ", ") + "]"
}

func excluding(resourceRules ...string) string {
	return ", excludeResourceRules: [" + strings.Join(resourceRules, ", ") + "]"
}

func celRuleOn(name, match, settings string, more ...string) string {
	return fmt.Sprintf("{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: %s}, spec: {module: cel, match: {%s}, settings: {%s}, %s}}", name, match, settings, strings.Join(more, ", "))
}

func ruleOn(match string) string { return celRuleOn("r", match, requiring("true")) }

// boundPolicy takes two lines, and its binding begins on the third.
func boundPolicy(constraints, spec, resources string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: r}, spec: {matchConstraints: {%s}, %s}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: r, validationActions: [Deny], matchResources: {%s}}}`,
		constraints, spec, resources)
}

func onlyIf(expression string) string {
	return fmt.Sprintf("matchConditions: [{name: c, expression: %q}]", expression)
}

func exceptionTo(policy, spec string) string {
	return policy + "\n---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: e}, spec: {rules: [r], " + spec + "}}"
}

// lintCases has for each name a policy set, and part of its only warning or "" for none.
type lintCases map[string]struct{ policies, want string }

func (cases lintCases) run(t *testing.T) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			run := withCEL.run(t, "lint", "--strict", "-p", saved(t, "p.yaml", c.policies))
			if c.want == "" {
				run.exits(0)
			} else {
				run.exits(1).says(c.want, "0 errors, 1 warning\n")
			}
		})
	}
}

var (
	podCreates   = onResources(`""`, "pods", "CREATE")
	onPodCreates = including(podCreates)
)

func TestLintWarnsOfWhatIsNeverSent(t *testing.T) {
	lintCases{
		"webhook configurations":   {ruleOn(including(onResources("admissionregistration.k8s.io", "validatingwebhookconfigurations", "CREATE"))), "Kubernetes calls no webhook"},
		"leases":                   {ruleOn(including(podCreates, onResources("coordination.k8s.io", "leases", "CREATE"))), `resourceRules[1].resources[0]: "leases" is never sent`},
		"leases of any group":      {ruleOn(including(onResources(`"*"`, "leases", "CREATE"))), "never sent"},
		"Gavel's own kinds":        {boundPolicy(including(onResources("gavel.dev", `"*"`, "CREATE")), requiring("true"), ""), `"gavel.dev" is never sent`},
		"a module's scope":         {"{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: unique, settings: {kind: {apiVersion: coordination.k8s.io/v1, kind: Lease}, path: spec.holderIdentity}}}", "never sent"},
		"all of the Leases' group": {ruleOn(strings.Replace(including(onResources("coordination.k8s.io", `"*"`, "CREATE")), "'*'", "v1", 1)), "never sent"},
		"logs":                     {ruleOn(including(onResources(`""`, "pods/log", `"*"`))), "reads do not pass through admission"},
		"everything":               {ruleOn(including(onResources(`"*"`, `"*/*"`, `"*"`))), ""},
		"another group's leases":   {ruleOn(including(onResources("example.com", "leases", "CREATE"))), ""},
	}.run(t)
}

func TestLintWarnsOfResourceRulesThatMatchNothing(t *testing.T) {
	const crd = "\n---\n" + widgetCRD
	lintCases{
		"part of a group":            {ruleOn(including(onResources(`"*.example.com"`, `"*"`, "CREATE"))), `apiGroups[0]: "*.example.com" matches nothing: "*" is a wildcard only on its own`},
		"part of a version":          {ruleOn(strings.Replace(onPodCreates, "'*'", "'v*'", 1)), `apiVersions[0]: "v*" matches nothing`},
		"part of a resource":         {ruleOn(including(onResources(`""`, `"pod*"`, "CREATE"))), `resources[0]: "pod*" matches nothing`},
		"part of a subresource":      {ruleOn(including(onResources(`""`, `"pods/ex*"`, "CONNECT"))), `"pods/ex*" matches nothing`},
		"any name":                   {ruleOn(including(onResources(`""`, "pods", "CREATE", `resourceNames: ["*"]`))), "no wildcard here"},
		"in an exclusion":            {ruleOn(onPodCreates + excluding(onResources(`"*.io"`, `"*"`, "CREATE"))), "excludes nothing"},
		"a singular in an exclusion": {ruleOn(onPodCreates + excluding(onResources(`""`, "pod", "CREATE"))), `"pod" excludes nothing: write the plural`},
		"all of a misspelt group":    {ruleOn(including(onResources("app", `"*"`, "CREATE"))), "nothing is served"},
		"in a binding":               {boundPolicy(including(onResources(`"*"`, `"*"`, "CREATE")), requiring("true"), including(onResources(`"*.io"`, `"*"`, "CREATE"))), `:3: warning: ValidatingAdmissionPolicyBinding "b": spec.matchResources.resourceRules[0].apiGroups[0]`},
		"CONNECT to pods":            {ruleOn(including(onResources(`""`, "pods", "CONNECT"))), "pods/exec"},
		"CONNECT among others":       {ruleOn(including(onResources(`""`, "pods", "CREATE, CONNECT"))), "operations[1]: CONNECT matches nothing"},
		"CONNECT to any resource":    {ruleOn(including(onResources(`"*"`, `"*"`, "CONNECT"))), "pods/exec"},
		"CONNECT to a subresource":   {ruleOn(including(onResources(`""`, "pods, pods/exec", "CREATE, CONNECT"))), ""},
		"CONNECT to any of pods'":    {ruleOn(including(onResources(`""`, "pods/*", "CONNECT"))), ""},
		"CONNECT to an aggregated":   {ruleOn(including(onResources("subresources.kubevirt.io", "virtualmachineinstances/console", "CONNECT"))), ""},
		"each operation, spelt out":  {ruleOn(including(onResources(`""`, "secrets", "CREATE, UPDATE, DELETE, CONNECT"))), ""},
		"DELETE of an eviction":      {ruleOn(including(onResources(`""`, "pods/eviction", "DELETE"))), "its operation is CREATE"},
		"CREATE of any scale":        {ruleOn(including(onResources(`"*"`, `"*/scale"`, "CREATE"))), "its operation is UPDATE"},
		"exec in any group":          {ruleOn(including(onResources(`"*"`, "pods/exec", "CREATE"))), "its operation is CONNECT"},
		"a scope that it lacks":      {ruleOn(including(onResources(`""`, "namespaces", "CREATE", "scope: Namespaced"))), "its scope is not Namespaced"},
		"a custom resource's scope":  {ruleOn(including(onResources("example.com", "widgets", "CREATE", "scope: Cluster"))) + crd, "its scope is not Cluster"},
		"a custom kind's singular":   {ruleOn(including(onResources("example.com", "widget", "CREATE"))) + crd, `write the plural, "widgets"`},
		"a kind for a resource":      {boundPolicy(including(onResources("example.com", "Widget", "CREATE")), requiring("true"), ""), "plural in lower case"},
		"a group with its version":   {boundPolicy(including(onResources("example.com/v1", "widgets", "CREATE")), requiring("true"), ""), "without the version"},
		"pairs that do not exist":    {ruleOn(including(onResources(`"", apps`, "pods, deployments", "CREATE"))), ""},
	}.run(t)
}

func TestLintWarnsOfSelectorsAndExclusionsThatLeaveNothing(t *testing.T) {
	const byLabel, withoutLabel = ", objectSelector: {matchLabels: {app: a}}", ", objectSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}"
	scales, execs := including(onResources("apps", "deployments, deployments/scale", "UPDATE")), including(onResources(`""`, "pods/exec", "CONNECT"))
	inTeam := func(team string) string { return "namespaceSelector: {matchLabels: {team: " + team + "}}" }
	lintCases{
		"a Scale by label":             {ruleOn(scales + byLabel), "objectSelector: never selects deployments/scale"},
		"a Scale by a missing label":   {ruleOn(scales + withoutLabel), ""},
		"an exec by a missing label":   {ruleOn(execs + withoutLabel), "never selects pods/exec"},
		"any CONNECT by label":         {ruleOn(including(onResources(`""`, "pods/*", "CONNECT")) + byLabel), "never selects pods/attach, pods/exec, pods/portforward, pods/proxy"},
		"any subresource by label":     {ruleOn(including(onResources("apps", "deployments/*", "UPDATE")) + byLabel), "never selects deployments/scale"},
		"everything by label":          {ruleOn(including(onResources(`"*"`, `"*/*"`, `"*"`)) + byLabel), ""},
		"a status by label":            {ruleOn(including(onResources(`""`, "pods/status", "UPDATE")) + byLabel), ""},
		"a binding's label on a Scale": {boundPolicy(scales, requiring("true"), byLabel[1:]), `"b": spec.matchResources.objectSelector: never selects`},
		"a contradiction": {ruleOn(onPodCreates + ", namespaceSelector: {matchExpressions: [{key: a, operator: In, values: [x]}, {key: a, operator: In, values: [z]}]}"),
			"namespaceSelector: selects nothing"},
		"all is excluded":            {ruleOn(onPodCreates + excluding(onResources(`"*"`, `"*"`, `"*"`))), "excludeResourceRules: the exclusions leave no request"},
		"all is excluded, in pieces": {ruleOn(including(onResources(`"", apps`, "pods, deployments", "CREATE")) + excluding(podCreates, onResources("apps", "deployments", "CREATE"))), "the exclusions leave no request"},
		"one name is excluded":       {ruleOn(onPodCreates + excluding(onResources(`""`, "pods", "CREATE", "resourceNames: [a]"))), ""},
		"one operation is excluded":  {ruleOn(including(onResources(`""`, "pods", `"*"`)) + excluding(podCreates)), ""},
		"a module's scope is excluded": {"{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: unique, settings: {kind: {apiVersion: v1, kind: Service}, path: spec.externalName}, " +
			"match: {" + excluding(onResources(`""`, "services", `"*"`))[1:] + "}}}", `leave no request of module "unique"`},
		"a binding on other resources":  {boundPolicy(onPodCreates, requiring("true"), including(onResources(`""`, "secrets", "CREATE"))), `:3: warning: ValidatingAdmissionPolicyBinding "b": spec.matchResources.resourceRules: has no request in common`},
		"a binding on other names":      {boundPolicy(including(onResources(`""`, "pods", "CREATE", "resourceNames: [a]")), requiring("true"), including(onResources(`""`, "pods", "CREATE", "resourceNames: [b]"))), "has no request in common"},
		"a binding in other namespaces": {boundPolicy(onPodCreates+", "+inTeam("a"), requiring("true"), inTeam("b")), "selects no namespace that the policy"},
		"a binding that narrows":        {boundPolicy(including(onResources(`""`, "pods, secrets", "CREATE"))+", "+inTeam("a"), requiring("true"), onPodCreates+byLabel), ""},
		"a condition never true":        {celRuleOn("r", onPodCreates, requiring("true"), onlyIf("request.operation == 'Create'")), "matchConditions[0].expression: the match conditions are false in every operation"},
	}.run(t)
}

func TestLintWarnsOfExceptionsThatCannotWork(t *testing.T) {
	const (
		restricted = "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: pod-security, settings: {level: restricted}}}"
		narrow     = ", match: {objectSelector: {matchLabels: {app: a}}}"
	)
	on := func(group, resource string) string { return including(onResources(group, resource, "CREATE")) }
	coded := celRuleOn("r", onPodCreates, "validations: [{expression: 'true', code: NoOwner}]")
	lintCases{
		"a misspelt code":              {exceptionTo(restricted, "codes: [runAsNonroot]"+narrow), `:3: warning: Exception "e": spec.codes[0]: excuses nothing: no finding of r has the code "runAsNonroot"; did you mean "runAsNonRoot"?`},
		"a control that is superseded": {exceptionTo(restricted, "codes: [hostPathVolumes]"+narrow), "restrictedVolumes"},
		"a control of a higher level":  {exceptionTo(strings.Replace(restricted, "restricted", "baseline", 1), "codes: [runAsNonRoot]"+narrow), "the nearest is"},
		"a control of any level":       {exceptionTo(strings.Replace(restricted, "level: restricted", "", 1), "codes: [hostPathVolumes, restrictedVolumes]"+narrow), ""},
		"a rule's own code":            {exceptionTo(coded, "codes: [NoOwner, Error, MissingFact]"+narrow), ""},
		"a default that is replaced":   {exceptionTo(coded, "codes: [Forbidden]"+narrow), "NoOwner"},
		"a policy's reason":            {exceptionTo(boundPolicy(onPodCreates, requiring("true"), ""), "codes: [Invalid, Forbidden]"+narrow), "spec.codes[1]"},
		"no match":                     {exceptionTo(restricted, "match: {}"), "excuses every object"},
		"only a condition":             {exceptionTo(restricted, onlyIf("object.metadata.name == 'a'")), ""},
		"only images":                  {exceptionTo(restricted, "images: [a]"), ""},
		"another resource":             {exceptionTo(restricted, "match: {"+on(`""`, "secrets")+"}"), `spec.rules[0]: excuses nothing of "r"`},
		"a workload, for its pods":     {exceptionTo(coded, "match: {"+on("apps", "deployments")+"}"), ""},
		"a CronJob, for its Jobs":      {exceptionTo(ruleOn(on("batch", "jobs")), "match: {"+on("batch", "cronjobs")+"}"), ""},
		"a workload of another kind":   {exceptionTo(ruleOn(on("apps", "statefulsets")), "match: {"+on("apps", "deployments")+"}"), "no resource and operation in common"},
		"pods, for their workload":     {exceptionTo(ruleOn(on("apps", "deployments")), "match: {"+onPodCreates+"}"), "no resource and operation in common"},
		"pods by label":                {exceptionTo(ruleOn(on("apps", "deployments")), "match: {"+onPodCreates+", objectSelector: {matchLabels: {app: a}}}"), ""},
		"other namespaces":             {exceptionTo(ruleOn(onPodCreates+", namespaceSelector: {matchLabels: {a: x}}"), "match: {namespaceSelector: {matchLabels: {a: z}}}"), "no namespace in common"},
		"only execs, by label":         {exceptionTo(ruleOn(including(onResources(`""`, "pods/exec", "CONNECT"))), narrow[2:]), "never selects pods/exec"},
		"pods too, by label":           {exceptionTo(ruleOn(including(podCreates, onResources(`""`, "pods/exec", "CONNECT"))), narrow[2:]), ""},
		"Nodes by namespace":           {exceptionTo(ruleOn(on(`""`, "nodes")), "match: {namespaceSelector: {matchLabels: {a: z}}}"), "in no namespace"},
		"Namespaces by namespace":      {exceptionTo(ruleOn(on(`""`, "namespaces")), "match: {namespaceSelector: {matchLabels: {a: z}}}"), ""},
		"a condition that only fails":  {exceptionTo(ruleOn(including(onResources(`""`, "secrets", "DELETE"))), onlyIf("object.metadata.name == 'a'")), "object is null in a DELETE"},
		"one that fails elsewhere":     {exceptionTo(coded, onlyIf("object.metadata.name == 'a'")), ""},
	}.run(t)
	probeModule{validate: findingOf("", "")}.run(t, "lint", "--strict", "-p",
		saved(t, "p.yaml", exceptionTo(strings.Replace(probeRule, "name: probe", "name: r", 1), "codes: [Any]"+narrow))).exits(0)
}

func TestLintWarnsOfWhatNeverReachesPods(t *testing.T) {
	const allowPods, inShop = "existingViolations: allowPods", "namespaceSelector: {matchLabels: {a: shop}}"
	byUser, readsUser := onlyIf("request.userInfo.username == 'ci'"), requiring("request.userInfo.username == 'root'")
	onPodSpec := func(settings string, more ...string) string {
		return celRuleOn("r", "", "appliesTo: podSpec, "+settings, more...)
	}
	deployments := func(operations string) string { return onResources("apps", "deployments", operations) }
	onPods, withOwners := ruleOn(onPodCreates), onPodSpec(requiring("true"))
	ofDeployments := byUser + ", match: {" + including(deployments("CREATE")) + ", " + inShop + "}"
	lintCases{
		"only a user":                  {exceptionTo(withOwners, byUser), `:3: warning: Exception "e": spec.matchConditions: the pods of this user's workloads are not excused`},
		"only a user, of pods alone":   {exceptionTo(onPods, byUser), "only the user is tested"},
		"only a user, under allowPods": {exceptionTo(onPodSpec(requiring("true"), allowPods), byUser), "pass for old ones"},
		"a user in a namespace":        {exceptionTo(withOwners, byUser+", match: {"+inShop+"}"), ""},
		"a user who writes pods":       {exceptionTo(withOwners, byUser+", match: {"+onPodCreates+"}"), ""},
		"a user, and no pods":          {exceptionTo(ruleOn(including(deployments("CREATE"))), byUser), ""},
		"a user's judged owners":       {exceptionTo(withOwners, ofDeployments), ""},
		"a user's unjudged owners":     {exceptionTo(onPods, ofDeployments), "does not judge the workloads' writes"},
		"a user in both":               {exceptionTo(onPodSpec(readsUser), ofDeployments), "both read the user"},
		"allowPods":                    {onPodSpec(requiring("true"), allowPods), ""},
		"allowPods, and a user":        {onPodSpec(readsUser, allowPods), "spec.existingViolations: allowPods excuses no pod: the rule reads the user"},
		"allowPods, if a user":         {onPodSpec(requiring("true"), allowPods, byUser), "the rule reads the user"},
		"allowPods without owners":     {celRuleOn("r", onPodCreates, requiring("true"), allowPods), "the pods' owners"},
		"allowPods without updates":    {celRuleOn("r", including(podCreates, deployments("CREATE")), requiring("true"), allowPods), "the pods' owners"},
		"allowPods, narrowed to pods":  {celRuleOn("r", onPodCreates, "appliesTo: podSpec, "+requiring("true"), allowPods), "the pods' owners"},
		"allowPods with one owner":     {celRuleOn("r", including(podCreates, deployments("CREATE, UPDATE")), requiring("true"), allowPods), ""},
		"allowPods on Secrets":         {celRuleOn("r", including(onResources(`""`, "secrets", "CREATE")), requiring("true"), allowPods), "judges no pod or workload"},
	}.run(t)
}

func TestLintWarnsOfImagesWhereNoContainerIsReported(t *testing.T) {
	const (
		images, never = "images: [mesh/*]", "spec.images: excuses nothing: its rules never report on a container"
		baseline      = "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: pod-security, settings: {level: baseline}}}"
	)
	onPodSpec := func(settings string) string {
		return exceptionTo(celRuleOn("r", "", "appliesTo: podSpec, "+settings), images)
	}
	policy := func(expression string) string {
		return exceptionTo(boundPolicy(onPodCreates, requiring(expression), ""), images)
	}
	lintCases{
		"Secrets":               {exceptionTo(celRuleOn("r", including(onResources(`""`, "secrets", "CREATE")), requiring("size(dyn(object)) > 0")), images), never},
		"a field of the pod":    {onPodSpec(requiring("!podSpec.?hostPID.orValue(false)")), never},
		"each volume":           {onPodSpec("validations: [{forEach: volumes, expression: '!has(item.hostPath)'}]"), never},
		"each container":        {onPodSpec("validations: [{forEach: containers, expression: 'has(item.image)'}]"), ""},
		"through a variable":    {onPodSpec("variables: [{name: all, expression: podSpec.containers}], " + requiring("size(variables.all) < 3")), ""},
		"the whole spec":        {onPodSpec(requiring("size(podSpec) < 30")), ""},
		"a policy on labels":    {policy("has(object.metadata.labels)"), never},
		"a policy's count":      {policy("size(object.spec.containers) < 3"), ""},
		"a container's control": {exceptionTo(baseline, images+", codes: [privileged]"), ""},
		"the whole pod's":       {exceptionTo(baseline, images+", codes: [privileged, hostNamespaces]"), `spec.codes[1]: with images, "hostNamespaces" excuses nothing`},
	}.run(t)
}

func TestLintTakesTheTimesThatTestFilesDo(t *testing.T) {
	policies := saved(t, "p.yaml", exceptionTo(ruleOn(onPodCreates), `expires: "2030-01-01 02:00:00+02:00", match: {`+onPodCreates+"}"))
	withCEL.run(t, "lint", "--strict", "-p", policies, "--now", "2029-01-01 00:00:00Z").exits(0)
	withCEL.run(t, "lint", "--strict", "-p", policies, "--now", "2030-01-01").exits(1).says("expired at 2030-01-01T00:00:00Z")
}

func TestLintWarnsOfWhatAdmissionPoliciesCannotSee(t *testing.T) {
	deletes := func(resource string, more ...string) string {
		return including(onResources(`""`, resource, "DELETE", more...))
	}
	const ledger, byName = "resourceNames: [ledger]", "request.name != 'ledger'"
	lintCases{
		"a name in a DELETE":          {boundPolicy(deletes("configmaps", ledger), requiring("false"), ""), "resourceNames: a deletecollection"},
		"in the binding":              {boundPolicy(deletes("configmaps"), requiring("false"), deletes("configmaps", ledger)), ":3: warning"},
		"in an expression":            {boundPolicy(deletes("configmaps"), requiring(byName), ""), "validations[0].expression: a deletecollection"},
		"in a condition":              {boundPolicy(deletes("configmaps"), requiring("false")+", "+onlyIf(byName), ""), "matchConditions[0].expression: a deletecollection"},
		"the old object's name":       {boundPolicy(deletes("configmaps"), requiring("oldObject.metadata.name != 'ledger'"), ""), ""},
		"a Namespace":                 {boundPolicy(deletes("namespaces", ledger), requiring(byName), ""), ""},
		"a Rule":                      {celRuleOn("r", deletes("configmaps", ledger), requiring("false")), ""},
		"a Namespace in a condition":  {boundPolicy(onPodCreates, requiring("true")+", "+onlyIf("namespaceObject.metadata.name != 'a'"), ""), "namespaceObject is always null"},
		"a Namespace in a validation": {boundPolicy(onPodCreates, requiring("namespaceObject.metadata.name != 'a'"), ""), ""},
		"a Namespace in a Rule's":     {celRuleOn("r", onPodCreates, requiring("true"), onlyIf("namespaceObject.metadata.name != 'a'")), ""},
	}.run(t)
}

// Each expression holds for the objects below, so that only what an operation lacks can make a real run deny.
func TestLintWarnsExactlyWhereAnOperationLacksWhatIsRead(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop, labels: {owner: a}}, spec: {containers: [{name: a}]}}"
	objects := map[string]string{
		"CREATE": "object: " + pod, "UPDATE": "object: " + pod + ", oldObject: " + pod, "DELETE": "oldObject: " + pod,
		"CONNECT": "subResource: exec, object: {apiVersion: v1, kind: PodExecOptions, command: [ls]}",
	}
	const variables = `variables: [{name: subject, expression: "object != null ? object : oldObject"}, {name: name, expression: object.metadata.name},
		{name: deleting, expression: "request.operation == 'DELETE'"}], `
	for operation, members := range objects {
		review := saved(t, "review.yaml", "{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {uid: '1', name: a, namespace: shop, userInfo: {username: ada}, operation: "+operation+
			", kind: {version: v1, kind: Pod}, resource: {version: v1, resource: pods}, "+members+"}}")
		for _, expression := range []string{
			"object.metadata.?labels.?owner.hasValue()",
			"object['metadata']['name'] == 'a'",
			"has(object.metadata.labels)",
			"object.?metadata.?labels.?owner.hasValue()",
			"object.?metadata.?name.orValue('') == 'a'",
			"object.?metadata.name.orValue('a') == 'a'",
			"object.?spec.?containers.orValue([]).all(c, c.name == object.metadata.name)",
			"!has(object.spec) || object.spec.containers.size() > 0",
			"oldObject.spec == object.spec",
			"oldObject == null || oldObject.metadata.name == 'a'",
			"oldObject.metadata.name == 'a' || oldObject == null",
			"object == null || oldObject.metadata.name == 'a'",
			"type(oldObject) == null_type || oldObject.metadata.name == 'a'",
			"request.operation != 'UPDATE' || object.spec == oldObject.spec",
			"request.operation == 'DELETE' || object.metadata.name == 'a'",
			"!(request.operation in ['CREATE', 'UPDATE']) || object.metadata.name == 'a'",
			"request.operation in ['CREATE'] || object.metadata.name == 'a'",
			"request.operation.lowerAscii() != 'update' || object.spec == oldObject.spec",
			"request.userInfo.username == 'root' || object.metadata.name == 'a'",
			"(request.operation == 'DELETE' ? oldObject : object).metadata.name == 'a'",
			"(request.operation == 'UPDATE' ? [1] : []).all(x, object.spec == oldObject.spec)",
			"[1].all(x, object.metadata.name == 'a')",
			"[{'a': 1}].all(object, object.a == 1)",
			"variables.subject.metadata.name == 'a'",
			"variables.name == 'a'",
			"variables.deleting || variables.name == 'a'",
		} {
			match := including(onResources(`""`, "pods", operation))
			if operation == "CONNECT" {
				match = including(onResources(`""`, "pods/exec", operation))
			}
			policy := saved(t, "p.yaml", celRuleOn("r", match, variables+requiring(expression), "existingViolations: deny"))
			lint, check := withCEL.run(t, "lint", "-p", policy), withCEL.run(t, "check", "-p", policy, review)
			if warned := strings.Contains(lint.stdout, "which is matched"); warned != (check.exit == 1) || check.exit == 2 {
				t.Errorf("%s of %s:\n%s%s%s", operation, expression, lint.stdout, check.stdout, check.stderr)
			}
		}
	}
}

func TestLintKnowsWhatKeepsAnOperationAway(t *testing.T) {
	anyWrite, named := including(onResources(`""`, "secrets", `"*"`)), requiring("object.metadata.name != 'a'")
	lintCases{
		"nothing":                   {celRuleOn("r", anyWrite, named), `:1: warning: Rule "r": spec.settings.validations[0].expression: object is null in a DELETE`},
		"a condition":               {celRuleOn("r", anyWrite, named, onlyIf("request.operation != 'DELETE'")), ""},
		"a condition on the user":   {celRuleOn("r", anyWrite, named, onlyIf("request.userInfo.username != 'a'")), "object is null in a DELETE"},
		"a condition that reads it": {celRuleOn("r", anyWrite, named, onlyIf("object.type == 'Opaque'")), "matchConditions[0].expression: object is null"},
		"a policy's condition":      {boundPolicy(anyWrite, named+", "+onlyIf("object != null"), ""), ""},
		"an exclusion":              {celRuleOn("r", anyWrite+excluding(onResources(`""`, "secrets", "DELETE")), named), ""},
		"a binding":                 {boundPolicy(anyWrite, named, including(onResources(`""`, "secrets", "CREATE"))), ""},
		"no binding's match":        {boundPolicy(anyWrite, named, ""), "object is null in a DELETE"},
		"a mutation":                {celRuleOn("r", anyWrite, `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/a', value: object.type}]"}}]`), ""},
		"a message":                 {celRuleOn("r", anyWrite, "validations: [{expression: 'true', messageExpression: object.metadata.name}]"), ""},
		"a lookup":                  {celRuleOn("r", anyWrite, "lookups: [{name: l, kind: {apiVersion: v1, kind: ConfigMap}, byName: object.metadata.name}], "+requiring("lookups.l != null")), "lookups[0].byName: object is null"},
		"another module's condition": {"{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: pod-security, " + onlyIf("oldObject.metadata.name != 'a'") + "}}",
			"oldObject is null in a CREATE"},
	}.run(t)
}
