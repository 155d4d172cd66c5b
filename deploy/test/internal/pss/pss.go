// Package pss measures memory as Linux's proportional set size, which divides each shared page
// among the processes that map it. So other processes of the same program lower the figure.
package pss

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// interval is needed because Linux records no peak of PSS.
const interval = 50 * time.Millisecond

// Watch samples the sum for the processes, and returns what stops it and gives the largest sample in MiB.
// Outside Linux, the test is skipped.
func Watch(t testing.TB, pids ...int) (peakMiB func() float64) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("skipped: PSS is read from /proc")
	}
	peak, err := readMiB(pids)
	if err != nil {
		t.Fatal(err)
	}
	stop := make(chan struct{})
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for stopped := false; !stopped; {
			select {
			case <-time.After(interval):
			case <-stop:
				stopped = true
			}
			sample, err := readMiB(pids)
			if err != nil {
				return // A process has ended.
			}
			peak = max(peak, sample)
		}
	})
	return sync.OnceValue(func() float64 {
		close(stop)
		sampler.Wait()
		return peak
	})
}

func readMiB(pids []int) (sum float64, _ error) {
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if err != nil {
			return 0, err
		}
		var kibibytes float64
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			return 0, fmt.Errorf("reading the PSS of process %d: %w", pid, err)
		}
		sum += kibibytes / 1024
	}
	return sum, nil
}
