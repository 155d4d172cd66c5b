package harness

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Blocks returns the fenced code of one language in a page, for a test in a folder of deploy/test/e2e.
func Blocks(t testing.TB, page, language string) (code []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../../..", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		code = append(code, string(block[1]))
	}
	if len(code) == 0 {
		t.Fatalf("%s has no %s", page, language)
	}
	return code
}
