package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

var (
	hostPIDExcused = []string{"allow", "r hostNamespaces exception"}
	hostPIDDenied  = []string{"deny", "r hostNamespaces deny"}
)

func TestAnExceptionCoversWhatAControllerMakes(t *testing.T) {
	for _, kind := range controlled {
		t.Run(kind.Kind, func(t *testing.T) {
			engine := withPodRules(t, baseline(""), exceptAgent(kind, ""))
			family, other := newWorkload(kind, "agent", hostPIDPod).family(), newWorkload(kind, "other", hostPIDPod).family()
			expectOutcome(t, engine, family[0].createdBy("ada"), hostPIDExcused...)
			for i, made := range family[1:] {
				ownAccount := family[i].kind.Controller(nil)
				expectOutcome(t, engine, made.createdBy(controllerManager, family...), hostPIDExcused...)
				expectOutcome(t, engine, made.createdBy(ownAccount, family...), hostPIDExcused...)
				expectOutcome(t, engine, made.createdBy("ada", family...), hostPIDDenied...)
				expectOutcome(t, engine, other[i+1].createdBy(ownAccount, slices.Concat(family, other)...), hostPIDDenied...)
			}
		})
	}
}

func TestAnOwnerReferenceProvesNothing(t *testing.T) {
	engine := withPodRules(t, baseline(""), exceptAgent(workload.Deployment, ""))
	family := newWorkload(workload.Deployment, "agent", hostPIDPod).family()
	deployment, set, pod := family[0], family[1], family[2]
	ownedBy := func(kind, name string) string {
		return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: uid-%[2]s, controller: true}]}", kind, name)
	}
	for want, state := range map[string][]stored{
		`Deployment "agent" does not exist`:          {set},
		`Deployment "agent" has another uid`:         {deployment.with("metadata: {uid: new}"), set},
		"the chain of owners loops":                  {deployment, set.with(ownedBy("ReplicaSet", set.GetName()))},
		`as its owner, but that makes no ReplicaSet`: {deployment, set.with(ownedBy("ReplicaSet", "other"))},
	} {
		expectMessage(t, expectOutcome(t, engine, pod.createdBy(controllerManager, state...), hostPIDDenied...), want)
	}
	notControlled := set.with("metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: agent, uid: uid-agent}]}")
	expectOutcome(t, engine, pod.createdBy(controllerManager, deployment, notControlled), hostPIDDenied...)

	forged := set.with("metadata: {name: forged, uid: uid-forged}").withTemplate("spec: {hostPID: null, " + privilegedPod + "}")
	expectOutcome(t, engine, forged.make(workload.Pod).createdBy(controllerManager, deployment, forged), "deny", "r privileged deny")
}

func TestAReplicaSetThatTheRuleNeverSawMustHoldItsOwnersTemplate(t *testing.T) {
	engine := withPodRules(t, baseline(writesOf("", workload.Pod)), exceptAgent(workload.Deployment, ""))
	family := newWorkload(workload.Deployment, "agent", hostPIDPod).family()
	expectOutcome(t, engine, last(family).createdBy(controllerManager, family...), hostPIDExcused...)
	forged := family[1].withTemplate("spec: {containers: [{name: app, image: 'other:1'}]}")
	expectOutcome(t, engine, forged.make(workload.Pod).createdBy(controllerManager, family[0], forged), hostPIDDenied...)
}

func TestOnlyWhatComesFromTheTemplateIsInherited(t *testing.T) {
	const sidecar = "{name: mesh, image: 'mesh/init:4', securityContext: {privileged: true}}"
	family := newWorkload(workload.Deployment, "agent", privilegedPod).family()
	injected := last(family).with("spec: {initContainers: ["+sidecar+"]}").createdBy(controllerManager, family...)
	agent := exceptAgent(workload.Deployment, "")
	expectOutcome(t, withPodRules(t, baseline(""), agent), injected, "deny", "r privileged deny")
	expectOutcome(t, withPodRules(t, baseline(""), agent, exception("mesh", "rules: [r], images: ['mesh/*']")), injected, "allow", "r privileged exception")

	t.Run("a container that moved down the list", func(t *testing.T) {
		engine := withPodRules(t, agent, celRule(onPodSpec(`{forEach: allContainers, expression: "!item.?securityContext.?privileged.orValue(false)"}`)))
		shifted := last(family).with("spec: {" + strings.Replace(privilegedPod, "[", "["+sidecar+", ", 1) + "}")
		expectOutcome(t, engine, shifted.createdBy(controllerManager, family...), "deny", "r Forbidden deny", "r Forbidden exception")
	})
	t.Run("a host port that only the pod is given", func(t *testing.T) {
		family := newWorkload(workload.DaemonSet, "agent", "hostNetwork: true, containers: [{name: app, image: a, ports: [{containerPort: 9100}]}]").family()
		expectOutcome(t, withPodRules(t, baseline(""), exceptAgent(workload.DaemonSet, "")), last(family).createdBy(controllerManager, family...),
			"allow", "r hostNamespaces exception", "r hostPorts exception")
	})
}

