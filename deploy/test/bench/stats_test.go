package bench

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// stats add up the turns of one contender.
type stats struct {
	name         string
	requests     int
	cpu, elapsed time.Duration
	latencies    []time.Duration
}

func (s *stats) add(latencies []time.Duration, cpu, elapsed time.Duration) {
	s.requests, s.cpu, s.elapsed, s.latencies = s.requests+len(latencies), s.cpu+cpu, s.elapsed+elapsed, append(s.latencies, latencies...)
}

// cpuEach is the microseconds of CPU for a request.
func (s *stats) cpuEach() float64 { return float64(s.cpu.Microseconds()) / float64(s.requests) }

// percentile is in microseconds.
func (s *stats) percentile(p int) float64 {
	slices.Sort(s.latencies)
	return float64(s.latencies[len(s.latencies)*p/100].Nanoseconds()) / 1000
}

const statsHeader = "CPU µs\trequests/s\tp50 µs\tp99 µs"

func (s *stats) String() string {
	return fmt.Sprintf("%s\t%.0f\t%.0f\t%.0f\t%.0f", s.name, s.cpuEach(), float64(s.requests)/s.elapsed.Seconds(), s.percentile(50), s.percentile(99))
}

// interleave gives the contenders turns, so that a change in the machine's speed strikes all alike.
// It changes the order, since a turn also pays for what the one before it left in the caches.
func interleave[T any](rounds int, contenders []T, turn func(T)) {
	order := slices.Clone(contenders)
	for range rounds {
		for _, contender := range order {
			turn(contender)
		}
		slices.Reverse(order)
	}
}

// printTable takes rows of cells with tabs between them.
func printTable(rows []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // A Builder never fails.
	fmt.Printf("\n%s", &text)
}

// targets collects the rows of the closing table.
type targets struct{ rows []string }

func (t *targets) atLeast(measure string, got, target float64) {
	t.add(measure, got, "at least", target, got >= target)
}

func (t *targets) atMost(measure string, got, target float64) {
	t.add(measure, got, "at most", target, got <= target)
}

func (t *targets) under(measure string, got, target float64) {
	t.add(measure, got, "under", target, got < target)
}

func (t *targets) add(measure string, got float64, relation string, target float64, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	t.rows = append(t.rows, fmt.Sprintf("%s\t%.3g\t%s %g\t%s", measure, got, relation, target, verdict))
}

func (t *targets) print() {
	printTable(slices.Concat([]string{"Measure\tMeasured\tTarget\t"}, t.rows))
}
