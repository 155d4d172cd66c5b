package manifest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func enterTree(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, file := range []string{"p/b.YML", "p/a/z.json", "p/notes.txt", "p/..2026/mounted.yaml", "outside/c.yaml"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(yamlPod("a")), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"p/..data": "..2026", "p/mounted.yaml": "..data/mounted.yaml", "p/a/loop": "..", "p/linked": "../outside", "p/dangling": "nowhere"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFilesFindsEachFileOnce(t *testing.T) {
	enterTree(t)
	got, err := Files([]string{"p", "./p/b.YML", "outside", "p/notes.txt"})
	want := []string{"p/a/z.json", "p/b.YML", "p/linked/c.yaml", "p/mounted.yaml", "p/notes.txt"}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestADanglingManifestIsAnError(t *testing.T) {
	enterTree(t)
	if err := os.Symlink("nowhere", "p/gone.yaml"); err != nil {
		t.Fatal(err)
	}
	if _, err := Files([]string{"p"}); err == nil || err.Error() != "p/gone.yaml: no such file or directory" {
		t.Errorf("got %v", err)
	}
}

func TestReadPathsGoesOnAfterAMissingFile(t *testing.T) {
	enterTree(t)
	got := summary(ReadPaths([]string{"missing", "-", "outside"}, strings.NewReader(yamlPod("piped"))))
	want := []string{"missing: no such file or directory", "<stdin>:1 Pod piped", "outside/c.yaml:1 Pod a"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
