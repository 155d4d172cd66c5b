package operations_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// BenchmarkRegistration compares the CPU time that a replica uses until it has registered 5,000 rules, each
// with selectors of its own, with that for 500. The target is a ratio under 12.
func BenchmarkRegistration(b *testing.B) {
	var adapterBase, serverBase time.Duration
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var policies strings.Builder
			for i := range count {
				policies.WriteString(harness.ForbidRule(fmt.Sprint("rule-", i), "pods"))
				fmt.Fprintf(&policies, "    namespaceSelector: {matchLabels: {team: t%d}}\n    objectSelector: {matchLabels: {app: a%[1]d}}\n", i)
			}
			replica := harness.Install(b, shared.Get(b), policies.String()).StartReplica()
			adapter, server := replica.Adapter.CPUTime(), replica.Server.CPUTime()
			b.ReportMetric(adapter.Seconds(), "adapter-cpu-s")
			b.ReportMetric(server.Seconds(), "server-cpu-s")
			if count == 500 {
				adapterBase, serverBase = adapter, server
			} else if adapterBase > 0 {
				b.ReportMetric(float64(adapter)/float64(adapterBase), "adapter-times-500")
				b.ReportMetric(float64(server)/float64(serverBase), "server-times-500")
			}
		})
	}
}