func TestWhatTheClusterChoosesForAPodStillComesFromTheTemplate(t *testing.T) {
	rule := celRule(writesOf("", workload.Pod) + `settings: {validations: [{forEach: spec.volumes, expression: "!has(item.projected)"}, {expression: "object.spec.priority < 10"}]}`)
	engine := withPodRules(t, rule, exceptAgent(workload.DaemonSet, ""))
	class := &schedulingv1.PriorityClass{Value: 100}
	class.Name = "high"
	for named, want := range map[string][]string{
		"priorityClassName: high,": {"allow", "r Forbidden exception", "r Forbidden exception"},
		"":                         {"deny", "r Forbidden exception", "r Forbidden deny"},
	} {
		set := newWorkload(workload.DaemonSet, "agent", named+" "+cleanPod)
		pod, err := set.kind.Make(set.Unstructured, workload.Pod, workload.Instance{TokenVolume: "kube-api-access-x7k2p", PriorityClass: class})
		if err != nil {
			t.Fatal(err)
		}
		expectOutcome(t, engine, stored{pod, workload.Pod}.createdBy(controllerManager, set), want...)
	}
}

func TestAReplicaSetThatNeededNoExcuseMustHoldItsOwnersTemplate(t *testing.T) {
	// Only a Pod gets its requests from its limits.
	rule := celRule(onPodSpec(`{forEach: containers, expression: "!item.?resources.?requests.hasValue()"}`))
	engine := withPodRules(t, rule, exceptAgent(workload.Deployment, ""))
	family := newWorkload(workload.Deployment, "agent", "containers: [{name: app, image: a, resources: {limits: {cpu: 1}}}]").family()
	expectOutcome(t, engine, last(family).createdBy(controllerManager, family...), "allow", "r Forbidden exception")
	forged := family[1].withTemplate("spec: {containers: [{name: app, image: b, resources: {limits: {cpu: 64}}}]}")
	expectOutcome(t, engine, forged.createdBy("ada"), "allow")
	expectOutcome(t, engine, forged.make(workload.Pod).createdBy(controllerManager, family[0], forged), "deny", "r Forbidden deny")
}

func TestWhatAnExceptionLetInCanBeOrphanedAndDeleted(t *testing.T) {
	const collector = "system:serviceaccount:kube-system:generic-garbage-collector"
	engine := withPodRules(t, baseline("existingViolations: deny"), exceptAgent(workload.Job, ""))
	family := newWorkload(workload.Job, "agent", hostPIDPod).family()
	job, pod := family[0], family[1]
	orphan := pod.with("metadata: {ownerReferences: null}")
	expectOutcome(t, engine, pod.updatedBy(collector, orphan, job), hostPIDExcused...)
	expectOutcome(t, engine, pod.updatedBy("ada", orphan, job), hostPIDDenied...)

	// The Job is gone by the time that its controller lets go of the pod.
	const released = "metadata: {finalizers: null}"
	deleted, other := pod.with("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}"), newWorkload(workload.Job, "other", cleanPod)
	expectOutcome(t, engine, deleted.updatedBy(controllerManager, deleted.with(released), other), hostPIDExisting...)
	expectOutcome(t, engine, deleted.updatedBy(controllerManager, deleted.with("metadata: {labels: {a: b}}"), other), hostPIDDenied...)
	expectOutcome(t, engine, pod.updatedBy(controllerManager, pod.with(released), other), hostPIDDenied...)
}

