package bench

import (
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
)

const (
	turnTime    = 300 * time.Millisecond
	concurrency = 32
)

var rounds = flag.Int("rounds", 12, "the turns that each contender gets")

// BenchmarkTargets prints tables of its own, since a ratio needs its two sides interleaved. It fails
// on a wrong answer. It only reports a missed target, which a busy machine can cause.
func BenchmarkTargets(b *testing.B) {
	w := findWorkload(b)
	pods, largePods := w.samples(b, 1), w.samples(b, 10)
	fmt.Printf("%s\n%d different Pods of %d bytes, a tenth violating; %d cores; %s\n", w.title, len(pods), len(pods[0].pod), runtime.NumCPU(), runtime.Version())
	var t targets
	b.Run("InProcess", func(b *testing.B) { measureInProcess(b, w, pods, largePods, &t) })
	b.Run("Peers", func(b *testing.B) { measurePeers(b, w, pods, &t) })
	b.Run("Memory", func(b *testing.B) { measureMemory(b, w, pods, &t) })
	b.Run("Growth", func(b *testing.B) { measureGrowth(b, w, pods, largePods, &t) })
	b.Run("APIServer", func(b *testing.B) { measureAPIServer(b, w, pods) })
	b.Run("Mutation", func(b *testing.B) { measureMutation(b, pods, largePods, &t) })
	b.Run("Callers", func(b *testing.B) { measureCallers(b, w, pods, &t) })
	b.Run("Gatekeeper", func(b *testing.B) { measureGatekeeper(b, w, pods, &t) })
	b.Run("UnusedRego", func(b *testing.B) { measureUnusedRego(b, w, pods) })
	t.print()
}

func measurePeers(b *testing.B, w workload, pods []sample, t *targets) {
	opa := newLoad(b, startOPA(b, w), pods, concurrency)
	few := newLoad(b, startGavel(b, "Gavel, 10 policies", rightVerdict, "-p", w.few), pods, concurrency)
	many := newLoad(b, startGavel(b, "Gavel, 51 policies", rightDenials(1), "-p", w.many), pods, concurrency)
	strict := newLoad(b, startGavel(b, "Gavel, 51 that deny every Pod", rightDenials(1), "-p", w.strict), judgedBy(b, w.strict, pods), concurrency)
	compare(b, "HTTPS, concurrency 32", opa, few, many, strict)
	alone := func(l *load) *load { return newLoad(b, l.webhook, l.samples, 1) }
	opaAlone, fewAlone := alone(opa), alone(few)
	compare(b, "HTTPS, concurrency 1", opaAlone, fewAlone, alone(many))

	t.atLeast("10 rules, concurrency 32: OPA's CPU / Gavel's", opa.cpuEach()/few.cpuEach(), 4)
	t.atMost("10 rules, concurrency 1: Gavel's p99 / OPA's", fewAlone.percentile(99)/opaAlone.percentile(99), 0.5)
}

// measureMemory runs one pair alone: further processes would share the program's pages, and lower its PSS.
func measureMemory(b *testing.B, w workload, pods []sample, t *targets) {
	gavel := startGavel(b, "Gavel, 51 policies", rightDenials(1), "-p", w.many)
	peakMiB := pss.Watch(b, gavel.processes[0].PID(), gavel.processes[1].PID())
	load := newLoad(b, gavel, pods, concurrency)
	for range *rounds {
		load.turn(b)
	}
	t.under("51 policies: peak PSS of both processes, MiB", peakMiB(), 100)
}

func measureGrowth(b *testing.B, w workload, pods, largePods []sample, t *targets) {
	start := func(name string, samples []sample, copies int, serverArgs ...string) *load {
		return newLoad(b, startGavel(b, name, rightDenials(copies), serverArgs...), samples, concurrency)
	}
	base := start("51 policies", pods, 1, "-p", w.many)
	others := start("1,000 more for other resources", pods, 1, "-p", w.many, "-p", otherPolicies(b, 1000))
	logging := start("Logging every decision", pods, 1, "-p", w.many, "--decision-log", filepath.Join(b.TempDir(), "decisions.jsonl"))
	large := start("Pods 10 times as large", largePods, 1, "-p", w.many)
	once := start("1 unshared copy", pods, 1, "-p", copyPolicies(b, w.many, 1))
	tenfold := start("10 unshared copies", pods, 10, "-p", copyPolicies(b, w.many, 10))
	compare(b, "Gavel over HTTPS, concurrency 32", base, others, logging, large, once, tenfold)

	// A dropped record costs nothing, so it would flatter the figure.
	if dropped := logging.webhook.processes[1].Metric("gavel_decision_log_dropped_total"); dropped > 0 {
		b.Errorf("the decision log dropped %v records", dropped)
	}
	t.under("1,000 more policies for other resources: CPU ratio", others.cpuEach()/base.cpuEach(), 1.1)
	t.atMost("Pods 10 times as large: CPU ratio", large.cpuEach()/base.cpuEach(), 12)
	t.atMost("10 times the matching policies: CPU ratio", tenfold.cpuEach()/once.cpuEach(), 12)
	t.under("Logging every decision: CPU ratio", logging.cpuEach()/base.cpuEach(), 1.3)
}
