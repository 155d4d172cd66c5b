package server_test

import (
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/servertest"
)

const allowPods = "existingViolations: allowPods, "

var hostPIDExisting = []string{"allow", "r hostNamespaces existing_violation"}

func TestAnUpdateThatWouldReplacePodsWithRefusedOnesIsRefused(t *testing.T) {
	engine := withPodRules(t, baseline(""))
	old := func(kind workload.Kind, patch string) stored { return newWorkload(kind, "web", hostPIDPod).with(patch) }
	const (
		paused, resumed   = "spec: {paused: true}", "spec: {paused: false}"
		onDelete, rolling = "spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}", "spec: {updateStrategy: {type: RollingUpdate}}"
		partition         = "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 3}}}"
		upToDate, behind  = ", status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1}", ", status: {observedGeneration: 1, replicas: 1}"
	)
	for name, c := range map[string]struct {
		old stored
		// patch, when empty, is a restart.
		patch    string
		replaces bool
	}{
		"a Deployment restarts":                   {old(workload.Deployment, ""), "", true},
		"a StatefulSet restarts":                  {old(workload.StatefulSet, ""), "", true},
		"a DaemonSet restarts":                    {old(workload.DaemonSet, ""), "", true},
		"a ReplicaSet keeps its pods":             {old(workload.ReplicaSet, ""), "", false},
		"a CronJob keeps its pods":                {old(workload.CronJob, ""), "", false},
		"there are no pods":                       {old(workload.Deployment, "spec: {replicas: 0}"), "", false},
		"it is paused":                            {old(workload.Deployment, paused), "", false},
		"it is resumed with a change waiting":     {old(workload.Deployment, paused+behind), resumed, true},
		"it is resumed with none":                 {old(workload.Deployment, paused+upToDate), resumed, false},
		"it is replaced only on deletion":         {old(workload.StatefulSet, onDelete), "", false},
		"it begins to roll with a change waiting": {old(workload.StatefulSet, onDelete+behind), rolling, true},
		"a partition holds every pod":             {old(workload.StatefulSet, partition), "", false},
		"the partition is lowered":                {old(workload.StatefulSet, partition+behind), "spec: {updateStrategy: {rollingUpdate: {partition: 2}}}", true},
		"its ordinals move":                       {old(workload.StatefulSet, onDelete), "spec: {ordinals: {start: 5}}", true},
		"it is scaled":                            {old(workload.Deployment, ""), "spec: {replicas: 5}", false},
		"it is relabelled":                        {old(workload.Deployment, ""), "metadata: {labels: {team: a}}", false},
	} {
		t.Run(name, func(t *testing.T) {
			updated := c.old.with(c.patch)
			if c.patch == "" {
				updated = c.old.restarted()
			}
			if request := c.old.updatedBy("ada", updated); c.replaces {
				decision := expectOutcome(t, engine, request, hostPIDDenied...)
				expectMessage(t, decision, "this update replaces the pods, and the new ones would be refused")
				if field := decision.GetFindings()[0].GetField(); field != "spec.template.spec" {
					t.Errorf("the field is %s", field)
				}
			} else {
				expectOutcome(t, engine, request, hostPIDExisting...)
			}
		})
	}
}

func TestARestartIsAllowedWhenItsPodsWillBe(t *testing.T) {
	old := newWorkload(workload.Deployment, "agent", hostPIDPod)
	mendsPods := strings.Replace(celRule(writesOf("", workload.Pod)+
		`settings: {mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostPID', value: false}]"}}]}`), "{name: r}", "{name: mend}", 1)
	for name, policies := range map[string]string{
		"under allowPods":                  baseline(allowPods),
		"under an exception":               baseline("") + exceptAgent(workload.Deployment, ""),
		"under an exception for its pods":  baseline("") + exception("e", "rules: [r], "+writesOf("", workload.Pod, workload.ReplicaSet)),
		"when the rule leaves pods alone":  baseline(writesOf("", workload.Deployment)),
		"when a mutation mends the pods":   baseline(writesOf("", workload.Deployment, workload.Pod)) + mendsPods,
		"when controllers are not checked": baseline(`matchConditions: [{name: c, expression: "!request.userInfo.username.startsWith('system:')"}]`),
	} {
		t.Run(name, func(t *testing.T) {
			expectOutcome(t, withPodRules(t, policies), old.updatedBy("ada", old.restarted()), hostPIDExisting...)
		})
	}
}

