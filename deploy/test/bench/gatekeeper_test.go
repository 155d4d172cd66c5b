package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func measureGatekeeper(b *testing.B, w workload, pods []sample, t *targets) {
	templates := testcluster.External(b, "bench/gatekeeper-10.yaml")
	opa := newLoad(b, startOPA(b, w), pods, concurrency)
	few := newLoad(b, startGavel(b, "Gavel, 10 templates", rightVerdict, "-p", templates), pods, concurrency)
	others := newLoad(b, startGavel(b, "1,000 more Constraints for other kinds", rightVerdict, "-p", templates, "-p", otherConstraints(b, 1000)), pods, concurrency)
	compare(b, "Rego over HTTPS, concurrency 32", opa, few, others)
	t.atMost("10 templates in Rego: Gavel's CPU / OPA's", few.cpuEach()/opa.cpuEach(), 1)
	t.under("1,000 more Constraints for other kinds: CPU ratio", others.cpuEach()/few.cpuEach(), 1.1)
}

// otherConstraints writes ten Constraints for each template, of which none matches a Pod. Most name custom kinds
// whose definitions are not given.
func otherConstraints(b *testing.B, count int) string {
	var text strings.Builder
	for i := range count {
		if i%10 == 0 {
			fmt.Fprintf(&text, `---
apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: other%[1]d}
spec:
  crd: {spec: {names: {kind: Other%[1]d}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package other
      violation[{"msg": "over %[1]d"}] { input.review.object.spec.parts[_].size > input.parameters.size }
`, i/10)
		}
		kinds := fmt.Sprintf("{apiGroups: [group%d.example.com], kinds: [Thing%d]}", i%7, i)
		if i%4 == 0 {
			kinds = `{apiGroups: ["", apps], kinds: [Service, Deployment]}`
		}
		fmt.Fprintf(&text, "---\n{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Other%d, metadata: {name: c%d}, spec: {match: {kinds: [%s]}, parameters: {size: %[2]d}}}\n", i/10, i, kinds)
	}
	return harness.Policies(b, text.String())
}

// build is one program, with what it costs a user who has no Rego.
type build struct {
	name, path string
	starts     []time.Duration
	peaksMiB   []float64
}

// measureUnusedRego compares the program with one that lacks the module. Only one of them runs at a time.
func measureUnusedRego(b *testing.B, w workload, pods []sample) {
	builds := []*build{{name: "Without the module", path: buildWithoutGatekeeper(b)}, {name: "With it", path: harness.Binary(b)}}
	interleave(40, builds, func(program *build) {
		started := time.Now()
		must(b, exec.Command(program.path, "version").Run())
		program.starts = append(program.starts, time.Since(started))
	})
	interleave(3, builds, func(program *build) {
		listening, socket := []string{"--admin-listen", harness.AnyPort, "--listen"}, "unix://"+socketPath(b)
		server := harness.StartProgram(b, program.path, slices.Concat([]string{"serve", "-p", w.many}, listening, []string{socket})...).WaitReady()
		defer server.Kill()
		adapter := harness.StartProgram(b, program.path, slices.Concat(
			[]string{"adapter", "--server", socket, "--state", harness.Policies(b, namespaceManifest)}, listening, []string{harness.AnyPort})...).WaitReady()
		defer adapter.Kill()
		peakMiB := pss.Watch(b, server.PID(), adapter.PID())
		load := newLoad(b, &webhook{program.name, adapter.Address("webhook"), "/validate", []*harness.Process{adapter, server}, rightDenials(1)}, pods, concurrency)
		for range *rounds {
			load.turn(b)
		}
		program.peaksMiB = append(program.peaksMiB, peakMiB())
	})
	rows := []string{"No Rego, 51 policies; medians\tBinary MiB\tStart-up ms\tPeak PSS MiB"}
	for _, program := range builds {
		file, err := os.Stat(program.path)
		must(b, err)
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%.1f\t%.1f", program.name, float64(file.Size())/(1<<20), median(program.starts).Seconds()*1000, median(program.peaksMiB)))
	}
	printTable(rows)
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func buildWithoutGatekeeper(b *testing.B) string {
	main, err := filepath.Abs("../../cmd/gavel/main.go")
	must(b, err)
	folder := b.TempDir()
	edited, overlay, program := filepath.Join(folder, "main.go"), filepath.Join(folder, "overlay.json"), filepath.Join(folder, "gavel")
	harness.WriteFile(b, edited, regexp.MustCompile(`.*gatekeeper.*\n`).ReplaceAllString(readFile(b, main), ""))
	harness.WriteFile(b, overlay, fmt.Sprintf(`{"Replace": {%q: %q}}`, main, edited))
	if output, err := exec.Command("go", "build", "-overlay", overlay, "-o", program, filepath.Dir(main)).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	return program
}
