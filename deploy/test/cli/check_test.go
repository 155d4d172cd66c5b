package cli

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server"
)

func TestCheckPlacesManifestsInNamespaces(t *testing.T) {
	file := saved(t, "app.yaml",
		podWith("name: plain", foreignContainer),
		podWith("name: own, namespace: lab", foreignContainer),
		"{apiVersion: v1, kind: Namespace, metadata: {name: lab, namespace: stray, labels: {images: any}}}")
	runCLI(t, "check", "-p", cliPolicies, "-n", "shop", "-o", "json", file).exits(1).
		gives("deny Pod shop/plain images", "allow Pod lab/own", "allow Namespace /lab")
}

func TestCheckCountsANamespaceAsRulesLeftIt(t *testing.T) {
	policies := saved(t, "policies.yaml", probeRule, validatingPolicy("", "pods", requiring("has(namespaceObject.metadata.labels.owner)")))
	file := saved(t, "app.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: lab}}",
		podWith("name: a, namespace: lab", goodContainer), podWith("name: b", goodContainer))
	addsOwner.run(t, "check", "-p", policies, "-o", "json", file).exits(1).
		gives("allow Namespace /lab", "allow Pod lab/a", "deny Pod default/b pods")
}

func TestCheckDefaultsWhatMutationAdds(t *testing.T) {
	sidecar := probeModule{mutate: func(object *unstructured.Unstructured) {
		containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "containers")
		_ = unstructured.SetNestedSlice(object.Object, append(containers, map[string]any{"name": "proxy", "image": "proxy:latest"}), "spec", "containers")
	}}
	policies := saved(t, "policies.yaml", probeRule,
		validatingPolicy("", "pods", requiring("object.spec.containers.map(c, c.imagePullPolicy) == ['IfNotPresent', 'Always']")))
	pod := saved(t, "pod.yaml", podWith("name: web", goodContainer))
	sidecar.run(t, "check", "-p", policies, pod).exits(0).says("changed", "+   - image: proxy:latest", "+     imagePullPolicy: Always")
	if object := sidecar.run(t, "check", "-p", policies, "-o", "json", pod).results()[0].Object; object["kind"] != "Pod" {
		t.Errorf("the result's object is %v", object)
	}
}

func TestCheckFindsCRDsWhereverTheyAre(t *testing.T) {
	policy := saved(t, "policy.yaml", validatingPolicy("example.com", "widgets", requiring("object.spec.size == 3 && !has(object.spec.colour)")))
	widget := saved(t, "widget.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {colour: red}}")
	crd := saved(t, "crd.yaml", widgetCRD)
	for _, place := range [][]string{{"-p", crd}, {"--state", crd}, {crd}} {
		runCLI(t, append([]string{"check", "-p", policy, widget}, place...)...).exits(0).says("allow   Widget default/w")
	}
	runCLI(t, "check", "-p", policy, widget).exits(2).says(widget+":1", "CustomResourceDefinition")
}

