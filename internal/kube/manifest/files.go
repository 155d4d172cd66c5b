package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Files expands folders into their YAML and JSON files, recursively and sorted by name. A file that is named
// outright is kept whatever its extension. No file comes twice, by whatever links it is reached.
// The error joins an *Error for each path that cannot be read; the other files are still returned.
func Files(paths []string) ([]string, error) {
	var files []string
	var errs []error
	walk := walker{seen: map[string]bool{}, yield: func(file string, _ bool, err error) bool {
		if err != nil {
			errs = append(errs, err)
		} else {
			files = append(files, file)
		}
		return true
	}}
	for _, path := range paths {
		walk.visit(path, true, false)
	}
	return files, errors.Join(errs...)
}

type walker struct {
	seen     map[string]bool
	excluded Exclusions
	// yield is told whether the file, or a folder between it and the path that was named, is hidden.
	yield func(file string, hidden bool, err error) bool
}

// visit reports whether to go on.
func (w walker) visit(path string, named, hidden bool) bool {
	if w.excluded.match(path) {
		return true
	}
	wanted := named || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	switch {
	case !named && strings.HasPrefix(filepath.Base(path), ".#") && errors.Is(err, fs.ErrNotExist):
		// An editor's lock is a link to nowhere.
		return true
	case err != nil && (wanted || errors.Is(err, fs.ErrPermission)):
		return w.yield("", hidden, fileError(path, err))
	case err != nil:
		return true
	case info.IsDir():
		return !w.firstVisit(path) || w.visitFolder(path, hidden)
	case named || wanted && info.Mode().IsRegular():
		return !w.firstVisit(path) || w.yield(path, hidden, nil)
	default:
		return true
	}
}

func (w walker) visitFolder(path string, hidden bool) bool {
	entries, err := os.ReadDir(path)
	if err != nil {
		return w.yield("", hidden, fileError(path, err))
	}
	for _, entry := range entries {
		// The kubelet keeps a volume's versions under names that start with "..", and links to the current files.
		if !strings.HasPrefix(entry.Name(), "..") && !w.visit(filepath.Join(path, entry.Name()), false, hidden || strings.HasPrefix(entry.Name(), ".")) {
			return false
		}
	}
	return true
}

func (w walker) firstVisit(path string) bool {
	// A pipe such as /dev/fd/63 resolves to nothing, and is known by its own name.
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	first := !w.seen[path]
	w.seen[path] = true
	return first
}

func fileError(path string, err error) *Error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return &Error{File: path, Message: err.Error()}
}
