package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const (
	mutations   = "testdata/mutations-5.yaml"
	validations = "testdata/validations-5.yaml"
	// sidecar is the container that the mutations add.
	sidecar = "log-shipper"
)

var withMutatingPolicies = testcluster.Options{APIServerFlags: map[string]string{
	"feature-gates": "MutatingAdmissionPolicy=true", "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
}}

// measureMutation sets Gavel's two processes against what the same policies add to an API server.
func measureMutation(b *testing.B, pods, largePods []sample, t *targets) {
	bare, native, guarded := newAPIServer(b, "No policies", "", withMutatingPolicies),
		newAPIServer(b, "5 mutations installed natively", "", withMutatingPolicies), newAPIServer(b, "5 mutations in Gavel", "", withMutatingPolicies)
	must(b, native.cluster.Apply(readFile(b, mutations)))
	guarded.install(b, mutations)
	for _, a := range []*apiServer{native, guarded} {
		testcluster.Eventually(b, harness.Timeout, func() error {
			if pod := a.dryRun(b, pods[0].pod); pod.Spec.Containers[len(pod.Spec.Containers)-1].Name != sidecar {
				return errors.New(a.name + ": no sidecar yet")
			}
			return nil
		})
	}

	start := func(name, path, policies string) *webhook {
		gavel := startGavel(b, name, rightPatch, "-p", policies)
		gavel.path = path
		return gavel
	}
	mutating := start("5 mutations", "/mutate", mutations)
	pods, done := withPatches(b, mutating, pods, bare, native)
	largePods, _ = withPatches(b, mutating, largePods, bare, native)
	gavel := newLoad(b, mutating, pods, concurrency)
	large := newLoad(b, start("Pods 10 times as large", "/mutate", mutations), largePods, concurrency)
	idle := newLoad(b, start("5 mutations that change nothing", "/mutate", mutations), done, concurrency)
	validating := newLoad(b, start("5 validations of the same fields", "/validate", validations), done, concurrency)

	compare(b, "Gavel over HTTPS, concurrency 32", gavel, large, idle, validating)
	t.atMost("5 mutations, Pods 10 times as large: CPU ratio", large.cpuEach()/gavel.cpuEach(), 12)
	t.atMost("5 mutations that change nothing, over 5 validations: CPU ratio", idle.cpuEach()/validating.cpuEach(), 1.5)

	gavel.stats = stats{name: gavel.name}
	compareAPIServers(b, pods, func() { gavel.turn(b) }, bare, native, guarded)
	t.atLeast("5 mutations: the CPU that they add to an API server / Gavel's", (native.cpuEach()-bare.cpuEach())/gavel.cpuEach(), 10)
}

func rightPatch(s *sample, response *admissionv1.AdmissionResponse) bool {
	return string(response.UID) == s.uid && response.Allowed && bytes.Equal(response.Patch, s.patch)
}

// withPatches asks Gavel for each Pod's patch, and holds the result equal to what the native policies make.
// It also returns the results, as Pods that need no patch.
func withPatches(b *testing.B, gavel *webhook, pods []sample, bare, native *apiServer) (patched, done []sample) {
	for _, s := range pods {
		response, err := harness.Review(gavel.address, gavel.path, s.review)
		must(b, err)
		patch, err := jsonpatch.DecodePatch(response.Patch)
		must(b, err)
		result, err := patch.Apply([]byte(s.pod))
		must(b, err)
		// The API server that has no policies adds the defaults.
		if diff := cmp.Diff(native.dryRun(b, s.pod), bare.dryRun(b, string(result))); diff != "" {
			b.Fatalf("Pod %s (-native +Gavel):\n%s", s.uid, diff)
		}
		s.patch = response.Patch
		patched = append(patched, s)
		done = append(done, sample{uid: s.uid, review: bytes.Replace(s.review, []byte(s.pod), result, 1)})
	}
	return patched, done
}

// dryRun returns what would be stored, without what differs from one create to the next.
func (a *apiServer) dryRun(b *testing.B, text string) *corev1.Pod {
	var pod corev1.Pod
	must(b, json.Unmarshal([]byte(text), &pod))
	pod.Name, pod.UID, pod.ManagedFields = "compared", "", nil
	stored, err := a.cluster.Client.CoreV1().Pods(namespace).Create(b.Context(), &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	must(b, err)
	stored.UID, stored.CreationTimestamp, stored.ManagedFields = "", metav1.Time{}, nil
	// An API server runs policies in no fixed order, so the sidecar may come too late for the storage limit.
	if at := slices.IndexFunc(stored.Spec.Containers, func(c corev1.Container) bool { return c.Name == sidecar }); at >= 0 {
		stored.Spec.Containers[at].Resources = corev1.ResourceRequirements{}
	}
	return stored
}
