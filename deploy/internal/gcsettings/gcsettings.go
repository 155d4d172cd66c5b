// Package gcsettings sets GOGC and GOMEMLIMIT for a process that has a small heap and makes much garbage.
package gcsettings

import (
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
)

// gcPercent trades memory for CPU. docs/performance.md has the measurements behind it.
const gcPercent = 125

// limitFiles are where a container sees its own memory limit, under cgroups v2 and v1.
var limitFiles = []string{"sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"}

// Apply makes the two settings. The environment's GOGC and GOMEMLIMIT, where set, win.
func Apply() { apply(os.DirFS("/")) }

func apply(root fs.FS) {
	if limit, limited := containerLimit(root); limited && os.Getenv("GOMEMLIMIT") == "" {
		// The rest is for the program's code and the kernel's buffers, which Go does not count.
		debug.SetMemoryLimit(limit / 10 * 8)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// containerLimit gives the limit in bytes. For none, v2 says "max", and v1 a number too large to matter.
func containerLimit(root fs.FS) (limit int64, limited bool) {
	for _, file := range limitFiles {
		if text, err := fs.ReadFile(root, file); err == nil {
			limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			return limit, err == nil
		}
	}
	return 0, false
}
