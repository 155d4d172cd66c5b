package policyapi

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const snapshotFormat = 1

// asCurrent stands in the file for a last good version that is the current one.
const asCurrent = "="

// Mode is how another language's objects count.
type Mode string

// In shadow, policies are judged and recorded, but deny, warn and change nothing.
const (
	Shadow  Mode = "shadow"
	Enforce Mode = "enforce"
)

// Snapshot is a cluster's policy objects at one time.
//
// Its file has a line of JSON for the header, and then one for each object. A tab parts an object from its
// last good version. So a reader finds what has changed among thousands without parsing the rest.
type Snapshot struct {
	Format int `json:"format"`
	// Digest is the writer's name for the content.
	Digest string `json:"digest"`
	// Languages are the modules whose objects are among those synced.
	Languages map[string]Mode `json:"languages,omitempty"`
	Objects   []Versions      `json:"-"`
}

// Versions are texts from Object.Text.
type Versions struct {
	Current string
	// LastGood is the newest that is known to have loaded, which may be Current. It is empty if there is none.
	LastGood string
}

// SnapshotFile is where a folder holds its snapshot. It does not exist before the first sync has finished.
func SnapshotFile(folder string) string { return filepath.Join(folder, "policies.jsonl") }

// Write replaces the folder's snapshot in one step.
func (s Snapshot) Write(folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, ".policies-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	s.Format = snapshotFormat
	text := bufio.NewWriter(file)
	err = json.NewEncoder(text).Encode(s)
	for _, object := range s.Objects {
		if object.LastGood == object.Current {
			object.LastGood = asCurrent
		}
		fmt.Fprintf(text, "%s\t%s\n", object.Current, object.LastGood)
	}
	// The server may run as another user.
	if err := errors.Join(err, text.Flush(), file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), SnapshotFile(folder))
}

// ReadSnapshot gives fs.ErrNotExist for a folder that was never synced.
func ReadSnapshot(folder string) (*Snapshot, error) {
	name := SnapshotFile(folder)
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	header, lines, _ := strings.Cut(string(content), "\n")
	snapshot := &Snapshot{}
	if json.Unmarshal([]byte(header), snapshot) != nil || snapshot.Format != snapshotFormat {
		return nil, fmt.Errorf("%s was not written by this release's gavel adapter --sync-policies", name)
	}
	for line := range strings.Lines(lines) {
		whole, ends := strings.CutSuffix(line, "\n")
		current, lastGood, parted := strings.Cut(whole, "\t")
		if !ends || !parted {
			return nil, fmt.Errorf("%s is cut short, or was edited", name)
		}
		if lastGood == asCurrent {
			lastGood = current
		}
		snapshot.Objects = append(snapshot.Objects, Versions{current, lastGood})
	}
	return snapshot, nil
}
