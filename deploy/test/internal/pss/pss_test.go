package pss

import (
	"bytes"
	"os"
	"runtime"
	"testing"
)

func TestWatchSeesMemoryThatIsTouched(t *testing.T) {
	before, peak := Watch(t, os.Getpid())(), Watch(t, os.Getpid())
	held := bytes.Repeat([]byte{1}, 64<<20)
	if grown := peak() - before; grown < 60 || grown > 1000 {
		t.Errorf("64 MiB were measured as %.0f", grown)
	}
	runtime.KeepAlive(held)
}
