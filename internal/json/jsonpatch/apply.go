package jsonpatch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

var (
	// ErrTestFailed reports a test operation that did not hold.
	ErrTestFailed = errors.New("a test failed")

	errMissing = errors.New("there is no such path")
	errNoValue = errors.New("it has no value")
	// The API server's library compares texts, and takes a missing member for null.
	errUnsure = errors.New("it tests for a null or a fraction")
)

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// Apply edits a draft as the API server's library would. It refuses what that refuses, and also what
// that accepts against the RFC, such as a negative index. After an error the draft may be partly edited.
// Copies may come to room bytes in all, since each can double the object.
func Apply(root *jsondoc.Draft, operations []Operation, room int) error {
	a := applier{root, room}
	for i, operation := range operations {
		if err := a.apply(operation); err != nil {
			return fmt.Errorf("operation %d, %s %q: %w", i, operation.Op, operation.Path, err)
		}
	}
	return nil
}

type applier struct {
	root *jsondoc.Draft
	room int
}

func (a *applier) apply(operation Operation) (err error) {
	op, value := operation.Op, operation.Value
	if op == "move" || op == "copy" {
		if value, err = a.take(operation.From, op == "move"); err != nil {
			return err
		}
	}
	at, err := a.find(operation.Path)
	switch {
	case err != nil:
		return err
	case op == "remove":
		return at.remove()
	case value.Kind() == jsondoc.Absent:
		return errNoValue
	case op == "add", op == "move", op == "copy":
		return at.add(value)
	case op == "replace":
		return at.replace(value)
	case op == "test":
		return at.test(value)
	default:
		return errors.New("there is no such operation")
	}
}

func (a *applier) take(from string, remove bool) (jsondoc.Value, error) {
	at, err := a.find(from)
	if err != nil || !at.exists() {
		return jsondoc.Value{}, fmt.Errorf("from %q: %w", from, errMissing)
	}
	value, err := at.draft.Snapshot()
	if err != nil {
		return value, err
	}
	if a.room -= value.Size(); a.room < 0 {
		return value, jsondoc.ErrTooLarge
	}
	if remove {
		err = at.remove()
	}
	return value, err
}

// location is where a path leads. At the end of a list, there is no draft.
type location struct {
	draft *jsondoc.Draft
	// list is nil for the member of an object.
	list  *jsondoc.Draft
	index int
}

func (a *applier) find(path string) (location, error) {
	rest, rooted := strings.CutPrefix(path, "/")
	if !rooted {
		return location{}, errMissing
	}
	at := location{draft: a.root}
	for step := range strings.SplitSeq(rest, "/") {
		switch parent := at.draft; {
		case parent != nil && parent.Kind() == jsondoc.Object:
			if strings.Contains(step, "~") {
				step = pointerUnescaper.Replace(step)
			}
			at = location{draft: parent.Member(step)}
		case parent == nil || parent.Kind() != jsondoc.Array:
			return location{}, errMissing
		case step == "-":
			at = location{list: parent, index: parent.Len()}
		default:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index > parent.Len() {
				return location{}, errMissing
			}
			at = location{parent.Item(index), parent, index}
		}
	}
	return at, nil
}

func (l location) exists() bool { return l.draft != nil && l.draft.Kind() != jsondoc.Absent }

func (l location) add(value jsondoc.Value) error {
	if l.list == nil {
		return l.replace(value)
	}
	l.list.Insert(l.index, value)
	return nil
}

// replace adds a member that is missing, as the API server's library does.
func (l location) replace(value jsondoc.Value) error {
	if l.draft == nil {
		return errMissing
	}
	l.draft.Set(value)
	return nil
}

func (l location) remove() error {
	switch {
	case !l.exists():
		return errMissing
	case l.list != nil:
		l.list.Delete(l.index)
	default:
		l.draft.Set(jsondoc.Value{})
	}
	return nil
}

func (l location) test(want jsondoc.Value) error {
	if l.draft == nil {
		return errMissing
	}
	got, err := l.draft.Snapshot()
	switch {
	case err != nil:
		return err
	case !hasOneSpelling(want):
		return errUnsure
	case got.Equal(want):
		return nil
	default:
		return ErrTestFailed
	}
}

func hasOneSpelling(value jsondoc.Value) bool {
	for _, child := range value.Children() {
		if !hasOneSpelling(child) {
			return false
		}
	}
	return value.Kind() != jsondoc.Null && value.Kind() != jsondoc.Float
}
