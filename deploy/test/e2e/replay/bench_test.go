package replay_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// workload is a server's policies, and a function that sends it Pods, of which one in ten is denied.
func workload(b *testing.B, policiesFile string) (policies string, send func(server *harness.Process, requests int)) {
	var admissions []*gavelv1.Admission
	for _, name := range []string{"pod-review.json", "bad-review.json"} {
		parsed, err := review.Parse([]byte(read(b, testcluster.External(b, "bench/"+name))))
		must(b, err)
		admissions = append(admissions, parsed.Admission)
	}
	state, err := facts.Load(testcluster.External(b, "bench/state.yaml"))
	must(b, err)
	return testcluster.External(b, "bench/"+policiesFile), func(server *harness.Process, requests int) {
		client := dial(b, server, state)
		_, err := client.Describe(b.Context())
		must(b, err)
		var callers errgroup.Group
		callers.SetLimit(8)
		for i := range requests {
			callers.Go(func() error {
				_, err := client.Decide(b.Context(), &gavelv1.DecideRequest{Admission: admissions[i%10/9], Phase: validate})
				return err
			})
		}
		must(b, callers.Wait())
	}
}

// BenchmarkLogging compares the CPU time of two servers, which take turns so that both meet the same noise.
func BenchmarkLogging(b *testing.B) {
	const turns, requests = 5, 2000
	for _, policiesFile := range []string{"policies-10.yaml", "policies-51.yaml"} {
		b.Run(policiesFile, func(b *testing.B) {
			policies, send := workload(b, policiesFile)
			quiet, logging := harness.Serve(b, "-p", policies), harness.Serve(b, "-p", policies, "--decision-log", filepath.Join(b.TempDir(), "log"))
			cpu := func(server *harness.Process) float64 { return server.Metric("process_cpu_seconds_total") }
			quietStart, loggingStart, sent := cpu(quiet), cpu(logging), 0.0
			for b.Loop() {
				for range turns {
					send(quiet, requests)
					send(logging, requests)
					sent += requests
				}
			}
			testcluster.Eventually(b, harness.Timeout, func() error {
				if written := logging.Metric("gavel_decision_log_records_total"); written != sent {
					return fmt.Errorf("%v of %v records were written", written, sent)
				}
				return nil
			})
			without, with := cpu(quiet)-quietStart, cpu(logging)-loggingStart
			b.ReportMetric(without/sent*1e6, "cpu-µs/request")
			b.ReportMetric(with/sent*1e6, "logged-cpu-µs/request")
			b.ReportMetric(100*(with/without-1), "added-%")
		})
	}
}

// BenchmarkReplay gives every record a workload of its own and has it newly denied, which is the most that a report holds.
func BenchmarkReplay(b *testing.B) {
	policies, send := workload(b, "policies-10.yaml")
	log := filepath.Join(b.TempDir(), "log")
	server := harness.Serve(b, "-p", policies, "--decision-log", log)
	send(server, 10)
	server.Stop()
	lines := strings.SplitAfter(read(b, log), "\n")[:10]
	proposed := []string{"-p", policies, "-p", harness.Policies(b, rule("none", "pods", "CREATE", validation("false")))}

	for b.Loop() {
		small, _ := measureReplay(b, proposed, lines, 10_000)
		large, peak := measureReplay(b, proposed, lines, 100_000)
		b.ReportMetric(large.Seconds(), "cpu-s/100k")
		b.ReportMetric(float64(large)/float64(small), "100k/10k")
		b.ReportMetric(peak, "peak-MiB")
	}
}

func measureReplay(b *testing.B, proposed, lines []string, records int) (cpu time.Duration, peakMiB float64) {
	command := exec.CommandContext(b.Context(), harness.Binary(b), append([]string{"replay", "-", "--fail-on", "none"}, proposed...)...)
	var output strings.Builder
	command.Stdout, command.Stderr = &output, os.Stderr
	stdin, err := command.StdinPipe()
	must(b, errors.Join(err, command.Start()))
	peak := pss.Watch(b, command.Process.Pid)
	buffered := bufio.NewWriter(stdin)
	for i := range records {
		// The member that the record had is renamed, to make room.
		line := strings.Replace(lines[i%len(lines)], `"ownerReferences":`, `"formerOwners":`, 1)
		_, err := buffered.WriteString(strings.Replace(line, `"metadata":{`, fmt.Sprintf(`"metadata":{"ownerReferences":[{"kind":"Job","name":"job-%d","controller":true}],`, i), 1))
		must(b, err)
	}
	must(b, errors.Join(buffered.Flush(), stdin.Close(), command.Wait()))
	if want := fmt.Sprintf("%d records: %d newly denied", records, records*9/10); !strings.Contains(output.String(), want) {
		b.Fatalf("want %q, got ...%s", want, output.String()[max(0, output.Len()-500):])
	}
	return command.ProcessState.UserTime() + command.ProcessState.SystemTime(), peak()
}
