package policysync

import (
	"errors"
	"os"
	"path/filepath"
)

// replaceFolder makes path a link to a new folder with the files, so that a reader sees all of a change or none of it.
func replaceFolder(path string, files map[string][]byte) error {
	parent, prefix := filepath.Dir(path), "."+filepath.Base(path)+"-"
	// What an earlier process left is removed too.
	outdated, err := filepath.Glob(filepath.Join(parent, prefix+"*"))
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return err
	}
	errs := []error{os.Chmod(folder, 0o755)} // The server may run as another user.
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(folder, name), content, 0o644))
	}
	link := folder + ".link"
	if err = errors.Join(append(errs, os.Symlink(filepath.Base(folder), link))...); err == nil {
		err = os.Rename(link, path)
	}
	if err != nil {
		outdated = []string{folder, link}
	}
	for _, name := range outdated {
		err = errors.Join(err, os.RemoveAll(name))
	}
	return err
}
