package quota_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func rule(spec string) string {
	return "apiVersion: gavel.dev/v1\nkind: Rule\nmetadata: {name: rule}\nspec: {" + spec + "}"
}

func uniqueRule(settings string) string {
	return rule(`module: unique, settings: {kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}, path: "spec.rules[*].host", ` + settings + "}")
}

func podManifest(metadata string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {" + metadata + "}\nspec: {containers: [{name: app, image: app, resources: {limits: {cpu: 1}}}]}"
}

func ingressManifest(namespace, name string, hosts ...string) string {
	return fmt.Sprintf("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {namespace: %s, name: %s}\nspec: {rules: [{host: %s}]}",
		namespace, name, strings.Join(hosts, "}, {host: "))
}

func classManifest(name string) string {
	return "apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotClass\ndriver: disk\ndeletionPolicy: Delete\n" +
		"metadata: {name: " + name + `, annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}}`
}

func TestCheckAddsUpARelease(t *testing.T) {
	const (
		quota = `apiVersion: gavel.dev/v1
kind: ClusterResourceQuota
metadata: {name: q}
spec: {selector: {labels: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [a, b]}]}}, quota: {hard: {cpu: 2}}}
`
		exceeded = "exceeded quota: q, requested: cpu=1, used: cpu=2, limited: cpu=2"
	)
	quotas := rule("module: cluster-quota")
	one, two, three := podManifest("namespace: a, name: one"), podManifest("namespace: b, name: two"), podManifest("namespace: a, name: three")
	generated, held := podManifest("namespace: a, generateName: job-"), ingressManifest("a", "old", "taken")
	for name, c := range map[string]struct {
		policy, state, old string
		manifests, want    []string
	}{
		"charges add up over namespaces": {
			policy: quotas, state: quota, manifests: []string{one, two, podManifest("namespace: c, name: outside"), three},
			want: []string{"allow", "allow", "allow", "deny: " + exceeded},
		},
		"a status is where the sum starts": {
			policy: quotas, state: quota + "status: {total: {used: {cpu: 1}}}", manifests: []string{one, two},
			want: []string{"allow", "deny: " + exceeded},
		},
		"a status without the name is not counted": {
			policy: quotas, state: quota + "status: {total: {used: {pods: 1}}}", manifests: []string{one},
			want: []string{"deny: status unknown for quota: q, resources: cpu"},
		},
		"an object given twice is charged once": {
			policy: quotas, state: quota, manifests: []string{one, two, one}, want: []string{"allow", "allow", "allow"},
		},
		"generated names are different objects": {
			policy: quotas, state: quota, manifests: []string{generated, generated, generated}, want: []string{"allow", "allow", "deny: " + exceeded},
		},
		"an object that exists is not charged again": {
			policy: quotas, state: quota + "status: {total: {used: {cpu: 2}}}", old: one, manifests: []string{one}, want: []string{"allow"},
		},
		"a quota in warn mode warns": {
			policy: rule("module: cluster-quota, mode: warn"), state: quota, manifests: []string{one, two, three},
			want: []string{"allow", "allow", "allow: " + exceeded},
		},
		"duplicates in the state and among the files": {
			policy: uniqueRule(""), state: held,
			manifests: []string{
				ingressManifest("a", "one", "shop", "shop"), ingressManifest("a", "two", "blog", "shop"),
				ingressManifest("b", "three", "blog"), ingressManifest("b", "four", "taken"), held,
			},
			want: []string{"allow", `deny: "shop" is already used by Ingress a/one`, "allow", `deny: "taken" is already used by Ingress a/old`, "allow"},
		},
		"a namespace may share a value": {
			policy: uniqueRule("sharedWithin: Namespace"), state: held,
			manifests: []string{ingressManifest("a", "one", "shop", "taken"), ingressManifest("a", "two", "shop"), ingressManifest("b", "one", "shop")},
			want:      []string{"allow", "allow", `deny: "shop" is already used by Ingress a/one`},
		},
		"an old duplicate can still be edited": {
			policy: uniqueRule(""), state: held, old: ingressManifest("b", "twin", "taken"),
			manifests: []string{ingressManifest("b", "twin", "taken", "new")}, want: []string{"allow"},
		},
		"two default snapshot classes": {
			policy: rule("module: volume-snapshot"), state: held, manifests: []string{classManifest("gold"), classManifest("silver")},
			want: []string{"allow", `deny: default VolumeSnapshotClass "gold" already exists for driver "disk"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args := []string{"check", "-o", "json", "-p", harness.Policies(t, c.policy), "--state", harness.Policies(t, c.state)}
			if c.old != "" {
				args = append(args, "--old", harness.Policies(t, c.old))
			}
			result := harness.Run(t, append(args, harness.Policies(t, strings.Join(c.manifests, "\n---\n")))...)
			var report struct {
				Results []struct {
					Verdict  string
					Findings []struct{ Message string }
				}
			}
			if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
				t.Fatalf("%v: %+v", err, result)
			}
			var got []string
			for _, each := range report.Results {
				for _, finding := range each.Findings {
					each.Verdict += ": " + finding.Message
				}
				got = append(got, each.Verdict)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("-want +got:\n%s%s", diff, result.Stderr)
			}
		})
	}
}

func TestMistakesInSettings(t *testing.T) {
	const secret = "module: unique, settings: {kind: {apiVersion: v1, kind: Secret}, "
	for policy, want := range map[string]string{
		rule("module: cluster-quota, settings: {countResources: [Deployment]}"): "spec.settings.countResources[0]",
		rule("module: unique"):                     "spec.settings.kind",
		uniqueRule("sharedWithin: Cluster"):        `"Namespace"`,
		rule(secret + `path: "metadata.labels["}`): "unclosed bracket",
		rule(secret + "path: data.token}"):         "a Secret's data",
		rule("module: unique, settings: {kind: {apiVersion: example.com/v1, kind: Route}, path: spec.host}"):                                  "must name the resource of Route.example.com",
		rule(secret + `path: type}, match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}`): "must name the resource of Secret",
	} {
		if result := harness.Run(t, "lint", "-p", harness.Policies(t, policy)); result.ExitCode == 0 || !strings.Contains(result.Stdout+result.Stderr, want) {
			t.Errorf("%s\ngave %+v, want %q", policy, result, want)
		}
	}
}
