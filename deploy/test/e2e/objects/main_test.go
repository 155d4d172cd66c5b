// Package objects_test applies policies as Kubernetes objects to a real API server. The adapters run under the chart's own roles.
package objects_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

const chart = "../../../chart"

// installed is Gavel with policy objects turned on, in a cluster of its own.
type installed struct {
	*harness.Installation
	t       testing.TB
	cluster *testcluster.Cluster
	// serverArgs and adapterArgs are added to each replica's.
	serverArgs, adapterArgs []string
	replicas                []harness.Replica
}

func install(t testing.TB, options testcluster.Options, helmArgs ...string) *installed {
	t.Helper()
	options.CRDPaths = append(options.CRDPaths, chart+"/crds")
	g := &installed{t: t, cluster: testcluster.New(t, options)}
	g.Installation = harness.Install(t, g.cluster, "")
	rendered, err := exec.CommandContext(t.Context(), "helm", slices.Concat([]string{
		"template", "gavel", chart, "-n", harness.Namespace, "--set", "policyObjects.enabled=true",
		"-s", "templates/rbac.yaml", "-s", "templates/policyobjects.yaml", "-s", "templates/policies.yaml", "-s", "templates/webhook.yaml",
	}, helmArgs)...).Output()
	harness.Must(t, err)
	g.apply(string(rendered) + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: bank}}\n")
	g.Kubeconfig, err = g.cluster.ServiceAccountKubeconfig(harness.Namespace, "gavel")
	harness.Must(t, err)
	return g
}

// start adds replicas. Each has a new folder, as a new pod does.
func (g *installed) start(count int) {
	g.t.Helper()
	for range count {
		folder := filepath.Join(g.t.TempDir(), "objects")
		server := harness.Start(g.t, slices.Concat([]string{"serve", "--listen", harness.AnyPort, "--admin-listen", harness.AnyPort, "--synced-policies", folder}, g.serverArgs)...)
		g.replicas = append(g.replicas, harness.Replica{Server: server, Adapter: g.StartAdapter(server, append([]string{"--sync-policies", folder}, g.adapterArgs...)...)})
	}
}

// killAll also removes the Leases, as the garbage collector does those of deleted pods.
func (g *installed) killAll() {
	for _, replica := range g.replicas {
		g.Remove(replica.Adapter)
		replica.Adapter.Kill()
		replica.Server.Kill()
	}
	g.replicas = nil
	g.kubectl("delete leases --all -n " + harness.Namespace)
}

func (g *installed) apply(manifests string) {
	g.t.Helper()
	harness.Must(g.t, g.cluster.Apply(manifests))
}

func (g *installed) kubectl(command string) string {
	g.t.Helper()
	output, err := g.cluster.Kubectl("", strings.Fields(command)...)
	harness.Must(g.t, err)
	return output
}

func (g *installed) resource(kind, namespace string) dynamic.ResourceInterface {
	resource, _ := policyapi.ResourceOf(policyapi.APIVersion, kind)
	return g.cluster.Dynamic.Resource(schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Name}).Namespace(namespace)
}

// put is apply for one of Gavel's objects, without the cost of a process.
func (g *installed) put(document string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(document), object); err != nil {
		return err
	}
	_, err := g.resource(object.GetKind(), object.GetNamespace()).Apply(context.Background(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	return err
}

// get takes "Kind name" or "Kind namespace/name".
func (g *installed) get(name string) (*policyapi.Object, error) {
	kind, name, _ := strings.Cut(name, " ")
	namespace, name := filepath.Split(name)
	stored, err := g.resource(kind, strings.TrimSuffix(namespace, "/")).Get(context.Background(), name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	text, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return policyapi.ParseObject(string(text))
}

// hasReason checks the condition Ready of the present generation.
func (g *installed) hasReason(name, reason string, texts ...string) error {
	object, err := g.get(name)
	if err != nil {
		return err
	}
	ready := meta.FindStatusCondition(object.Status.Conditions, policyapi.ConditionReady)
	if ready == nil || ready.ObservedGeneration != object.Generation || ready.Reason != reason || (ready.Status == metav1.ConditionTrue) != (reason == "Enforced") {
		return fmt.Errorf("generation %d of %s is not %s: %+v", object.Generation, name, reason, ready)
	}
	return harness.FailsWith(fmt.Errorf("%s %q", ready.Message, object.Status.Warnings), texts...)
}

func (g *installed) await(name, reason string, texts ...string) {
	g.t.Helper()
	harness.Await(g.t, func() error { return g.hasReason(name, reason, texts...) })
}

func policy(kind, name, spec string) string {
	namespace, name := filepath.Split(name)
	return fmt.Sprintf("---\n{apiVersion: gavel.dev/v1, kind: %s, metadata: {name: %s, namespace: %q}, spec: {%s}}\n", kind, name, strings.TrimSuffix(namespace, "/"), spec)
}

func creating(resource string) string {
	return `match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [` + resource + `], operations: [CREATE]}]}`
}

// forbidding is the spec of a rule against the label harness.Forbidden.
func forbidding(resource, message string) string {
	return fmt.Sprintf(`module: cel, %s, settings: {validations: [{expression: "!object.metadata.?labels.forbidden.hasValue()", message: %s}]}`, creating(resource), message)
}

const notCompiling = `module: cel, settings: {appliesTo: podSpec, validations: [{expression: "1 +"}]}`
