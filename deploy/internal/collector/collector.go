// Package collector sets up Go's garbage collector for a process that has a small heap and makes much garbage.
package collector

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Tune keeps the collector adjusted for the life of the process. GOGC and GOMEMLIMIT, where set, win.
func Tune() {
	if os.Getenv("GOMEMLIMIT") == "" {
		if limit, limited := containerLimit(os.DirFS("/")); limited {
			// The rest is for the program's code and the kernel's buffers, which Go does not count.
			debug.SetMemoryLimit(limit / 10 * 8)
		}
	}
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

// adjust sets the next collection's target, and has itself called again after that collection.
func adjust(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(percent(samples[0].Value.Uint64(), samples[1].Value.Uint64()))
	runtime.AddCleanup(new([32]byte), adjust, struct{}{})
}

const (
	// A collection costs in proportion to the memory that holds pointers. With room for garbage in
	// the same proportion, a request's share of that cost does not grow with the policy set.
	roomPerScannedByte = 3
	// maxExtraRoom is where that stops, and Go's usual doubling takes over.
	maxExtraRoom = 96 << 20
	// minPercent holds for a heap of large reviews. They have no pointers, so collecting often is cheap.
	minPercent = 25
	maxPercent = 100 * roomPerScannedByte
)

// percent is the GOGC for a live heap, of which the collector has to scan a part.
func percent(live, scanned uint64) int {
	if live == 0 {
		return maxPercent
	}
	scanned = min(scanned, live)
	room := max(scanned, min(roomPerScannedByte*scanned, maxExtraRoom))
	return max(minPercent, int(100*room/live))
}