func TestCheckTellsUnknownFromAbsent(t *testing.T) {
	policy := validatingPolicy("", "pods", "paramKind: {apiVersion: v1, kind: ConfigMap}, "+requiring("params.data.frozen != 'true'"))
	policy = strings.Replace(policy, "validationActions", "paramRef: {name: freeze, parameterNotFoundAction: Allow}, validationActions", 1)
	check := []string{"check", "-o", "json", "-p", saved(t, "policy.yaml", policy), saved(t, "pod.yaml", podWith("name: web", goodContainer))}
	frozen := saved(t, "state.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: freeze}, data: {frozen: "true"}}`)
	runCLI(t, check...).exits(2).gives("unknown Pod default/web pods").says("--state")
	runCLI(t, append(check, "--state", saved(t, "empty.yaml"))...).exits(0).gives("allow Pod default/web")
	runCLI(t, append(check, "--state", frozen)...).exits(1).gives("deny Pod default/web pods")

	refusing := saved(t, "refusing.yaml", "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: pod-security, settings: {level: restricted}}}")
	runCLI(t, append(check, "-p", refusing)...).exits(2).says(`"verdict": "deny"`)
}

func TestCompletionRefusesAnUnknownShell(t *testing.T) {
	runCLI(t, "completion", "nosh").exits(2)
}

func TestCheckAddsUpQuotasAndClaimsAcrossFiles(t *testing.T) {
	kept, generated := podWith("name: kept", goodContainer), podWith("generateName: job-", goodContainer)
	runCLI(t, "check", "-o", "json", "-p", saved(t, "rules.yaml", quotaRule, hostsRule),
		"--state", saved(t, "state.yaml", podQuota("default", 2)), "--old", saved(t, "old.yaml", kept),
		saved(t, "a.yaml", generated, ingressWith("name: first", "shop.example.com"), generated),
		saved(t, "b.yaml", kept, generated, ingressWith("name: second", "shop.example.com")),
	).exits(1).gives(
		"allow Pod default/job-", "allow Ingress default/first", "allow Pod default/job-",
		"allow Pod default/kept", "deny Pod default/job- quota", "deny Ingress default/second hosts")
}

func TestCheckLetsAnOldViolationBeDeleted(t *testing.T) {
	const deleted = `name: web, uid: abc, resourceVersion: "7", deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [example.com/hold]`
	check := []string{"check", "-o", "json", "-p", cliPolicies, "-p", saved(t, "rule.yaml", probeRule),
		"--old", saved(t, "old.yaml", podWith(deleted, privilegedContainer))}

	result := addsOwner.run(t, append(check, saved(t, "new.yaml", podWith("name: web", privilegedContainer)))...).exits(0).
		gives("allow Pod default/web baseline").results()[0]
	if result.Object != nil || result.Findings[0].Actions == nil || len(result.Findings[0].Actions) > 0 {
		t.Errorf("want no patch, and a finding with an empty list of actions; got %+v", result)
	}
	worse := podWith("name: web", privilegedContainer+", ports: [{containerPort: 80, hostPort: 80}]")
	addsOwner.run(t, append(check, saved(t, "new.yaml", worse))...).exits(1)
	noTwin := podWith("name: web, namespace: other", privilegedContainer)
	addsOwner.run(t, append(check, saved(t, "new.yaml", noTwin))...).exits(1)
}

func TestCheckWritesAsTheGivenUserAtTheGivenTime(t *testing.T) {
	var seen []string
	probe := probeModule{validate: func(request *rules.Request) []rules.Finding {
		seen = append([]string{request.User.Username}, request.User.Groups...)
		return nil
	}}
	agent := saved(t, "pod.yaml", podWith("name: agent, labels: {app: vendor-agent}", foreignContainer))
	for _, test := range []struct{ flags, want []string }{
		{nil, []string{"gavel", "system:authenticated"}},
		{[]string{"--as", "ada", "--as-group", "ops"}, []string{"ada", "ops", "system:authenticated"}},
		{[]string{"--as", "system:anonymous"}, []string{"system:anonymous", "system:unauthenticated"}},
		{[]string{"--as", "system:serviceaccount:ci:bot"}, []string{"system:serviceaccount:ci:bot", "system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"}},
	} {
		probe.run(t, append([]string{"check", "-p", saved(t, "rule.yaml", probeRule), agent}, test.flags...)...).exits(0)
		if diff := cmp.Diff(test.want, seen); diff != "" {
			t.Errorf("%v (-want +got):\n%s", test.flags, diff)
		}
	}
	runCLI(t, "check", "-p", cliPolicies, "--now", "2029-01-01", agent).exits(0).says("excused images", "exception vendor-agent")
	runCLI(t, "check", "-p", cliPolicies, "--now", "2030-01-01T00:00:00Z", agent).exits(1)
}

func TestCheckJudgesAReviewAsItStands(t *testing.T) {
	policy := saved(t, "policy.yaml", validatingPolicy("", "pods",
		requiring("request.userInfo.username == 'ada' && !has(object.spec.restartPolicy) && !has(object.metadata.uid)")))
	review := saved(t, "review.yaml", `{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {uid: u, operation: CREATE, namespace: shop,
  name: web, userInfo: {username: ada}, kind: {version: v1, kind: Pod}, resource: {version: v1, resource: pods},
  object: `+podWith("name: web", goodContainer)+"}}")
	runCLI(t, "check", "-p", policy, "--as", "bob", "-n", "other", "-o", "json", review).exits(0).gives("allow Pod shop/web")
}

func TestCheckExplains(t *testing.T) {
	file := saved(t, "app.yaml", podWith("name: web", foreignContainer), "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
	runCLI(t, "check", "-p", cliPolicies, "--explain", file).exits(1).says(
		"validate violated images", "validate passed   baseline", "validate skipped  images: ",
		`read v1 Namespace "default"`, "exception vendor-agent does not apply")

	withEvidence := probeModule{validate: func(*rules.Request) []rules.Finding {
		return []rules.Finding{{Message: "no", Evidence: []rules.Evidence{{Expression: "object.spec.replicas", Value: "9"}}}}
	}}
	withEvidence.run(t, "check", "-p", saved(t, "rule.yaml", probeRule), "--explain", file).says("object.spec.replicas is 9")
}

// serveCLI starts a server of the command line's own build, which is part of the revision.
func serveCLI(t *testing.T, options server.Options) (address string, stop func()) {
	options.Version, options.CEL = strings.Fields(runCLI(t, "version").stdout)[1], rules.CELOptions{KubernetesVersion: "1.34"}
	decisions, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- decisions.Serve(ctx, listener) }()
	stop = sync.OnceFunc(func() {
		cancel()
		<-stopped
		_ = decisions.Close()
	})
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func TestCheckAsksAServer(t *testing.T) {
	address, _ := serveCLI(t, server.Options{Policies: []string{cliPolicies}, Modules: []rules.Module{podsecurity.New()}})
	file := saved(t, "app.yaml", podWith("name: bad", foreignContainer), podWith("name: fine, namespace: lab", foreignContainer))
	state := saved(t, "state.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {images: any}}}")
	remote := runCLI(t, "check", "--server", address, "--state", state, "-o", "json", file).exits(1).
		gives("deny Pod default/bad images", "allow Pod lab/fine")
	if local := runCLI(t, "check", "-p", cliPolicies, "--state", state, "-o", "json", file); local.stdout != remote.stdout {
		t.Errorf("in process and over gRPC differ:\n%s", cmp.Diff(local.stdout, remote.stdout))
	}
	runCLI(t, "check", "--server", address, "--server-tls", file).exits(2).says("the server did not answer")
	runCLI(t, "check", "--server", "unix://"+filepath.Join(t.TempDir(), "none"), file).exits(2).says("the server did not answer").omits("allow")
}
