package policyfiles

import (
	"os"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// stamp tells, without reading them, whether the policy files have changed.
type stamp struct {
	names []string
	files []os.FileInfo
	err   string
}

// stampOf looks at the files now. A failure to look is itself a state that can change.
func stampOf(paths []string) stamp {
	names, err := manifest.Files(paths)
	if err != nil {
		return stamp{err: err.Error()}
	}
	now := stamp{names: names}
	for _, name := range names {
		file, err := os.Stat(name)
		if err != nil {
			return stamp{err: err.Error()}
		}
		now.files = append(now.files, file)
	}
	return now
}

// equal reports whether nothing changed between two looks.
func (s stamp) equal(other stamp) bool {
	return s.err == other.err && slices.Equal(s.names, other.names) &&
		slices.EqualFunc(s.files, other.files, func(a, b os.FileInfo) bool {
			return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
		})
}

// emptied reports whether a file that had content at the earlier look has been emptied in place.
func (s stamp) emptied(earlier stamp) bool {
	for i, file := range s.files {
		if file.Size() > 0 {
			continue
		}
		if before := slices.Index(earlier.names, s.names[i]); before >= 0 && earlier.files[before].Size() > 0 && os.SameFile(file, earlier.files[before]) {
			return true
		}
	}
	return false
}
