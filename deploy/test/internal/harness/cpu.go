package harness

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// CPUTime is what the process has used so far. It needs Linux.
func (p *Process) CPUTime() time.Duration {
	p.t.Helper()
	return cpuTime(p.t, p.PID())
}

// APIServerCPUTime is CPUTime for a cluster's API server. Its own metrics have the figure too, but cost it much CPU to write.
func APIServerCPUTime(t testing.TB, cluster *testcluster.Cluster) time.Duration {
	t.Helper()
	// envtest does not give the id of the process that it started.
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if command, _ := os.ReadFile(process + "/cmdline"); bytes.Contains(command, []byte("--cert-dir="+cluster.Dir+"\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(process))
			return cpuTime(t, pid)
		}
	}
	t.Skip("skipped: the API server was not found in /proc")
	return 0
}

func cpuTime(t testing.TB, pid int) time.Duration {
	t.Helper()
	// This is Linux's clock_getcpuclockid. /proc has the time only in hundredths of a second.
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil { //nolint:gosec // A process id has at most 22 bits.
		t.Skipf("skipped: reading another process's CPU time needs Linux: %v", err)
	}
	return time.Duration(used.Nano())
}