func TestOlderTemplatesStayCovered(t *testing.T) {
	const mended = "spec: {hostPID: null}"
	t.Run("a ReplicaSet", func(t *testing.T) {
		engine := withPodRules(t, baseline("existingViolations: deny"), exceptAgent(workload.Deployment, ""))
		family := newWorkload(workload.Deployment, "agent", hostPIDPod).family()
		deployment, set := family[0].withTemplate(mended), family[1]
		expectOutcome(t, engine, last(family).createdBy(controllerManager, deployment, set), hostPIDExcused...)
		expectOutcome(t, engine, set.updatedBy(controllerManager, set.with("spec: {replicas: 0}"), deployment, set), hostPIDExcused...)
		expectOutcome(t, engine, set.createdBy(controllerManager, deployment), hostPIDDenied...)
	})
	t.Run("a StatefulSet's revision", func(t *testing.T) {
		engine := withPodRules(t, baseline(""), exceptAgent(workload.StatefulSet, ""))
		family := newWorkload(workload.StatefulSet, "agent", hostPIDPod).family()
		pod, set := last(family).with("metadata: {labels: {controller-revision-hash: agent-1}}"), family[0].withTemplate(mended)
		for uid, want := range map[string][]string{"uid-agent": hostPIDExcused, "uid-other": hostPIDDenied} {
			request := pod.createdBy(controllerManager, set)
			request.State += object("{apiVersion: apps/v1, kind: ControllerRevision, revision: 1, metadata: {name: agent-1, namespace: shop, ownerReferences: " +
				"[{apiVersion: apps/v1, kind: StatefulSet, name: agent, uid: " + uid + ", controller: true}]}, " +
				"data: {spec: {template: {$patch: replace, spec: {" + hostPIDPod + "}}}}}").GetJson()
			expectOutcome(t, engine, request, want...)
		}
		expectOutcome(t, engine, pod.createdBy(controllerManager, set), hostPIDDenied...)
	})
}

func TestWhatIsNotInherited(t *testing.T) {
	family := newWorkload(workload.Deployment, "agent", hostPIDPod).family()
	const byAda = `matchConditions: [{name: ada, expression: "request.userInfo.username == 'ada'"}]`
	for name, c := range map[string]struct {
		policies string
		want     []string
	}{
		"a Rule's exclusion":   {baseline(strings.Replace(writesOf("resourceNames: [agent]", workload.Deployment), "resourceRules", "excludeResourceRules", 1)), hostPIDDenied},
		"another code":         {baseline("") + exceptAgent(workload.Deployment, "codes: [privileged]"), hostPIDDenied},
		"an expired exception": {baseline("") + exceptAgent(workload.Deployment, `expires: "2026-01-01T00:00:00Z"`), hostPIDDenied},
		"a user's own":         {baseline("") + exception("e", "rules: [r], "+byAda), hostPIDDenied},
		"a user's, for a workload that the rule does not judge": {baseline(writesOf("", workload.Pod)) + exceptAgent(workload.Deployment, byAda), hostPIDDenied},
		"but a user's for one workload is":                      {baseline("") + exceptAgent(workload.Deployment, byAda), hostPIDExcused},
	} {
		t.Run(name, func(t *testing.T) {
			expectOutcome(t, withPodRules(t, c.policies), last(family).createdBy(controllerManager, family...), c.want...)
		})
	}
}

func TestAnAdmissionPolicysExceptionIsInherited(t *testing.T) {
	policy := func(condition string) string {
		return `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: r}, spec: {policyName: r, validationActions: [Deny]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: r}, spec: {` +
			strings.Replace(writesOf("", workload.Pod, workload.DaemonSet), "match:", "matchConstraints:", 1) + `matchConditions: [{name: c, expression: "` + condition + `"}],
  validations: [{expression: "!has((object.kind == 'Pod' ? object : object.spec.template).spec.hostPID)"}]}}
`
	}
	family := newWorkload(workload.DaemonSet, "agent", hostPIDPod).family()
	const byAda = `matchConditions: [{name: ada, expression: "request.userInfo.username == 'ada'"}]`
	for name, c := range map[string]struct {
		condition, exception string
		allowed              bool
	}{
		"for anyone":   {"request.userInfo.username != 'root'", "", true},
		"for one user": {"true", byAda, true},
		"for one user, when the policy spares others": {"request.userInfo.username != 'root'", byAda, false},
		"for one user, when it spares the workload":   {"object.kind == 'Pod'", byAda, false},
	} {
		engine := withPodRules(t, policy(c.condition), exceptAgent(workload.DaemonSet, c.exception))
		if decision := servertest.Decide(t, engine, last(family).createdBy(controllerManager, family...)).Decision; decision.GetAllowed() != c.allowed {
			t.Errorf("%s: %v", name, decision)
		}
	}
}

