// Package decide_test calls an adapter as other programs do, against a real API server.
package decide_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	chart    = "../../../chart"
	policies = "testdata/policies.yaml"
)

// installed is one replica under the chart's own roles.
type installed struct {
	cluster *testcluster.Cluster
	harness.Replica
	address, caFile string
	roots           *x509.CertPool
	clients         *authority
}

func TestCallers(t *testing.T) {
	gavel := install(t)
	// The first of these store nothing, so each finds the cluster as the files have it.
	t.Run("guide", gavel.testGuide)
	t.Run("access", gavel.testAccess)
	t.Run("withholding", gavel.testWithholding)
	t.Run("release", gavel.testRelease)
	t.Run("unreadable", gavel.testUnreadable)
	t.Run("ledger", gavel.testLedgerIsUntouched)
	t.Run("plugins", gavel.testPlugins)
	t.Run("dry runs", gavel.testAgreesWithDryRuns)
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	return string(text)
}

func install(t *testing.T) *installed {
	g := &installed{cluster: testcluster.New(t, testcluster.Options{
		CRDPaths: []string{chart + "/crds"}, APIServerFlags: map[string]string{"disable-admission-plugins": "TaintNodesByCondition"},
	}), clients: newAuthority(t)}
	installation := harness.Install(t, g.cluster, read(t, policies))
	role := harness.Policies(t, harness.Run(t, "rbac", "-p", policies, "--decide").Stdout)
	rendered, err := exec.CommandContext(t.Context(), "helm", "template", "gavel", chart, "-n", harness.Namespace, "--set", "decide.enabled=true", "--set-file", "policyRole="+role,
		"-s", "templates/rbac.yaml", "-s", "templates/decide.yaml", "-s", "templates/webhook.yaml").Output()
	harness.Must(t, err, g.cluster.Apply(string(rendered)), g.cluster.Apply(read(t, "testdata/cluster.yaml")))
	installation.Kubeconfig, err = g.cluster.ServiceAccountKubeconfig(harness.Namespace, "gavel")
	harness.Must(t, err)
	g.Replica = installation.StartReplica("--decide-listen", harness.AnyPort, "--decide-client-ca", g.clients.file)
	g.address = g.Adapter.Address("decide")
	harness.Await(t, func() error {
		if output, _ := g.cluster.Kubectl("", "get", "clusterresourcequota", "shop", "-o", "jsonpath={.status.total.used.pods}"); output != "0" {
			return fmt.Errorf("the quota has used %q", output)
		}
		return harness.FailsWith(harness.TryPod(g.cluster, "shop"), "must start with")
	})

	configuration, err := g.cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "gavel", metav1.GetOptions{})
	harness.Must(t, err)
	g.caFile, g.roots = filepath.Join(t.TempDir(), "ca.crt"), x509.NewCertPool()
	g.roots.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
	harness.WriteFile(t, g.caFile, string(configuration.Webhooks[0].ClientConfig.CABundle))
	return g
}

func (g *installed) kubectl(t *testing.T, command string) string {
	t.Helper()
	output, err := g.cluster.Kubectl("", strings.Fields(command)...)
	harness.Must(t, err)
	return output
}

// caller is a ServiceAccount in shop.
type caller struct {
	*gavel.Conn
	t               *testing.T
	user, tokenFile string
}

// newCaller may ask about shop, and has each of the grants too: "VERBS RESOURCES [NAMESPACE]".
func (g *installed) newCaller(t *testing.T, name string, grants ...string) *caller {
	t.Helper()
	g.kubectl(t, "create serviceaccount -n shop "+name)
	roles := fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s, namespace: shop}, "+
		"roleRef: {kind: ClusterRole, name: gavel-caller}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: shop}]}", name)
	for i, grant := range grants {
		parts, binding := append(strings.Fields(grant), ""), "RoleBinding"
		if parts[2] == "" {
			binding = "ClusterRoleBinding"
		}
		roles += fmt.Sprintf(`
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s-%[2]d}, rules: [{apiGroups: ["*"], verbs: [%[3]s], resources: [%[4]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[5]s, metadata: {name: %[1]s-%[2]d, namespace: %[6]q},
 roleRef: {kind: ClusterRole, name: %[1]s-%[2]d}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: shop}]}`, name, i, parts[0], parts[1], binding, parts[2])
	}
	harness.Must(t, g.cluster.Apply("---\n"+roles))
	c := &caller{t: t, user: "system:serviceaccount:shop:" + name, tokenFile: harness.Policies(t, g.kubectl(t, "create token --audience gavel -n shop "+name))}
	c.Conn = g.dial(t, gavel.DialOptions{TokenFile: c.tokenFile})
	return c
}

func (g *installed) dial(t *testing.T, options gavel.DialOptions, certificates ...tls.Certificate) *gavel.Conn {
	t.Helper()
	options.TLS = &tls.Config{RootCAs: g.roots, Certificates: certificates, MinVersion: tls.VersionTLS13}
	connection, err := gavel.Dial(g.address, options)
	harness.Must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}

func object(text string) *gavelv1.Object {
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		panic(err)
	}
	return gavelv1.JSONObject(string(converted))
}

func asManifest(text string) *gavelv1.DecideRequest {
	return &gavelv1.DecideRequest{Manifest: true, Admission: &gavelv1.Admission{Object: object(text)}}
}

func asRelease(manifests ...string) *gavelv1.DecideReleaseRequest {
	request := &gavelv1.DecideReleaseRequest{}
	for _, text := range manifests {
		request.Manifests = append(request.Manifests, object(text))
	}
	return request
}

func (c *caller) decide(request *gavelv1.DecideRequest) *gavelv1.DecideResponse {
	c.t.Helper()
	response, err := c.Decide(context.Background(), request)
	harness.Must(c.t, err)
	return response
}

// expect holds an answer's JSON to each text, or to its absence if it begins with "!".
func expect(t *testing.T, answer proto.Message, texts ...string) {
	t.Helper()
	for _, text := range texts {
		absent, unwanted := strings.CutPrefix(text, "!")
		if strings.Contains(protojson.Format(answer), absent) == unwanted {
			t.Errorf("want %q in %s", text, protojson.Format(answer))
		}
	}
}

func pod(metadata, image string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {containers: [{name: app, image: %q}]}}", metadata, image)
}

func deployment(metadata, app, image string, replicas int) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {%s}, spec: {replicas: %d, selector: {matchLabels: {app: %s}}, "+
		"template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: app, image: %q}]}}}}", metadata, replicas, app, image)
}

func ingress(metadata, host string) string {
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {%s}, spec: {rules: [{host: %s.example.com}]}}", metadata, host)
}

func configMap(metadata, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s}}", metadata, data)
}

const inShop = "name: web, namespace: shop"

func dialPlain(t testing.TB, address string) *gavel.Conn {
	t.Helper()
	connection, err := gavel.Dial(address, gavel.DialOptions{})
	harness.Must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}
