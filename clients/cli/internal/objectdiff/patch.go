package objectdiff

import (
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// Apply applies a decision's JSON patch, which may be empty, with the library that the API server uses.
func Apply(object []byte, patch string) (patched []byte, err error) {
	if patch == "" {
		return object, nil
	}
	// The library panics on some malformed patches, which an edited log can hold.
	defer func() {
		if recover() != nil {
			patched, err = nil, errors.New("applying the rules' patch: it is malformed")
		}
	}()
	operations, err := jsonpatch.DecodePatch([]byte(patch))
	if err == nil {
		patched, err = operations.Apply(object)
	}
	if err != nil {
		return nil, fmt.Errorf("applying the rules' patch: %w", err)
	}
	return patched, nil
}
