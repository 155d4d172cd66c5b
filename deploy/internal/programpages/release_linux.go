package programpages

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Release only saves memory, so it reports no failure.
func Release() {
	program, err := os.Executable()
	if err != nil {
		return
	}
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, m := range unchangedMappings(string(smaps), program) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// unchangedMappings finds the read-only mappings of a file that hold nothing but the file's own bytes.
// One that a loader has relocated, or a debugger has patched, would lose those changes.
func unchangedMappings(smaps, file string) (unchanged []mapping) {
	var candidate mapping
	for line := range strings.Lines(smaps) {
		var m mapping
		var permissions string
		var changedKiB int
		if _, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &permissions); err == nil {
			if candidate = m; !strings.HasPrefix(permissions, "r-") || !strings.HasSuffix(line, " "+file+"\n") {
				candidate = mapping{}
			}
		} else if _, err := fmt.Sscanf(line, "Anonymous: %d kB", &changedKiB); err == nil && changedKiB == 0 && candidate != (mapping{}) {
			unchanged = append(unchanged, candidate)
		}
	}
	return unchanged
}
