package manifest

import (
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// FromJSON takes one object that a program sent. It keeps the text as it is, and knows no lines. Its error is an *Error.
func FromJSON(name, text string) (*Document, error) {
	parsed, err := jsondoc.Parse(text)
	if err != nil {
		return nil, &Error{File: name, Message: "invalid JSON: " + err.Error()}
	}
	root := parsed.Root()
	if root.Kind() != jsondoc.Object {
		return nil, &Error{File: name, Message: notAnObject}
	}
	if root.Member("items").Kind() != jsondoc.Absent {
		return nil, &Error{File: name, Field: "items", Message: "the object is a list: send each of its items by itself"}
	}
	header := map[string]any{"apiVersion": root.Member("apiVersion").Untyped(), "kind": root.Member("kind").Untyped()}
	if metadata := root.Member("metadata"); metadata.Kind() == jsondoc.Object {
		header["metadata"] = map[string]any{"name": metadata.Member("name").Untyped(), "namespace": metadata.Member("namespace").Untyped()}
	} else {
		header["metadata"] = metadata.Untyped()
	}
	document := &Document{File: name, JSON: []byte(text)}
	if mistake := document.identify(header); mistake != nil {
		mistake.File = name
		return nil, mistake
	}
	return document, nil
}
