package programpages

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyTheFilesOwnBytesAreReleased(t *testing.T) {
	const smaps = `1000-2000 r-xp 00000000 fe:00 7    /opt/my tools/gavel
Rss:                   4 kB
Anonymous:             0 kB
2000-3000 r--p 00001000 fe:00 7    /opt/my tools/gavel
Anonymous:             4 kB
3000-4000 rw-p 00002000 fe:00 7    /opt/my tools/gavel
Anonymous:             0 kB
4000-5000 r--p 00000000 fe:00 8    /lib/libc.so.6
Anonymous:             0 kB
5000-6000 r--p 00000000 00:00 0
Anonymous:             0 kB
`
	if got := unchangedMappings(smaps, "/opt/my tools/gavel"); !slices.Equal(got, []mapping{{0x1000, 0x2000}}) {
		t.Errorf("got %x", got)
	}
}

func TestThisProgramHasPagesToRelease(t *testing.T) {
	Release()
	program, _ := os.Executable()
	if smaps, err := os.ReadFile("/proc/self/smaps"); len(unchangedMappings(string(smaps), program)) == 0 {
		t.Errorf("none were found: %v", err)
	}
}