func TestAllowPodsKeepsAnOldWorkloadRunning(t *testing.T) {
	engine, withoutPods := withPodRules(t, baseline(allowPods)), withPodRules(t, baseline(""))
	for _, kind := range controlled {
		t.Run(kind.Kind, func(t *testing.T) {
			family := newWorkload(kind, "web", hostPIDPod).family()
			expectOutcome(t, engine, family[0].createdBy("ada"), hostPIDDenied...)
			expectOutcome(t, engine, family[0].updatedBy("ada", family[0].restarted()), hostPIDExisting...)
			expectOutcome(t, engine, family[0].updatedBy("ada", family[0].withTemplate("spec: {containers: [{name: app, image: 'shop/web:2'}]}")), hostPIDDenied...)
			for _, made := range family[1:] {
				expectOutcome(t, engine, made.createdBy(controllerManager, family...), hostPIDExisting...)
				expectOutcome(t, engine, made.createdBy("ada", family...), hostPIDDenied...)
				expectOutcome(t, withoutPods, made.createdBy(controllerManager, family...), hostPIDDenied...)
			}
			expectOutcome(t, engine, last(family).with("spec: {"+privilegedPod+"}").createdBy(controllerManager, family...),
				"deny", "r hostNamespaces existing_violation", "r privileged deny")
		})
	}
}

func TestANewWorkloadCannotPassForAnOldOne(t *testing.T) {
	family := newWorkload(workload.Deployment, "agent", hostPIDPod).family()
	const expired = `expires: "2026-01-01T00:00:00Z"`
	onlyCreates := strings.ReplaceAll(writesOf("", workload.Pod, workload.ReplicaSet, workload.Deployment), "CREATE, UPDATE", "CREATE")
	for name, policies := range map[string]string{
		"the rule judges only pods":          baseline(allowPods + writesOf("", workload.Pod)),
		"the rule judges no updates":         baseline(allowPods + onlyCreates),
		"the rule spares some users":         baseline(allowPods + `matchConditions: [{name: c, expression: "request.userInfo.username != 'ada'"}]`),
		"its exception has expired":          baseline(allowPods) + exceptAgent(workload.Deployment, expired),
		"its pods' exception has expired":    baseline(allowPods) + exception("e", "rules: [r], match: {objectSelector: {matchLabels: {app: agent}}}, "+expired),
		"its expression passes updates":      celRule(allowPods + onPodSpec(`{code: hostNamespaces, expression: "request.operation != 'CREATE' || !podSpec.hostPID"}`)),
		"the rule finds nothing in an owner": celRule(allowPods + onPodSpec(`{code: hostNamespaces, expression: "object.kind != 'Pod'"}`)),
	} {
		t.Run(name, func(t *testing.T) {
			expectOutcome(t, withPodRules(t, policies), last(family).createdBy(controllerManager, family...), hostPIDDenied...)
		})
	}
	t.Run("an exception has expired for one of two findings", func(t *testing.T) {
		family := newWorkload(workload.Deployment, "agent", "hostPID: true, "+privilegedPod).family()
		engine := withPodRules(t, baseline(allowPods), exceptAgent(workload.Deployment, "codes: [privileged], "+expired))
		expectOutcome(t, engine, last(family).createdBy(controllerManager, family...), "deny", "r hostNamespaces existing_violation", "r privileged deny")
		expectOutcome(t, engine, family[0].updatedBy("ada", family[0].restarted()), "deny", "r hostNamespaces existing_violation", "r privileged deny")
	})
	t.Run("it got in under an exception for another code", func(t *testing.T) {
		family := newWorkload(workload.DaemonSet, "agent", "hostNetwork: true, containers: [{name: app, image: a, ports: [{containerPort: 9100}]}]").family()
		engine := withPodRules(t, baseline(allowPods), exceptAgent(workload.DaemonSet, "codes: [hostNamespaces]"))
		expectOutcome(t, engine, last(family).createdBy(controllerManager, family...), "deny", "r hostNamespaces exception", "r hostPorts deny")
	})
}

