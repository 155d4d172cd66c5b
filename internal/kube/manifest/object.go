package manifest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// entry is a value that should be an object: a whole document, or an item of a list.
type entry struct {
	value   any
	outline *outline
	// later rebuilds the outline. Items have none: each keeps its part, so that a list is not parsed again for each.
	later func() *outline
	// inherited holds the repeated keys of the enclosing list itself.
	inherited []Duplicate
}

const notAnObject = "not a Kubernetes object: want a map with apiVersion and kind"

func (r reader) object(e entry) bool {
	object, isMap := e.value.(map[string]any)
	if !isMap {
		return r.fail(&Error{Line: e.outline.line, Message: notAnObject, untyped: true})
	}
	if isKustomization(r.file, object) {
		return true
	}
	document := &Document{File: r.file, Line: e.outline.line, outline: e.later}
	if e.later == nil {
		own := *e.outline
		document.outline = func() *outline { return &own }
	}
	if mistake := document.identify(object); mistake != nil {
		mistake.Line = document.LineOf(mistake.Field)
		mistake.untyped = isBlank(object["kind"]) && isBlank(object["apiVersion"])
		return r.fail(mistake)
	}
	// kubectl takes whatever has items for a list, whatever its kind, and sends only the items.
	if items, isList := object["items"]; isList {
		return r.list(document, items, e)
	}
	document.JSON = Encode(object)
	document.Duplicates = slices.Concat(e.inherited, e.outline.duplicates())
	return r.yield(document, nil)
}

func (r reader) list(list *Document, value any, e entry) bool {
	items, isList := value.([]any)
	if !isList && value != nil {
		return r.fail(&Error{Line: list.LineOf("items"), Field: "items", Message: "items must be a list of objects"})
	}
	outlines, inherited := e.outline.child("items"), e.inherited
	for _, member := range e.outline.children {
		if member.repeated {
			inherited = append(inherited, Duplicate{Field: member.key, Line: member.line})
		}
	}
	for i, item := range items {
		// The API server leaves the type out of a typed list's items.
		if object, isMap := item.(map[string]any); isMap && isBlank(object["kind"]) && isBlank(object["apiVersion"]) {
			object["apiVersion"], object["kind"] = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
		}
		place := outlines.child(strconv.Itoa(i))
		if place == nil {
			place = &outline{line: list.Line}
		}
		if !r.object(entry{value: item, outline: place, inherited: inherited}) {
			return false
		}
		items[i], inherited = nil, nil
	}
	return true
}

// Encode writes an object that was read from JSON in the form of Document.JSON.
func Encode(object map[string]any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // It came from JSON.
	return bytes.TrimSpace(text.Bytes())
}

func isBlank(value any) bool {
	return value == nil || value == ""
}

// identify fills in the type and the name.
func (d *Document) identify(object map[string]any) *Error {
	metadata, isMap := object["metadata"].(map[string]any)
	for _, header := range []struct {
		field    string
		value    any
		into     *string
		required bool
	}{
		{"apiVersion", object["apiVersion"], &d.APIVersion, true},
		{"kind", object["kind"], &d.Kind, true},
		{"metadata.namespace", metadata["namespace"], &d.Namespace, false},
		{"metadata.name", metadata["name"], &d.Name, false},
	} {
		text, isText := header.value.(string)
		switch {
		case header.required && isBlank(header.value):
			return &Error{Field: header.field, Message: "not a Kubernetes object: " + header.field + " is missing" + whatElse(d.File, object)}
		case !isText && header.value != nil:
			return &Error{Field: header.field, Message: header.field + " must be a string; put it in quotes"}
		}
		*header.into = text
	}
	if !isMap && object["metadata"] != nil {
		return &Error{Field: "metadata", Message: "metadata must be a map"}
	}
	return nil
}
