package bench

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

// judge counts the validations that a Pod fails.
type judge func(ctx context.Context, podJSON string) (denials int)

// evaluator is a contender in this process.
type evaluator struct {
	stats
	judge       judge
	samples     []sample
	allocations uint64
}

// measureInProcess times the way from a Pod's bytes to its verdict, with no network.
func measureInProcess(b *testing.B, w workload, pods, largePods []sample, t *targets) {
	decide := gavelJudge(b, w.many, pods[0])
	kubernetes := &evaluator{stats: stats{name: "Kubernetes' evaluator"}, judge: kubernetesJudge(b, w.many), samples: pods}
	gavel := &evaluator{stats: stats{name: "Gavel"}, judge: decide, samples: pods}
	large := &evaluator{stats: stats{name: "Gavel, Pods 10 times as large"}, judge: decide, samples: largePods}
	strict := &evaluator{stats: stats{name: "Gavel, 51 that deny every Pod"}, judge: gavelJudge(b, w.strict, pods[0]), samples: judgedBy(b, w.strict, pods)}
	all := []*evaluator{kubernetes, gavel, strict, large}
	interleave(*rounds, all, func(e *evaluator) { e.turn(b) })

	rows := []string{"In process, 51 policies\t" + statsHeader + "\tallocations"}
	for _, e := range all {
		rows = append(rows, fmt.Sprintf("%s\t%.0f", &e.stats, e.allocationsEach()))
	}
	printTable(rows)
	t.atLeast("Bytes to verdict, 51 policies: Kubernetes' CPU / Gavel's", kubernetes.cpuEach()/gavel.cpuEach(), 50)
	t.atMost("Bytes to verdict, 51 policies: allocations", gavel.allocationsEach(), 300)
	t.atMost("Bytes to verdict, Pods 10 times as large: CPU ratio", large.cpuEach()/gavel.cpuEach(), 12)
}

func (e *evaluator) allocationsEach() float64 { return float64(e.allocations) / float64(e.requests) }

func (e *evaluator) turn(b *testing.B) {
	var before, after runtime.MemStats
	var latencies []time.Duration
	runtime.ReadMemStats(&before)
	cpu, started := ownCPU(b), time.Now()
	// Whole tens, so that a tenth of every turn violates.
	for now := started; now.Sub(started) < turnTime || len(latencies)%10 != 0; {
		s := &e.samples[(e.requests+len(latencies))%len(e.samples)]
		if got := e.judge(b.Context(), s.pod); got != s.denials {
			b.Fatalf("%s: %d denials of %s, want %d", e.name, got, s.uid, s.denials)
		}
		took := time.Since(now)
		latencies, now = append(latencies, took), now.Add(took)
	}
	e.add(latencies, ownCPU(b)-cpu, time.Since(started))
	runtime.ReadMemStats(&after)
	e.allocations += after.Mallocs - before.Mallocs
}

// gavelJudge puts each Pod into one admission, as kubernetesJudge does.
func gavelJudge(b *testing.B, policies string, template sample) judge {
	decider, err := server.New(server.Options{Policies: []string{policies}, Metrics: prometheus.NewRegistry()})
	must(b, err)
	parsed, err := review.Parse(template.review)
	must(b, err)
	request := &gavelv1.DecideRequest{Admission: parsed.Admission, Phase: gavelv1.Phase_PHASE_VALIDATE}
	return func(ctx context.Context, podJSON string) int {
		request.Admission.Object = gavelv1.JSONObject(podJSON)
		response, err := decider.Decide(ctx, request)
		must(b, err)
		if response.GetDecision() == nil {
			b.Fatalf("no decision: %v", response)
		}
		return len(response.GetDecision().GetFindings())
	}
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