func TestAllowPodsLetsNoNewViolationIntoThePods(t *testing.T) {
	engine := withPodRules(t, celRule(allowPods+onPodSpec(`{code: Old, field: hostPID, expression: "!podSpec.hostPID"}, `+
		`{code: New, expression: "object.kind != 'Pod' || !podSpec.?hostIPC.orValue(false)"}`)))
	for _, kind := range []workload.Kind{workload.Deployment, workload.CronJob} {
		old := newWorkload(kind, "web", hostPIDPod)
		decision := expectOutcome(t, engine, old.updatedBy("ada", old.withTemplate("spec: {hostIPC: true}")), "deny", "r Old existing_violation", "r New deny")
		expectMessage(t, decision, "the pods would gain this violation")
	}
}

func TestAllowPodsLetsNoNewViolationIntoAJob(t *testing.T) {
	engine := withPodRules(t, celRule(allowPods+writesOf("", workload.CronJob, workload.Job)+`settings: {validations: [
    {code: Old, field: metadata.name, expression: "false"},
    {code: New, field: spec.parallelism, expression: "object.kind != 'Job' || object.spec.parallelism <= 5"}]}`))
	old := newWorkload(workload.CronJob, "web", hostPIDPod)
	expectOutcome(t, engine, old.updatedBy("ada", old.with("spec: {jobTemplate: {spec: {parallelism: 5}}}")), "allow", "r Old existing_violation")
	decision := expectOutcome(t, engine, old.updatedBy("ada", old.with("spec: {jobTemplate: {spec: {parallelism: 6}}}")), "deny", "r Old existing_violation", "r New deny")
	if field := decision.GetFindings()[1].GetField(); field != "spec.jobTemplate.spec.parallelism" {
		t.Errorf("the finding is at %s", field)
	}
}

func TestAWriteThatLeavesAloneWhatARuleReadsIsNoNewViolation(t *testing.T) {
	const needsTeam = `{expression: "podMetadata.?labels.?team.hasValue()"}`
	set := newWorkload(workload.Deployment, "web", cleanPod).make(workload.ReplicaSet).with("metadata: {labels: {tier: a}}")
	onSets := func(expression string) string {
		return writesOf("", workload.ReplicaSet) + `settings: {validations: [{expression: "` + expression + `"}]}, `
	}
	const scaled, newImage = "spec: {replicas: 0}", "spec: {template: {spec: {containers: [{name: app, image: 'shop/web:2'}]}}}"
	for name, c := range map[string]struct {
		rule, patch string
		allowed     bool
	}{
		"scaled":                       {onPodSpec(needsTeam), scaled, true},
		"orphaned":                     {onPodSpec(needsTeam), "metadata: {ownerReferences: null}", true},
		"relabelled":                   {onSets("has(object.metadata.labels) && 'team' in object.metadata.labels"), "metadata: {labels: {tier: b}}", true},
		"relabelled, with a field":     {strings.Replace(onSets("'team' in object.metadata.labels"), "{expression", "{field: metadata.labels, expression", 1), "metadata: {labels: {tier: b}}", true},
		"scaled, when the rule fails":  {onPodSpec(`{expression: "podMetadata.labels.team != ''"}`), scaled, true},
		"what it reads changes":        {onSets("object.spec.template.spec.containers.all(c, c.image.startsWith('mirror/'))"), newImage, false},
		"it reads the user":            {onSets("object.metadata.labels.tier != 'a' || request.userInfo.username == 'root'"), scaled, false},
		"it reads the user and pod":    {onPodSpec(`{expression: "has(podSpec.hostname) || request.userInfo.username == 'root'"}`), scaled, false},
		"it reads the time":            {onSets("object.metadata.labels.tier != 'a' || now < timestamp('2020-01-01T00:00:00Z')"), scaled, false},
		"its condition reads the user": {onPodSpec(needsTeam) + `matchConditions: [{name: c, expression: "request.userInfo.username != 'root'"}]`, scaled, false},
		"it refuses every write":       {onSets("false"), scaled, false},
		"it is about updates":          {onSets("request.operation != 'UPDATE' || object.metadata.labels.tier != 'a'"), scaled, false},
		"it matches only updates":      {strings.Replace(onSets("object.metadata.labels.tier != 'a'"), "CREATE, ", "", 1), scaled, false},
		"scaled, beside cluster state": {onSets("has(namespaceObject.metadata.annotations) || object.metadata.labels.tier != 'a'"), scaled, true},
		"changed during a freeze":      {onSets("has(namespaceObject.metadata.annotations) || object.metadata.labels.tier != 'a'"), newImage, false},
	} {
		decision := servertest.Decide(t, withPodRules(t, celRule(c.rule)), set.updatedBy("ada", set.with(c.patch))).Decision
		if decision.GetAllowed() != c.allowed || len(decision.GetFindings()) != 1 {
			t.Errorf("%s: %v", name, decision)
		}
	}
}

