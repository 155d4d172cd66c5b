package jsonpatch

import (
	"errors"
	"fmt"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// ApplyText returns an object before and after a patch, both of which are JSON.
func ApplyText(object, patch string) (before, after *jsondoc.Document, _ error) {
	operations, err := jsondoc.Parse(patch)
	if err != nil || operations.Root().Kind() != jsondoc.Array {
		return nil, nil, errors.Join(errors.New("it is no list of operations"), err)
	}
	if before, err = jsondoc.Parse(object); err != nil {
		return nil, nil, err
	}
	draft := jsondoc.NewDraft(before.Root())
	if err := Apply(draft, Read(operations.Root()), jsondoc.MaxGrowth); err != nil {
		return nil, nil, err
	}
	after, err = before.With(draft)
	return before, after, err
}

// Patched applies a decision's patch, which may be empty.
func Patched(object []byte, patch string) ([]byte, error) {
	if patch == "" {
		return object, nil
	}
	_, after, err := ApplyText(string(object), patch)
	if err != nil {
		return nil, fmt.Errorf("applying the rules' patch: %w", err)
	}
	return after.Root().AppendJSON(make([]byte, 0, after.Size())), nil
}
