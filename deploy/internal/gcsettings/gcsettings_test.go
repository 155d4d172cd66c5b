package gcsettings

import (
	"runtime/debug"
	"testing"
	"testing/fstest"
)

func TestApply(t *testing.T) {
	const (
		v2, v1 = "sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"
		// These stand for what the runtime took from the environment at start.
		percentBefore, limitBefore = 77, 7 << 30
	)
	for name, test := range map[string]struct {
		file, text, gogc, gomemlimit string
		percent                      int
		limit                        int64
	}{
		"cgroups v2":            {file: v2, text: "1000000000\n", percent: gcPercent, limit: 800_000_000},
		"cgroups v1":            {file: v1, text: "500000000\n", percent: gcPercent, limit: 400_000_000},
		"no limit":              {file: v2, text: "max\n", percent: gcPercent, limit: limitBefore},
		"no container":          {file: "elsewhere", text: "1\n", percent: gcPercent, limit: limitBefore},
		"the user's GOGC":       {file: v2, text: "1000000000\n", gogc: "77", percent: percentBefore, limit: 800_000_000},
		"the user's GOMEMLIMIT": {file: v2, text: "1000000000\n", gomemlimit: "7GiB", percent: gcPercent, limit: limitBefore},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("GOGC", test.gogc)
			t.Setenv("GOMEMLIMIT", test.gomemlimit)
			ownPercent, ownLimit := debug.SetGCPercent(percentBefore), debug.SetMemoryLimit(limitBefore)
			apply(fstest.MapFS{test.file: {Data: []byte(test.text)}})
			if percent, limit := debug.SetGCPercent(ownPercent), debug.SetMemoryLimit(ownLimit); percent != test.percent || limit != test.limit {
				t.Errorf("got GOGC %d and a limit of %d, want %d and %d", percent, limit, test.percent, test.limit)
			}
		})
	}
}
