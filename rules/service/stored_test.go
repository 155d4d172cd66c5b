package service

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/rules"
)

// The inferred policy and families are in no patch, so only a test from inside can see them.
func TestNormalSpecIsWhatTheAPIServerStored(t *testing.T) {
	text, err := os.ReadFile("testdata/cases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	check, _ := options{Profile: profileCurrent}.checker(nil)
	compared := 0
	for line := range bytes.Lines(text) {
		var c struct {
			Name, SubResource string
			Object, OldObject json.RawMessage
			Stored            *corev1.ServiceSpec
			Allocated         []string
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		if c.Stored == nil {
			continue
		}
		w, err := newWrite(&rules.Request{
			Target: rules.Target{Kind: corev1.SchemeGroupVersion.WithKind("Service"), Subresource: c.SubResource},
			Object: parse(t, c.Object), OldObject: parse(t, c.OldObject),
		})
		if err != nil {
			t.Fatal(err)
		}
		errs := check.review(w)
		copyAllocated(&w.service.Spec, c.Stored, c.Allocated)
		if diff := cmp.Diff(c.Stored, &w.service.Spec); diff != "" || len(errs) > 0 {
			t.Errorf("%s: %v (-stored +got):\n%s", c.Name, errs, diff)
		}
		compared++
	}
	if compared == 0 {
		t.Error("no case has a stored spec")
	}
}

func parse(t *testing.T, text json.RawMessage) *rules.Object {
	t.Helper()
	if text == nil {
		return nil
	}
	object, err := rules.ParseObject(string(text))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func copyAllocated(spec, stored *corev1.ServiceSpec, paths []string) {
	if slices.Contains(paths, "spec.clusterIPs") {
		spec.ClusterIPs = stored.ClusterIPs
	}
	if slices.Contains(paths, "spec.ipFamilies") {
		spec.IPFamilies = stored.IPFamilies
	}
	for i := range spec.Ports {
		if slices.Contains(paths, fmt.Sprintf("spec.ports[%d].nodePort", i)) {
			spec.Ports[i].NodePort = stored.Ports[i].NodePort
		}
	}
}
