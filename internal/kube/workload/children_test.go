package workload_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

func ownerWith(t *testing.T, spec string) *unstructured.Unstructured {
	owner := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte("{metadata: {name: web, namespace: shop, uid: u}, spec: {"+spec+"}}"), &owner.Object))
	return owner
}

const plainTemplate = "template: {spec: {containers: [{name: app, image: app}]}}"

func TestMakeAddsWhatTheControllerDoes(t *testing.T) {
	for _, test := range []struct {
		kind workload.Kind
		spec string
		want []string
	}{
		{workload.Deployment, "replicas: 4, strategy: {rollingUpdate: {maxSurge: 30%}}, " + plainTemplate, []string{`"name":"web-7c5ddbdf54"`, `max-replicas":"6"`}},
		{workload.ReplicaSet, plainTemplate, []string{`"name":"web-00002"`, `"serviceAccountName":"default"`, `"priority":0`, `"tolerationSeconds":300`, "kube-api-access-"}},
		{workload.StatefulSet, "ordinals: {start: 3}, volumeClaimTemplates: [{metadata: {name: data}}], " + plainTemplate, []string{`"hostname":"web-5"`, `"claimName":"data-web-5"`}},
		{workload.DaemonSet, plainTemplate, []string{"node.kubernetes.io/disk-pressure", `"matchFields"`}},
		{workload.Job, "completionMode: Indexed, " + plainTemplate, []string{`"generateName":"web-2-"`, `"job-name":"web"`, "job-tracking", "JOB_COMPLETION_INDEX"}},
		{workload.CronJob, "jobTemplate: {spec: {" + plainTemplate + "}}", []string{`"kind":"Job"`, `"backoffLimit":6`, "cronjob-scheduled-timestamp"}},
	} {
		owner := ownerWith(t, test.spec)
		before := owner.DeepCopy()
		child, _ := test.kind.Child()
		made, err := test.kind.Make(owner, child, workload.Instance{Index: 2})
		must(t, err)
		for _, part := range test.want {
			if text := string(manifest.Encode(made.Object)); !strings.Contains(text, part) {
				t.Errorf("a %s's child lacks %s: %s", test.kind.Kind, part, text)
			}
		}
		if diff := cmp.Diff(before, owner); diff != "" {
			t.Errorf("the %s was changed:\n%s", test.kind.Kind, diff)
		}
	}
}

func TestMakeNamesAValueOfTheWrongType(t *testing.T) {
	for field, spec := range map[string]string{"spec": "5", "spec.tolerations": "{tolerations: none}", "spec.containers[0]": "{containers: [app]}"} {
		_, err := workload.DaemonSet.Make(ownerWith(t, "template: {spec: "+spec+"}"), workload.Pod, workload.Instance{})
		if err == nil || !strings.Contains(err.Error(), field+": must be") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestReplicas(t *testing.T) {
	for _, test := range []struct {
		kind workload.Kind
		spec string
		want int64
	}{
		{workload.StatefulSet, "replicas: 3", 3},
		{workload.Job, "parallelism: 4", 4},
		{workload.Job, "parallelism: 4, completions: 2", 2},
		{workload.Job, "parallelism: 4, suspend: true", 0},
		{workload.CronJob, "jobTemplate: {spec: {completions: 9}}", 1},
		{workload.CronJob, "suspend: true, jobTemplate: {spec: {parallelism: 2}}", 0},
	} {
		if got := test.kind.Replicas(ownerWith(t, test.spec)); got != test.want {
			t.Errorf("%s {%s} wants %d pods, not %d", test.kind.Kind, test.spec, test.want, got)
		}
	}
}
