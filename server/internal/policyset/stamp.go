package policyset

import (
	"os"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// Stamp tells, without reading them, whether the policy files have changed.
type Stamp struct {
	names []string
	files []os.FileInfo
	err   string
}

// StampOf looks at the files now. A failure to look is itself a state that can change.
func StampOf(paths []string) Stamp {
	names, err := manifest.Files(paths)
	if err != nil {
		return Stamp{err: err.Error()}
	}
	stamp := Stamp{names: names}
	for _, name := range names {
		file, err := os.Stat(name)
		if err != nil {
			return Stamp{err: err.Error()}
		}
		stamp.files = append(stamp.files, file)
	}
	return stamp
}

// Equal reports whether nothing changed between two looks.
func (s Stamp) Equal(other Stamp) bool {
	return s.err == other.err && slices.Equal(s.names, other.names) &&
		slices.EqualFunc(s.files, other.files, func(a, b os.FileInfo) bool {
			return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
		})
}

// Emptied reports whether a file that had content at the earlier look has been emptied in place.
func (s Stamp) Emptied(earlier Stamp) bool {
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
