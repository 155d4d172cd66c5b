package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func (g *installed) testRelease(t *testing.T) {
	admin := g.newCaller(t, "releases", "'*' '*'")
	shop := func(name string) string { return "name: " + name + ", namespace: shop" }
	const (
		crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced, " +
			"names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}"
		widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"
	)
	for name, c := range map[string]struct {
		manifests []string
		// want has each result's operation, verdict and rules.
		want []string
	}{
		"pods add up in a quota": {
			[]string{deployment(shop("a"), "a", "hub/a:1", 2), deployment(shop("b"), "b", "hub/b:1", 2), pod("name: c, namespace: lab", "hub/c:1")},
			[]string{"CREATE ALLOW", "CREATE DENY quota", "CREATE ALLOW"}},
		"a new Namespace counts, wherever it comes": {
			[]string{deployment("name: a, namespace: new", "a", "hub/a:1", 4), "{apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {team: shop}}}"},
			[]string{"CREATE DENY quota", "CREATE ALLOW"}},
		"a quota is raised first": {
			[]string{"{apiVersion: gavel.dev/v1, kind: ClusterResourceQuota, metadata: {name: shop}, spec: {selector: {labels: {matchLabels: {team: shop}}}, quota: {hard: {pods: '9'}}}}",
				deployment(shop("a"), "a", "hub/a:1", 9), pod(shop("b"), "hub/b:1")},
			[]string{"UPDATE ALLOW", "CREATE ALLOW", "CREATE DENY quota"}},
		"a lookup finds what was written": {
			[]string{pod(shop("a"), "own/a:1"), configMap("name: registries, namespace: platform", "prefix: own/, contact: a"), pod(shop("b"), "own/b:1")},
			[]string{"CREATE DENY registries", "UPDATE ALLOW", "CREATE ALLOW"}},
		"a value is taken": {[]string{ingress(shop("a"), "x"), ingress(shop("b"), "x")}, []string{"CREATE ALLOW", "CREATE DENY hosts"}},
		"or let go": {
			[]string{ingress(shop("a"), "h0"), ingress("name: unseen-ingress, namespace: lab", "y"), ingress(shop("b"), "h0")},
			[]string{"CREATE DENY hosts", "UPDATE ALLOW", "CREATE ALLOW"}},
		"a kind comes with its definition": {[]string{widget, crd}, []string{"CREATE ALLOW", "CREATE ALLOW"}},
		"a broken manifest fails alone": {
			[]string{widget, "[]", "{kind: Pod}", strings.Replace(pod(shop("a"), "hub/a:1"), "name: app", "name: 1", 1), pod(shop("b"), "hub/b:1")},
			[]string{"error", "error", "error apiVersion", "error spec.containers[0].name", "CREATE ALLOW"}},
		"an excluded namespace": {[]string{pod("name: a, namespace: kube-system", "a")}, []string{"CREATE ALLOW"}},
	} {
		request := asRelease(c.manifests...)
		request.Pods = true
		response, err := admin.DecideRelease(t.Context(), request)
		harness.Must(t, err)
		var got []string
		for _, result := range response.GetResults() {
			words := []string{strings.TrimPrefix(result.GetOperation().String(), "OPERATION_"), strings.TrimPrefix(result.GetDecision().GetVerdict().String(), "VERDICT_")}
			for _, finding := range result.GetDecision().GetFindings() {
				words = append(words, finding.GetRule())
			}
			if result.GetError() != nil {
				words = []string{"error", result.GetError().GetField()}
			}
			got = append(got, strings.TrimSpace(strings.Join(words, " ")))
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s%v", name, diff, response)
		}
	}

	t.Run("past a limit", func(t *testing.T) {
		for _, manifests := range [][]*gavelv1.Object{
			slices.Repeat([]*gavelv1.Object{object(widget)}, 5001), slices.Repeat([]*gavelv1.Object{gavelv1.JSONObject(strings.Repeat(" ", 1<<20))}, 17),
		} {
			_, err := admin.DecideRelease(t.Context(), &gavelv1.DecideReleaseRequest{Manifests: manifests})
			if status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "over the limit") {
				t.Errorf("got %v", err)
			}
		}
	})
	t.Run("the caller's own facts, time and old object", func(t *testing.T) {
		request := asManifest(pod(inShop, "own/a:1"))
		request.Now, request.Admission.OldObject = &timestamppb.Timestamp{}, request.GetAdmission().GetObject()
		request.Facts = []*gavelv1.Fact{{
			Query: &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{
				Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "ConfigMap"}, Namespace: "platform", Filter: &gavelv1.ObjectQuery_Name{Name: "registries"},
			}}},
			Answer: &gavelv1.Fact_Found{Found: &gavelv1.Objects{Items: []*gavelv1.Object{object(configMap("name: registries, namespace: platform", "prefix: own/"))}}},
		}}
		expect(t, admin.decide(request), "VERDICT_DENY", "facts and now have no effect", "old_object has no effect", "!1970")
		request.Manifest, request.Admission.OldObject = false, nil
		expect(t, admin.decide(request), "must start with mirror/", "!1970")
	})
	t.Run("one manifest is warned of too", func(t *testing.T) {
		expect(t, admin.decide(asManifest(pod("name: a, namespace: none, label: {}", "hub/a:1"))), "metadata.label: unknown field", "there is no Namespace")
	})
	t.Run("gavel check", func(t *testing.T) {
		file := harness.Policies(t, fmt.Sprintf("---\n%s\n---\n%s\n---\n%[2]s\n---\n%s\n", deployment("name: a", "a", "hub/a:1", 4), configMap("name: c", ""),
			"apiVersion: v1\nkind: Pod\nmetadata: {name: b}\nspec:\n  hostnme: a\n  containers:\n  - {name: a, image: other/a:1}"))
		result := harness.Run(t, "check", "--server", g.address, "--server-ca", g.caFile, "--server-token-file", admin.tokenFile, "-n", "shop", "--pods", "--state", file, file)
		for _, want := range []string{
			"exceeded quota", "image: mirror/hub/a:1", "must start with mirror/", "policies.yaml:14", `policies.yaml:12: warning: Pod "b": spec.hostnme: unknown field`,
			"is also at " + file + ":4", "--state has no effect",
		} {
			if result.ExitCode != 1 || !strings.Contains(result.Stdout+result.Stderr, want) {
				t.Errorf("want %q in %+v", want, result)
			}
		}
		if result := harness.Run(t, "check", "--server", g.address, "--server-ca", g.caFile, file); result.ExitCode != 2 || !strings.Contains(result.Stderr, "Unauthenticated") {
			t.Errorf("with no token: %+v", result)
		}
	})
}

