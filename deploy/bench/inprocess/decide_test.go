// Package inprocess_test measures the way from a Pod's bytes to its verdict, with no network.
package inprocess_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/internal/manifest"
	"github.com/gavel-policy/gavel/internal/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

// judge counts the validations that a Pod fails.
type judge func(ctx context.Context, podJSON string) (denials int)

// BenchmarkDecide sends one violating Pod in ten. Compare cpu-ns/op between the lines of one run.
func BenchmarkDecide(b *testing.B) {
	root := os.Getenv("GAVEL_EXTERNAL_DATA")
	if root == "" {
		b.Skip("GAVEL_EXTERNAL_DATA is not set")
	}
	policies := filepath.Join(root, "bench", "policies-51.yaml")
	good, bad := readAdmission(b, filepath.Join(root, "bench", "pod-review.json")), readAdmission(b, filepath.Join(root, "bench", "bad-review.json"))
	for _, c := range []struct {
		name          string
		judge         func(*testing.B) judge
		times, copies int
	}{
		{"kubernetes", func(b *testing.B) judge { return kubernetesJudge(b, policies) }, 1, 1},
		{"gavel", func(b *testing.B) judge { return gavelJudge(b, policies, good) }, 1, 1},
		{"gavel-pod-x10", func(b *testing.B) judge { return gavelJudge(b, policies, good) }, 10, 1},
		{"gavel-policies-x10", func(b *testing.B) judge { return gavelJudge(b, copyPolicies(b, policies, 10), good) }, 1, 10},
	} {
		b.Run(c.name, func(b *testing.B) {
			goodPod, badPod := enlarge(b, good.GetObject().GetJson(), c.times), enlarge(b, bad.GetObject().GetJson(), c.times)
			reference := kubernetesJudge(b, policies)
			measure(b, c.judge(b), goodPod, badPod, c.copies*reference(b.Context(), goodPod), c.copies*reference(b.Context(), badPod))
		})
	}
}

func measure(b *testing.B, judge judge, good, bad string, goodDenials, badDenials int) {
	b.ReportAllocs()
	ctx, started := b.Context(), cpuTime(b)
	for i := 0; b.Loop(); i++ {
		pod, want := good, goodDenials
		if i%10 == 9 {
			pod, want = bad, badDenials
		}
		if got := judge(ctx, pod); got != want {
			b.Fatalf("got %d denials, want %d", got, want)
		}
	}
	b.ReportMetric(float64(cpuTime(b)-started)/float64(b.N), "cpu-ns/op")
}

func gavelJudge(b *testing.B, policies string, admission *gavelv1.Admission) judge {
	decider, err := server.New(server.Options{Policies: []string{policies}, Metrics: prometheus.NewRegistry()})
	must(b, err)
	request := &gavelv1.DecideRequest{Admission: proto.CloneOf(admission), Phase: gavelv1.Phase_PHASE_VALIDATE}
	form := &gavelv1.Object_Json{}
	request.Admission.Object.Form = form
	return func(ctx context.Context, podJSON string) int {
		form.Json = podJSON
		response, err := decider.Decide(ctx, request)
		must(b, err)
		if response.GetDecision() == nil {
			b.Fatalf("no decision: %v", response)
		}
		return len(response.GetDecision().GetFindings())
	}
}

func readAdmission(b *testing.B, file string) *gavelv1.Admission {
	text, err := os.ReadFile(file)
	must(b, err)
	parsed, err := review.Parse(text)
	must(b, err)
	return parsed.Admission
}

// enlarge repeats the parts of a Pod that make up its size.
func enlarge(b *testing.B, podJSON string, times int) string {
	if times == 1 {
		return podJSON
	}
	var pod corev1.Pod
	must(b, json.Unmarshal([]byte(podJSON), &pod))
	pod.ManagedFields, pod.Spec.Volumes = slices.Repeat(pod.ManagedFields, times), slices.Repeat(pod.Spec.Volumes, times)
	pod.Spec.Containers, pod.Spec.InitContainers = slices.Repeat(pod.Spec.Containers, times), slices.Repeat(pod.Spec.InitContainers, times)
	text, err := json.Marshal(&pod)
	must(b, err)
	return string(text)
}

// copyPolicies repeats the policies under new names. Each copy gets conditions of its own, which say
// the same: else sharing would make the copies all but free.
func copyPolicies(b *testing.B, file string, copies int) string {
	var text bytes.Buffer
	for document, err := range manifest.ReadPaths([]string{file}, nil) {
		must(b, err)
		if !strings.HasPrefix(document.Kind, "ValidatingAdmissionPolicy") {
			fmt.Fprintf(&text, "---\n%s\n", document.JSON)
			continue
		}
		for i := range copies {
			own := fmt.Sprintf("[object, dyn(%d)][0].", i)
			fmt.Fprintf(&text, "---\n%s\n", strings.NewReplacer(`"kubescape-`, fmt.Sprintf(`"copy%d-`, i), "object.", own).Replace(string(document.JSON)))
		}
	}
	copied := filepath.Join(b.TempDir(), "policies.yaml")
	must(b, os.WriteFile(copied, text.Bytes(), 0o600))
	return copied
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}
