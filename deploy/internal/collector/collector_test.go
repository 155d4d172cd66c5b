package collector

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/fstest"
	"time"
)

func TestRoomFollowsTheMemoryThatHoldsPointers(t *testing.T) {
	for _, test := range []struct {
		name                string
		liveMiB, scannedMiB uint64
		want                int
	}{
		{"before the first collection", 0, 0, 300},
		{"policies", 10, 10, 300},
		{"a large cache", 500, 500, 100},
		{"large reviews", 500, 10, 25},
	} {
		if got := percent(test.liveMiB<<20, test.scannedMiB<<20); got != test.want {
			t.Errorf("%s: got %d, want %d", test.name, got, test.want)
		}
	}
}

func TestTheTargetIsAdjustedAfterEveryCollection(t *testing.T) {
	t.Setenv("GOGC", "")
	Tune()
	await := func(reached func(percent uint64) bool) {
		t.Helper()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); ; runtime.GC() {
			if metrics.Read(sample); reached(sample[0].Value.Uint64()) {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("GOGC stays %d", sample[0].Value.Uint64())
			}
		}
	}
	large := make([]byte, 64<<20)
	await(func(percent uint64) bool { return percent == minPercent })
	runtime.KeepAlive(large)
	await(func(percent uint64) bool { return percent > minPercent })
}

func TestContainerLimit(t *testing.T) {
	for _, test := range []struct {
		file, text string
		want       int64
	}{
		{"sys/fs/cgroup/memory.max", "1073741824\n", 1 << 30},
		{"sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n", 1 << 29},
		{"sys/fs/cgroup/memory.max", "max\n", 0},
		{"elsewhere", "1\n", 0},
	} {
		if got, limited := containerLimit(fstest.MapFS{test.file: {Data: []byte(test.text)}}); got != test.want || limited != (test.want > 0) {
			t.Errorf("%s with %q: got %d, %v", test.file, test.text, got, limited)
		}
	}
}
