package server_test

import (
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/server/servertest"
)

const (
	privileged = "securityContext: {privileged: true}"
	meshInit   = "initContainers: [{name: mesh, image: 'mesh.example.com/init:4', " + privileged + "}], "
)

var exceptMesh = exception("mesh", "rules: [r], images: ['mesh.example.com/init:*']")

func TestImagesExcuseOnlyTheirOwnContainers(t *testing.T) {
	const (
		isUnprivileged = "!c.?securityContext.?privileged.orValue(false)"
		logger         = "containers: [{name: log, image: 'logs.example.com/agent:1', " + privileged + "}, {name: app, image: a}]"
	)
	eachContainer := celRule(onPodSpec(`{code: privileged, forEach: allContainers, expression: "` + strings.Replace(isUnprivileged, "c.", "item.", 1) + `"}`))
	wholePod := celRule(onPodSpec(`{code: privileged, expression: "(podSpec.?initContainers.orValue([]) + podSpec.containers).all(c, ` + isUnprivileged + `)"}`))
	for name, c := range map[string]struct {
		policies, pod string
		want          []string
	}{
		"the sidecar alone":             {baseline(""), meshInit + cleanPod, []string{"allow", "r privileged exception"}},
		"the app too":                   {baseline(""), meshInit + privilegedPod, []string{"deny", "r privileged deny"}},
		"the app alone":                 {baseline(""), privilegedPod, []string{"deny", "r privileged deny"}},
		"a field of the pod":            {baseline(""), meshInit + hostPIDPod, []string{"deny", "r hostNamespaces deny", "r privileged exception"}},
		"two vendors, one excepted":     {baseline(""), meshInit + logger, []string{"deny", "r privileged deny"}},
		"two vendors, both excepted":    {baseline("") + exception("logs", "rules: [r], images: ['logs.example.com/*']"), meshInit + logger, []string{"allow", "r privileged exception"}},
		"a finding for each container":  {eachContainer, meshInit + privilegedPod, []string{"deny", "r privileged exception", "r privileged deny"}},
		"one for the pod":               {wholePod, meshInit + cleanPod, []string{"allow", "r privileged exception"}},
		"one for the pod, the app too":  {wholePod, meshInit + privilegedPod, []string{"deny", "r privileged deny"}},
		"a rule that fails without one": {celRule(onPodSpec(`{expression: "podSpec.initContainers[0].name == 'first'"}`)), meshInit + cleanPod, []string{"deny", "r Forbidden deny"}},
	} {
		t.Run(name, func(t *testing.T) {
			engine := withPodRules(t, c.policies, exceptMesh)
			for _, each := range newWorkload(workload.CronJob, "web", c.pod).family() {
				expectOutcome(t, engine, each.createdBy("ada"), c.want...)
			}
		})
	}
	t.Run("the denial names only what is left", func(t *testing.T) {
		request := newWorkload(workload.Deployment, "web", meshInit+privilegedPod).createdBy("ada")
		expectMessage(t, servertest.Decide(t, withPodRules(t, baseline(""), exceptMesh), request).Decision, `(container "app" must not`)
	})
	t.Run("an object with no containers", func(t *testing.T) {
		expect(t, call(t, load(t, rule("r", "settings: {refuse: x}"), exceptMesh), create(configMap(""))), "deny", "r Refused deny")
	})
}

func TestAnotherImageCannotTakeOverAnExcusedContainer(t *testing.T) {
	rule := celRule(allowPods + onPodSpec(`{forEach: allContainers, field: securityContext, expression: "!has(item.securityContext)"}`))
	engine := withPodRules(t, rule, exceptMesh)
	for _, old := range newWorkload(workload.Deployment, "web", meshInit+privilegedPod).family() {
		withImage := func(image string) servertest.Request {
			return old.updatedBy("ada", old.withTemplate("spec: {"+strings.Replace(meshInit, "mesh.example.com/init:4", image, 1)+"}"))
		}
		expectOutcome(t, engine, withImage("mesh.example.com/init:5"), "allow", "r Forbidden existing_violation", "r Forbidden existing_violation")
		expectOutcome(t, engine, withImage("other:1"), "deny", "r Forbidden deny", "r Forbidden existing_violation")
	}
}

func TestImageGlobs(t *testing.T) {
	for glob, images := range map[string]map[string]bool{
		"mesh.example.com/*":  {"mesh.example.com/a/b:1": true, "meshXexample.com/a": false, "evil.io/mesh.example.com/a": false},
		"*.example.com/app:?": {"eu.example.com/app:1": true, "eu.example.com/app:12": false, "evil.io/a.example.com/app:1": false},
		"proxy:*":             {"proxy:1@sha256:ab": true, "proxy": false, "proxy:5000/evil": false},
		"*/istio/proxyv2:*":   {"docker.io/istio/proxyv2:1": true, "mirror.example.com/hub/istio/proxyv2:1": true, "docker.io/istio/proxyv2x:1": false},
	} {
		engine := withPodRules(t, baseline(""), exception("e", "rules: [r], images: ['"+glob+"']"))
		for image, want := range images {
			pod := newWorkload(workload.Deployment, "web", strings.Replace(privilegedPod, "shop/web:1", image, 1))
			if got := servertest.Decide(t, engine, pod.createdBy("ada")).Decision.GetAllowed(); got != want {
				t.Errorf("%s matches %s: %v", glob, image, got)
			}
		}
	}
}

func TestImagesSpareTheirContainersAMutation(t *testing.T) {
	mirror := celRule(`settings: {appliesTo: podSpec, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "` +
		`[JSONPatch{op: 'replace', path: '/spec/initContainers/0/image', value: 'mirror/a'}, JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'mirror/b'}]"}}]}`)
	pod := newWorkload(workload.DaemonSet, "web", meshInit+cleanPod).make(workload.Pod)
	decision := expectOutcome(t, withPodRules(t, mirror, exceptMesh), pod.createdBy("ada"), "allow", "r WouldMutate exception")
	if want := `[{"op":"replace","path":"/spec/containers/0/image","value":"mirror/b"}]`; decision.GetJsonPatch() != want {
		t.Errorf("the patch is %s, want %s", decision.GetJsonPatch(), want)
	}
}