func TestControllersAreASetting(t *testing.T) {
	family := newWorkload(workload.DaemonSet, "agent", hostPIDPod).family()
	for controllers, allowed := range map[string][]string{"ours": {"ours"}, "kube-controller-manager ours": {controllerManager, "ours"}, "": {controllerManager}} {
		options := servertest.Options(t, baseline("")+exceptAgent(workload.DaemonSet, ""), podsecurity.New())
		options.Controllers = strings.Fields(controllers)
		engine, err := server.New(options)
		if err != nil {
			t.Fatal(err)
		}
		for _, user := range []string{controllerManager, "ours", "system:serviceaccount:kube-system:default"} {
			if got := servertest.Decide(t, engine, last(family).createdBy(user, family...)).Decision.GetAllowed(); got != slices.Contains(allowed, user) {
				t.Errorf("with %q, allowed is %v for %s", controllers, got, user)
			}
		}
	}
}

func asCall(pod stored, user string, facts ...*gavelv1.Fact) *gavelv1.DecideRequest {
	request := create(gavelv1.JSONObject(pod.json()), facts...)
	request.Admission.User = &gavelv1.User{Name: user}
	return request
}

func TestNoOwnerIsReadUnlessItCouldExcuse(t *testing.T) {
	engine := withPodRules(t, baseline(""), exceptAgent(workload.Deployment, "codes: [hostNamespaces]"))
	podOf := func(kind workload.Kind, spec string) stored { return last(newWorkload(kind, "agent", spec).family()) }
	for name, request := range map[string]*gavelv1.DecideRequest{
		"no finding":    asCall(podOf(workload.Deployment, cleanPod), controllerManager),
		"another code":  asCall(podOf(workload.Deployment, privilegedPod), controllerManager),
		"another kind":  asCall(podOf(workload.DaemonSet, hostPIDPod), controllerManager),
		"no controller": asCall(podOf(workload.Deployment, hostPIDPod), "ada"),
	} {
		if needs := call(t, engine, request).GetNeeds(); needs != nil {
			t.Errorf("%s: asked for %v", name, needs)
		}
	}
	for policies, want := range map[string]string{
		baseline(""): "",
		baseline("") + exception("e", "rules: [r], images: [mesh]"):                                   "",
		baseline(writesOf("", workload.Deployment)) + exceptAgent(workload.Deployment, ""):            "",
		baseline("") + exceptAgent(workload.CronJob, ""):                                              "Job CronJob",
		baseline("") + exceptAgent(workload.StatefulSet, ""):                                          "StatefulSet ControllerRevision",
		baseline("existingViolations: allowPods, " + writesOf("", workload.Pod, workload.Deployment)): "Deployment ReplicaSet",
	} {
		description, err := withPodRules(t, policies).Describe(t.Context(), &gavelv1.DescribeRequest{})
		var kinds []string
		for _, read := range description.GetReads() {
			kinds = append(kinds, read.GetKind().GetKind())
		}
		if got := strings.Join(kinds, " "); got != want || err != nil {
			t.Errorf("%s\nreads %q, want %q: %v", policies, got, want, err)
		}
	}
}

func TestAnOwnerThatCannotBeReadExcusesNothing(t *testing.T) {
	pod := last(newWorkload(workload.DaemonSet, "agent", hostPIDPod).family())
	for _, policies := range []string{baseline("") + exceptAgent(workload.DaemonSet, ""), baseline("existingViolations: allowPods")} {
		engine := withPodRules(t, policies)
		query := call(t, engine, asCall(pod, controllerManager)).GetNeeds().GetQueries()[0]
		for cause, c := range map[gavelv1.Unavailable_Reason]struct {
			says, reason string
			want         []string
		}{
			gavelv1.Unavailable_REASON_FORBIDDEN:    {"forbidden", "Forbidden", hostPIDDenied},
			gavelv1.Unavailable_REASON_NOT_SYNCED:   {"caches not synchronized", "TooManyRequests", []string{"deny", "r hostNamespaces deny", "r Error deny"}},
			gavelv1.Unavailable_REASON_NOT_SUPPLIED: {"cluster state was not supplied", "Forbidden", []string{"unknown", "r hostNamespaces deny", "r MissingFact deny"}},
		} {
			fact := &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Unavailable{Unavailable: &gavelv1.Unavailable{Reason: cause}}}
			decision := expect(t, call(t, engine, asCall(pod, controllerManager, fact)), c.want[0], c.want[1:]...)
			expectMessage(t, decision, `could not read apps/v1 DaemonSet "shop/agent": `+c.says)
			for _, finding := range decision.GetFindings() {
				if finding.GetReason() != c.reason {
					t.Errorf("%v, want the reason %s", finding, c.reason)
				}
			}
		}
	}
}