func TestACheckOfTheUserOrTheTimeExcusesOnlyControllersAndFinalizers(t *testing.T) {
	set := newWorkload(workload.ReplicaSet, "web", cleanPod)
	scaled := set.with("spec: {replicas: 0}")
	for _, unless := range []string{"request.userInfo.username == 'root'", "now < timestamp('2020-01-01T00:00:00Z')"} {
		engine := withPodRules(t, celRule(onPodSpec(`{expression: "has(podSpec.hostname) || `+unless+`"}`)))
		expectOutcome(t, engine, set.updatedBy("ada", scaled), "deny", "r Forbidden deny")
		expectOutcome(t, engine, set.updatedBy(controllerManager, scaled), "allow", "r Forbidden existing_violation")
		expectOutcome(t, engine, set.updatedBy("ada", set.with("metadata: {finalizers: [a.b/c]}")), "allow", "r Forbidden existing_violation")
	}
}

func TestLeavingAnExceptionsScopeIsRefused(t *testing.T) {
	const inDev = "rules: [r], match: {objectSelector: {matchLabels: {env: dev}}}, "
	dev := newWorkload(workload.Deployment, "web", hostPIDPod).with("metadata: {labels: {env: dev}}")
	for name, spec := range map[string]string{
		"in force":       inDev,
		"expired":        inDev + `expires: "2026-01-01T00:00:00Z"`,
		"another user's": inDev + `matchConditions: [{name: c, expression: "request.userInfo.username == 'root'"}]`,
		"by a condition": `rules: [r], matchConditions: [{name: c, expression: "object.metadata.labels.env == 'dev'"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			engine := withPodRules(t, baseline(""), exception("e", spec))
			expectOutcome(t, engine, dev.updatedBy("ada", dev.with("metadata: {labels: {env: prod}}")), hostPIDDenied...)
			expectOutcome(t, engine, dev.updatedBy("ada", dev.with("metadata: {labels: {team: a}}")), hostPIDExisting...)
		})
	}
	t.Run("the old object's label excuses nothing new", func(t *testing.T) {
		clean := dev.withTemplate("spec: {hostPID: null}")
		expectOutcome(t, withPodRules(t, baseline(""), exception("e", inDev)), clean.updatedBy("ada", dev.with("metadata: {labels: {env: prod}}")), hostPIDDenied...)
	})
}

func TestADeleteCollectionGoesByTheOldObjectsName(t *testing.T) {
	named := func(name string) string {
		return strings.Replace(matching("", "v1", "configmaps"), "[CREATE]", "[DELETE], resourceNames: ["+name+"]", 1)
	}
	request := &gavelv1.DecideRequest{Admission: &gavelv1.Admission{
		Uid: "1", Operation: gavelv1.Operation_OPERATION_DELETE, Target: &gavelv1.Target{Version: "v1", Resource: "configmaps"}, OldObject: configMap(""),
	}}
	keep := rule("r", "settings: {refuse: keep}, "+named("settings"))
	expect(t, call(t, load(t, keep), request), "deny", "r Refused deny")
	expect(t, call(t, load(t, keep, exception("e", "rules: [r], "+named("settings"))), request), "allow", "r Refused exception")
	expect(t, call(t, load(t, keep, exception("e", "rules: [r], "+named("other"))), request), "deny", "r Refused deny")
}
