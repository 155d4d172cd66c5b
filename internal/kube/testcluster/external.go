package testcluster

import (
	"os"
	"path/filepath"
	"testing"
)

// External returns the path of test data that may not be committed. It skips the test when GAVEL_EXTERNAL_DATA
// is unset, and fails it when that folder lacks the path.
func External(t testing.TB, relativePath string) string {
	t.Helper()
	root := os.Getenv("GAVEL_EXTERNAL_DATA")
	if root == "" {
		t.Skipf("skipped: GAVEL_EXTERNAL_DATA is not set, and this test reads %s from it", relativePath)
	}
	path := filepath.Join(root, relativePath)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("GAVEL_EXTERNAL_DATA: %v", err)
	}
	return path
}
