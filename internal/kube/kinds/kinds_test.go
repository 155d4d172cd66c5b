package kinds

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestEveryKindIsFound(t *testing.T) {
	for _, want := range All() {
		if got, _ := ByKind(schema.GroupVersionKind{Group: want.Group, Version: want.Version, Kind: want.Kind}); !cmp.Equal(want, got) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestByKindFallsBackToAnotherVersionButNotAnotherGroup(t *testing.T) {
	got, _ := ByKind(schema.FromAPIVersionAndKind("batch/v1beta1", "CronJob"))
	if diff := cmp.Diff(Resource{"batch", "v1beta1", "CronJob", "cronjobs", true, []string{"status"}}, got); diff != "" {
		t.Error(diff)
	}
	if got, found := ByKind(schema.FromAPIVersionAndKind("example.com/v1", "CronJob")); found {
		t.Errorf("found %v", got)
	}
}

func TestFromCRD(t *testing.T) {
	const crd = `{"spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Mouse", "plural": "mice"},
		"versions": [{"name": "v1", "subresources": {"status": {}, "scale": {"specReplicasPath": ".spec.n"}}}, {"name": "v2"}]}}`
	got, err := FromCRD([]byte(crd))
	want := []Resource{{"example.com", "v1", "Mouse", "mice", true, []string{"scale", "status"}}, {"example.com", "v2", "Mouse", "mice", true, nil}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for _, needed := range []string{"example.com", "Namespaced", "Mouse", "mice", "v2"} {
		if _, err := FromCRD([]byte(strings.Replace(crd, needed, "", 1))); err == nil {
			t.Errorf("no error without %s", needed)
		}
	}
}

func TestGuessPlural(t *testing.T) {
	for kind, want := range map[string]string{"Gateway": "gateways", "Sandbox": "sandboxes", "Mesh": "meshes", "Proxy": "proxies", "Class": "classes", "Rollout": "rollouts"} {
		if got := GuessPlural(kind); got != want {
			t.Errorf("%s: got %s, want %s", kind, got, want)
		}
	}
}