func TestAChainOfOwnersCanBeTooDeep(t *testing.T) {
	engine := withPodRules(t, knowing(baseline(""), rollout), exceptAgent(rollout, ""))
	for depth, want := range map[int][]string{1: hostPIDExcused, 4: hostPIDExcused, 5: hostPIDDenied} {
		family := []stored{newWorkload(rollout, "agent", hostPIDPod)}
		for len(family) < depth {
			family = append(family, last(family).make(rollout))
		}
		family = append(family, last(family).make(workload.ReplicaSet).family()...)
		if decision := expectOutcome(t, engine, last(family).createdBy(controllerManager, family...), want...); !decision.GetAllowed() {
			expectMessage(t, decision, "too deep")
		}
	}
}

func TestAnExceptionForPodsByLabelCoversTheirTemplate(t *testing.T) {
	const selector = "objectSelector: {matchLabels: {app: agent}}"
	onlyPods := strings.Replace(writesOf("", workload.Pod), "match: {", "match: {"+selector+", ", 1)
	for _, match := range []string{"match: {" + selector + "}", onlyPods} {
		engine := withPodRules(t, baseline(""), exception("e", "rules: [r], "+match))
		for _, kind := range controlled {
			for _, each := range newWorkload(kind, "agent", hostPIDPod).family() {
				expectOutcome(t, engine, each.createdBy("ada"), hostPIDExcused...)
			}
			expectOutcome(t, engine, newWorkload(kind, "other", hostPIDPod).createdBy("ada"), hostPIDDenied...)
		}
	}
	agent := newWorkload(workload.Deployment, "agent", hostPIDPod).createdBy("ada")
	t.Run("not what lies outside the template", func(t *testing.T) {
		rule := celRule(writesOf("", workload.Deployment) + "settings: {validations: [{expression: object.spec.replicas > 1, field: spec.replicas}, " +
			"{expression: object.spec.replicas > 2}, {expression: '!object.spec.template.spec.hostPID'}]}")
		expectOutcome(t, withPodRules(t, rule, exception("e", "rules: [r], "+onlyPods)), agent, "deny", "r Forbidden deny", "r Forbidden deny", "r Forbidden exception")
	})
	t.Run("not what an admission policy finds outside it", func(t *testing.T) {
		policy := `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: r}, spec: {policyName: r, validationActions: [Deny]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: r}, spec: {` +
			strings.Replace(writesOf("", workload.Pod, workload.Deployment), "match:", "matchConstraints:", 1) + `validations: [
  {expression: "object.kind == 'Pod' || object.spec.replicas > 2"},
  {expression: "object.kind == 'Pod' || !object.spec.template.spec.hostPID"},
  {expression: "object.kind != 'Pod' || !object.spec.hostPID"}]}}
`
		findings := servertest.Decide(t, withPodRules(t, policy, exception("e", "rules: [r], "+onlyPods)), agent).Decision.GetFindings()
		if len(findings) != 2 || findings[0].GetException() != "" || findings[1].GetException() != "e" {
			t.Errorf("got %v, want only the second excused", findings)
		}
	})
	for name, match := range map[string]string{
		"not by a label that a controller adds": "match: {objectSelector: {matchExpressions: [{key: pod-template-hash, operator: Exists}]}}",
		"not by who writes the pods":            onlyPods + `matchConditions: [{name: c, expression: "request.userInfo.username.startsWith('system:')"}]`,
		"not every pod":                         writesOf("", workload.Pod),
	} {
		t.Run(name, func(t *testing.T) {
			expectOutcome(t, withPodRules(t, baseline(""), exception("e", "rules: [r], "+match)), agent, hostPIDDenied...)
		})
	}
}

func TestAnExceptedWorkloadsPodsAreNotMutated(t *testing.T) {
	rule := celRule(`settings: {appliesTo: podSpec, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostPID', value: false}]"}}]}`)
	for _, excepting := range []string{exceptAgent(workload.DaemonSet, ""), exception("e", "rules: [r], match: {objectSelector: {matchLabels: {app: agent}}}")} {
		engine := withPodRules(t, rule, excepting)
		for name, mutated := range map[string]bool{"agent": false, "other": true} {
			family := newWorkload(workload.DaemonSet, name, hostPIDPod).family()
			for _, each := range family {
				if patch := servertest.Decide(t, engine, each.createdBy(controllerManager, family...)).Decision.GetJsonPatch(); (patch != "") != mutated {
					t.Errorf("%s\nthe %s %s got the patch %q", excepting, each.kind.Kind, name, patch)
				}
			}
		}
	}
}
