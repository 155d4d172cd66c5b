package programpages

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatTheFileStillHasAreReleased(t *testing.T) {
	const smaps = `1000-2000 r-xp 00000000 fe:00 7      /my gavel
Anonymous:             0 kB
Swap:                  0 kB
2000-3000 r--p 00001000 fe:00 7      /my gavel
Anonymous:             4 kB
Swap:                  0 kB
3000-4000 r--p 00002000 fe:00 7      /my gavel
Anonymous:             0 kB
Swap:                  4 kB
4000-5000 rw-p 00003000 fe:00 7      /my gavel
Anonymous:             0 kB
Swap:                  0 kB
5000-6000 r-xp 00000000 fe:00 8      /lib/libc.so.6
Anonymous:             0 kB
Swap:                  0 kB
`
	if got, want := unchangedIn(smaps, "/my gavel"), []mapping{{0x1000, 0x2000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	program, _ := os.Executable()
	own, _ := os.ReadFile("/proc/self/smaps")
	if Release(); len(unchangedIn(string(own), program)) == 0 {
		t.Error("this program's code was not found")
	}
}
