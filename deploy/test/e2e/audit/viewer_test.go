package audit_test

import (
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func (f *fixture) testViewer(t *testing.T) {
	const viewer, reading = "system:serviceaccount:shop:viewer", "testdata/reading.yaml"
	ingress := func(namespace, name string) string {
		return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %s, name: %s}, spec: {rules: [{host: a.example.com}]}}", namespace, name)
	}
	f.hold(t, ingress("shop", "front"), ingress("lab", "merger"),
		"{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: payroll}, stringData: {key: hunter2hunter2}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: default, name: notes, annotations: {text: layoffs}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: notes}, data: {text: our-own-page}}",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: shop, name: viewer}, roleRef: {kind: ClusterRole, name: view},
  subjects: [{kind: ServiceAccount, namespace: shop, name: viewer}]}`)
	kubeconfig, err := f.ServiceAccountKubeconfig("shop", "viewer")
	harness.Must(t, err)
	f.awaitAccess(t, viewer, authorizationv1.ResourceAttributes{Verb: "list", Group: "wgpolicyk8s.io", Resource: "policyreports", Namespace: "shop"}, true)
	inNamespaces := []string{
		"shop: fail hosts front", "shop: fail own-notes front", "shop: fail platform-notes front", "shop: fail platform-notes front",
		"lab: fail hosts merger", "lab: fail platform-notes merger", "lab: fail platform-notes merger",
	}

	says(t, f.publish(t, 2, "-p", reading), "cannot list secrets")
	f.expect(t, append(inNamespaces, ": error gavel-audit")...)

	f.hold(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: secrets}, rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: secrets}, roleRef: {kind: ClusterRole, name: secrets},
  subjects: [{kind: User, name: "`+auditor+`"}]}`)
	f.awaitAccess(t, auditor, authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"}, true)
	f.publish(t, 1, "-p", reading)
	f.expect(t, append(inNamespaces, ": fail no-secrets payroll")...)

	seen := f.kubectl(t, "", "get policyreports -n shop -o json --as "+viewer)
	says(t, seen, `a.example.com\" is already used by another namespace's Ingress`, "see our-own-page", "ask the platform team", "the message is withheld")
	omits(t, seen, "merger", "lab/", "payroll", "LAYOFFS")
	for _, others := range [][]string{{"policyreports", "-n", "lab"}, {"clusterpolicyreports"}} {
		_, err := f.Kubectl("", append([]string{"get", "--as", viewer}, others...)...)
		harness.Must(t, harness.FailsWith(err, "Forbidden"))
	}

	own := run(t, 2, "audit", "-n", "shop", "-p", reading, "--kubeconfig", kubeconfig, "-o", "policyreport")
	says(t, own, "see our-own-page", "unknown for them: no-secrets", "policy: hosts", "error: 2\n  fail: 1")
	omits(t, own, "merger", "LAYOFFS")
}
