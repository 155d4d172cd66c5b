package collector

import (
	"io/fs"
	"strconv"
	"strings"
)

// limitFiles are where a container sees its own memory limit, under cgroups v2 and v1.
var limitFiles = []string{"sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"}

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
