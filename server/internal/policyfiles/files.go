// Package policyfiles is the source of policy documents that reads files and folders, and tells when they change.
package policyfiles

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// emptiedPolls is for how many polls a file that was emptied must stay so. A shell's ">" empties it
// at once, and the command before it may take seconds to write the first byte.
const emptiedPolls = 60

// Files are the policy files at some paths.
type Files struct {
	paths []string
	// read is the state of the files when they were last loaded, and accepted when they last gave a set.
	read, accepted stamp
	// loading is their state when the load in progress began.
	loading stamp
}

// New notes the state of the files, so call it before they are first read.
func New(paths []string) *Files {
	now := stampOf(paths)
	return &Files{paths: paths, read: now, accepted: now, loading: now}
}

func (f *Files) String() string { return strings.Join(f.paths, ", ") }

// Documents reads the files as they are now.
func (f *Files) Documents() iter.Seq2[*manifest.Document, error] {
	if slices.Contains(f.paths, "-") {
		return func(yield func(*manifest.Document, error) bool) {
			yield(nil, errors.New("policies cannot come from standard input"))
		}
	}
	return manifest.ReadPaths(f.paths, nil)
}

// FolderDigests hashes each path that is a folder. Call it after reading the documents: it gives
// nothing if the files have changed since that began.
func (f *Files) FolderDigests() (digests []string) {
	for _, path := range f.paths {
		if digest, err := manifest.FolderDigest(path); err == nil {
			digests = append(digests, digest)
		}
	}
	if !f.loading.equal(stampOf(f.paths)) {
		return nil
	}
	return digests
}

// Load reads the documents. It returns whether they make a policy set, and what puts that outcome into effect.
type Load func() (valid bool, commit func())

// Watch calls load after each change, until ctx ends. It commits only what was read whole.
// It polls, which works alike for editors, ConfigMap link swaps and network file systems.
func (f *Files) Watch(ctx context.Context, interval time.Duration, logger *zap.Logger, load Load) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	previous, unchangedFor := f.read, 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Half-written files can be a valid set with rules missing, so they must first stand still.
		current := stampOf(f.paths)
		if unchangedFor++; !current.equal(previous) {
			previous, unchangedFor = current, 0
		}
		mayBeTruncated := unchangedFor < emptiedPolls && current.emptied(f.accepted)
		if unchangedFor == 0 || current.equal(f.read) || mayBeTruncated && unchangedFor > 1 {
			continue
		}
		f.loading = current
		switch valid, commit := load(); {
		case !current.equal(stampOf(f.paths)): // Changed while being read.
		case valid && mayBeTruncated:
			logger.Warn("a policy file was emptied; its rules keep serving for a while, in case it is being written")
		default:
			if f.read = current; valid {
				f.accepted = current
			}
			commit()
		}
	}
}
