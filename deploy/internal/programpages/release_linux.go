package programpages

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Release unmaps the program's code and constants. The pages that are needed again come back from the page cache.
// It does nothing where /proc cannot be read.
func Release() {
	program, err := os.Executable()
	if err != nil {
		return
	}
	mappings, _ := os.ReadFile("/proc/self/smaps")
	for _, unchanged := range unchangedIn(string(mappings), program) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, unchanged.start, unchanged.end-unchanged.start, syscall.MADV_DONTNEED) // It is only advice.
	}
}

type mapping struct{ start, end uintptr }

// unchangedIn lists the read-only mappings of a file. It leaves out those with a page that differs from the file's,
// as after a relocation or a breakpoint, which unmapping would undo.
func unchangedIn(smaps, file string) (found []mapping) {
	var current mapping
	var readOnly, anonymous bool
	for line := range strings.Lines(smaps) {
		var permissions string
		var next mapping
		if _, err := fmt.Sscanf(line, "%x-%x %s", &next.start, &next.end, &permissions); err == nil {
			current, readOnly = next, !strings.Contains(permissions, "w") && strings.HasSuffix(line, " "+file+"\n")
			continue
		}
		switch fields := strings.Fields(line); fields[0] {
		case "Anonymous:":
			anonymous = fields[1] != "0"
		case "Swap:":
			if readOnly && !anonymous && fields[1] == "0" {
				found = append(found, current)
			}
		}
	}
	return found
}
