//go:build unix

package register

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// distinctSelectors are policy sets in which no two rules have the same selectors.
var distinctSelectors = map[string]func(i int) *gavelv1.Interest{
	"namespaces": func(i int) *gavelv1.Interest { return podInterest(true, fmt.Sprint("team=t", i), "") },
	"objects":    func(i int) *gavelv1.Interest { return podInterest(i%2 == 0, "", fmt.Sprint("app=a", i)) },
	"both": func(i int) *gavelv1.Interest {
		return podInterest(true, fmt.Sprint("team=t", i), fmt.Sprint("app=a", i))
	},
	"covered": func(i int) *gavelv1.Interest {
		if i < 20 {
			return podInterest(true, fmt.Sprint("stage=s", i), "")
		}
		return podInterest(true, fmt.Sprint("stage=s", i%20, ",team=t", i), "")
	},
	"versions": func(i int) *gavelv1.Interest {
		interest := podInterest(true, fmt.Sprint("team=t", i), "")
		rule := interest.GetResources()[0]
		rule.Groups, rule.Resources, rule.Versions = []string{"example.com"}, []string{"widgets"}, []string{[]string{"v1", "*"}[i%2]}
		return interest
	},
}

func planner(t testing.TB, count int, interest func(int) *gavelv1.Interest) func() {
	interests := make([]*gavelv1.Interest, count)
	for i := range interests {
		interests[i] = interest(i)
	}
	return func() {
		if _, err := NewPlan(interests, testEndpoint, testDiscovery); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPlanningAllocatesInProportionToTheRules(t *testing.T) {
	for name, interest := range distinctSelectors {
		few, many := testing.AllocsPerRun(1, planner(t, 100, interest)), testing.AllocsPerRun(1, planner(t, 400, interest))
		if many > 6*few {
			t.Errorf("%s: 100 rules take %.0f allocations, and 400 take %.0f", name, few, many)
		}
	}
}

func cpuTime(b *testing.B, work func()) time.Duration {
	used := func() time.Duration {
		runtime.GC()
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	work()
	return used() - before
}

// BenchmarkPlan compares the CPU time of 5,000 rules with that of 500. The target is a ratio under 12.
func BenchmarkPlan(b *testing.B) {
	for name, interest := range distinctSelectors {
		b.Run(name, func(b *testing.B) {
			planFew, planMany := planner(b, 500, interest), planner(b, 5000, interest)
			var few, many time.Duration
			for b.Loop() {
				few += cpuTime(b, func() {
					for range 10 {
						planFew()
					}
				}) / 10
				many += cpuTime(b, planMany)
			}
			b.ReportMetric(many.Seconds()*1000/float64(b.N), "cpu-ms/5000-rules")
			b.ReportMetric(float64(many)/float64(few), "times-500-rules")
		})
	}
}