// testUnreadable has a second replica whose role lacks what the first one's has.
func (g *installed) testUnreadable(t *testing.T) {
	kubeconfig, err := g.cluster.ServiceAccountKubeconfig("platform", "limited")
	harness.Must(t, err)
	g.kubectl(t, "create clusterrole limited --verb get,list,watch --resource namespaces,pods")
	g.kubectl(t, "create clusterrolebinding limited --clusterrole limited --serviceaccount platform:limited")
	withoutLedger, _, _ := strings.Cut(read(t, policies), "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: quota}")
	adapter := harness.Adapter(t, harness.Serve(t, "-p", harness.Policies(t, withoutLedger)), "--kubeconfig", kubeconfig, "--name", "limited", "--decide-listen", harness.AnyPort)
	open := &caller{Conn: dialPlain(t, adapter.Address("decide")), t: t}
	expect(t, open.decide(asManifest(pod(inShop, "hub/a:1"))), "VERDICT_UNKNOWN", "could not read", "configmaps", "forbidden", "without some of what the API server would add")
	expect(t, open.decide(asManifest(deployment(inShop, "a", "hub/a:1", 1))), "VERDICT_UNKNOWN", "could not read the stored object", "forbidden")
	expect(t, open.decide(asManifest("{apiVersion: v1, kind: Service, metadata: {"+inShop+"}}")), "VERDICT_ALLOW")
}
