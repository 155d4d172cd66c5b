package cli

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/randomworkload"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// BenchmarkKyvernoApply gives both programs the pod-security policies of Kyverno's library, and 1,000 workloads.
func BenchmarkKyvernoApply(b *testing.B) {
	const target = 20
	files, err := filepath.Glob(filepath.Join(testcluster.External(b, "conformance/kyverno-tests/pod-security-vpol"), "*/*/*.yaml"))
	harness.Must(b, err)
	workloads := harness.Policies(b, "---\n"+strings.Join(randomworkload.Generate(1, 1000), "\n---\n"))
	checkArgs := []string{"check", workloads, "-o", "json"}
	for _, file := range files {
		checkArgs = append(checkArgs, "-p", file)
	}
	run := func(program string, args ...string) (output string, cpu time.Duration) {
		command := exec.CommandContext(b.Context(), program, args...)
		text, err := command.Output()
		if command.ProcessState == nil {
			b.Fatal(err)
		}
		return string(text), command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	}
	for b.Loop() {
		checked, ours := run(harness.Binary(b), checkArgs...)
		applied, theirs := run("kyverno", append([]string{"apply", "-r", workloads}, files...)...)
		failures := strings.Count(checked, `"code": "Forbidden"`)
		if summary := regexp.MustCompile(`pass: \d+, fail: (\d+)`).FindStringSubmatch(applied); summary == nil || summary[1] != strconv.Itoa(failures) || failures == 0 {
			b.Fatalf("Gavel finds %d failures, and Kyverno says %q", failures, summary)
		}
		b.ReportMetric(ours.Seconds(), "gavel-CPU-s")
		b.ReportMetric(theirs.Seconds(), "kyverno-CPU-s")
		b.ReportMetric(float64(failures), "failures")
		if b.ReportMetric(float64(theirs)/float64(ours), "times"); theirs < target*ours {
			b.Errorf("kyverno apply took %v and gavel check %v, want at least %d times as much", theirs, ours, target)
		}
	}
}
