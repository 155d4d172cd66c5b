// Package traffic reads recorded requests from Gavel's decision logs and Kubernetes' audit logs.
package traffic

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/gavel-policy/gavel/internal/stored/record"
)

// Entry is one recorded request and what came of it.
type Entry struct {
	*record.Record
	File string
	Line int
	// Incomplete, when set, says what the log lacks of the request. The objects are then placeholders.
	Incomplete string
}

// Skipped counts the lines that gave no entry.
type Skipped struct {
	// Unreadable lines are torn, too long, or from another program.
	Unreadable int `json:"unreadableLines"`
	// AuditEvents are reads, early stages, and writes that failed for reasons other than admission.
	AuditEvents int `json:"otherAuditEvents"`
}

// Logs are the files of one run.
type Logs struct {
	// Paths are files, which may be gzipped, and folders of them. "-" stands for Stdin.
	Paths []string
	Stdin io.Reader
	// Mention, when set, passes over the lines that lack this text, without parsing them.
	Mention string
	// Skipped is complete once the entries have been read.
	Skipped Skipped
}

// Entries merges the files by time, since two replicas may each have logged one phase of a request.
// It holds one entry for each file. An error ends it.
func (l *Logs) Entries() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		if err := l.merge(func(entry *Entry) bool { return yield(entry, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// head is a file and its next entry.
type head struct {
	file *file
	next *Entry
}

func (l *Logs) merge(yield func(*Entry) bool) error {
	paths, err := listFiles(l.Paths)
	if err != nil {
		return err
	}
	// The earliest comes last.
	var heads []head
	advance := func(from *file) error {
		next, err := l.read(from)
		if next != nil {
			at, _ := slices.BinarySearchFunc(heads, next, func(h head, next *Entry) int { return next.Time.Compare(h.next.Time) })
			heads = slices.Insert(heads, at, head{from, next})
		}
		return err
	}
	for _, path := range paths {
		opened, err := openFile(path, l.Stdin)
		if err != nil {
			return err
		}
		defer opened.Close()
		if err := advance(opened); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		earliest := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if !yield(earliest.next) {
			return nil
		}
		if err := advance(earliest.file); err != nil {
			return err
		}
	}
	return nil
}

// read gives nil at the end of the file.
func (l *Logs) read(from *file) (*Entry, error) {
	for {
		line, err := from.nextLine()
		switch {
		case errors.Is(err, io.EOF):
			return nil, nil
		case errors.Is(err, errLineLost):
			l.Skipped.Unreadable++
			continue
		case err != nil:
			return nil, fmt.Errorf("reading %s: %w", from.name, err)
		case len(line) == 0 || !bytes.Contains(line, []byte(l.Mention)):
			continue
		}
		switch entry, err := parse(line); {
		case errors.Is(err, record.ErrForeign):
			l.Skipped.Unreadable++
		case errors.Is(err, errNotAdmitted):
			l.Skipped.AuditEvents++
		case err != nil:
			return nil, fmt.Errorf("%s:%d: %w", from.name, from.line, err)
		default:
			entry.File, entry.Line = from.name, from.line
			return entry, nil
		}
	}
}

func parse(line []byte) (*Entry, error) {
	parsed, err := record.Parse(line)
	if errors.Is(err, record.ErrForeign) {
		return parseAuditEvent(line)
	}
	return &Entry{Record: parsed}, err
}
