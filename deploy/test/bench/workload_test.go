package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

const (
	differentPods = 200
	// namespace is that of the Pods.
	namespace         = "shop"
	namespaceManifest = "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + namespace + "}"
	// registry is that of their images.
	registry = "gcr.io/"
)

// secretsVolume is what one of the 51 policies demands of every Pod.
var secretsVolume = corev1.Volume{Name: "vault", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
	Driver: "secrets-store.csi.k8s.io", VolumeAttributes: map[string]string{"secretProviderClass": "vault"},
}}}

// workload names the files of one run.
type workload struct {
	title string
	// few is the policy set that opa holds in Rego. many is a file of ValidatingAdmissionPolicies.
	few, many string
	// strict is many as it was published. It denies every Pod, since its params both demand and forbid one registry.
	strict string
	opa    []string
	// crds define the kinds of many's params.
	crds []string
	// reviews is the folder of the two reviews from which the Pods are made.
	reviews string
	// registry is one that the policies allow.
	registry string
}

func findWorkload(b *testing.B) workload {
	root := os.Getenv("GAVEL_EXTERNAL_DATA")
	if root == "" {
		return workload{
			title: "GAVEL_EXTERNAL_DATA is not set, so both policy sets are the 3 example rules for Pods. The targets are not meant for these.",
			few:   "../../examples/policies", many: "testdata/examples.yaml", strict: "testdata/examples.yaml",
			opa:     []string{"testdata/examples.rego"},
			reviews: "testdata", registry: "registry.example.com/",
		}
	}
	in := func(name string) string { return filepath.Join(root, "bench", name) }
	const untrusted = "untrustedRegistries:\n  - docker.io\n  - "
	strict := in("policies-51.yaml")
	many := harness.Policies(b, strings.Replace(readFile(b, strict), untrusted+"gcr.io", untrusted+"ghcr.io", 1))
	return workload{
		title: "Policies from " + in(""),
		few:   in("policies-10.yaml"), many: many, strict: strict, opa: []string{in("opa-10.rego"), in("opa-data.json")},
		crds: []string{in("crds.yaml")}, reviews: in(""), registry: registry,
	}
}

// sample is one Pod, with the right answer.
type sample struct {
	uid       string
	review    []byte
	pod       string
	violating bool
	// denials counts the validations that fail in Kubernetes' evaluator.
	denials int
	// patch is what mutation makes of it.
	patch []byte
}

// samples makes Pods that differ in their names, images and quantities. Every tenth violates.
func (w workload) samples(b *testing.B, timesAsLarge int) []sample {
	good, bad := readFile(b, filepath.Join(w.reviews, "pod-review.json")), readFile(b, filepath.Join(w.reviews, "bad-review.json"))
	reference := kubernetesJudge(b, w.many)
	samples := make([]sample, differentPods/timesAsLarge)
	for i := range samples {
		s, text := &samples[i], good
		if s.violating = i%10 == 9; s.violating {
			text = bad
		}
		var review admissionv1.AdmissionReview
		must(b, json.Unmarshal([]byte(strings.NewReplacer(
			registry, w.registry, "checkout", fmt.Sprintf("store%03d", i), "2.14.3", fmt.Sprintf("2.%d.%d", i/10, i%10),
			`"500m"`, fmt.Sprintf(`"%dm"`, 500+i), `"512Mi"`, fmt.Sprintf(`"%dMi"`, 512-i), "3bea9437", fmt.Sprintf("%08x", i),
		).Replace(text)), &review))
		var pod corev1.Pod
		must(b, json.Unmarshal(review.Request.Object.Raw, &pod))
		pod.Spec.Volumes = append(pod.Spec.Volumes, secretsVolume)
		review.Request.Object.Raw = enlarge(b, &pod, timesAsLarge)
		s.uid, s.review, s.pod = string(review.Request.UID), marshal(b, &review), string(review.Request.Object.Raw)
		if s.denials = reference(b.Context(), s.pod); s.violating != (s.denials > 0) {
			b.Fatalf("Pod %d fails %d validations in Kubernetes' evaluator", i, s.denials)
		}
	}
	return samples
}

// judgedBy gives the same Pods with the answers of another set.
func judgedBy(b *testing.B, policies string, samples []sample) []sample {
	reference, judged := kubernetesJudge(b, policies), slices.Clone(samples)
	for i := range judged {
		judged[i].denials = reference(b.Context(), judged[i].pod)
		judged[i].violating = judged[i].denials > 0
	}
	return judged
}

// enlarge repeats the parts of a Pod that make up its size, until it is at least that many times as large.
func enlarge(b *testing.B, pod *corev1.Pod, times int) []byte {
	original, enlarged := pod.DeepCopy(), marshal(b, pod)
	for n, size := times, times*len(enlarged); len(enlarged) < size; n++ {
		pod.ManagedFields = slices.Repeat(original.ManagedFields, n)
		pod.Spec.Volumes = repeat(original.Spec.Volumes, n, func(volume *corev1.Volume, i int) { volume.Name += fmt.Sprint("-", i) })
		pod.Spec.Containers, pod.Spec.InitContainers = repeat(original.Spec.Containers, n, renumber), repeat(original.Spec.InitContainers, n, renumber)
		enlarged = marshal(b, pod)
	}
	return enlarged
}

// repeat makes the copies differ, so that the Pod stays valid.
func repeat[T any](items []T, times int, vary func(item *T, index int)) []T {
	copies := slices.Repeat(items, times)
	for i := len(items); i < len(copies); i++ {
		vary(&copies[i], i)
	}
	return copies
}

func renumber(container *corev1.Container, index int) {
	container.Name, container.Ports = fmt.Sprint(container.Name, "-", index), slices.Clone(container.Ports)
	for i := range container.Ports {
		port := &container.Ports[i]
		port.Name, port.ContainerPort = fmt.Sprint(port.Name, index), port.ContainerPort+int32(index) //nolint:gosec // There are a few dozen.
		if port.HostPort != 0 {
			port.HostPort = port.ContainerPort
		}
	}
}

// copyPolicies repeats a set under new names. Each copy reaches the object in a way of its own:
// else the evaluator would share their results, and the copies would be all but free. That also
// makes one copy dearer than the original, so copies are compared only with copies.
func copyPolicies(b *testing.B, file string, copies int) string {
	var text bytes.Buffer
	for document, err := range manifest.ReadPaths([]string{file}, nil) {
		must(b, err)
		if !strings.HasPrefix(document.Kind, "ValidatingAdmissionPolicy") {
			fmt.Fprintf(&text, "---\n%s\n", document.JSON)
			continue
		}
		for i := range copies {
			fmt.Fprintf(&text, "---\n%s\n", strings.NewReplacer(
				`"`+document.Name+`"`, fmt.Sprintf(`"copy%d-%s"`, i, document.Name), "object.", fmt.Sprintf("[object, dyn(%d)][0].", i),
			).Replace(string(document.JSON)))
		}
	}
	return harness.Policies(b, text.String())
}

// otherPolicies writes policies that all differ, and of which none matches a Pod.
func otherPolicies(b *testing.B, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: other-%[1]d}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [things%[2]d], operations: [CREATE, UPDATE]}]
  validations:
  - expression: object.spec.parts.all(part, has(part.size) && part.size <= %[1]d && part.image.startsWith('team-%[1]d/'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: other-%[1]d}
spec: {policyName: other-%[1]d, validationActions: [Deny]}
`, i, i%100)
	}
	return harness.Policies(b, text.String())
}

func readFile(b *testing.B, path string) string {
	text, err := os.ReadFile(path)
	must(b, err)
	return string(text)
}

func marshal[T any](b *testing.B, value *T) []byte {
	text, err := json.Marshal(value)
	must(b, err)
	return text
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}
