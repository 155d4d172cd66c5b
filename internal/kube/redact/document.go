package redact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Document is an object whose redacted values have been blanked.
type Document struct {
	// Tree is nil if there is no object, or none that parses.
	Tree map[string]any
	// Changed says that Tree has lost something that the object had.
	Changed bool
	// credentials and asked are where it keeps values to redact: always, and by flag.
	credentials, asked []fieldpath.Path
}

// MayHold rules out most objects without parsing them. The kind may be empty.
func MayHold(text, kind string, paths []Path) bool {
	return credentials[kind] != nil || strings.Contains(text, `Secret"`) || strings.Contains(text, `TokenRe`) ||
		kind == "" && strings.Contains(text, `\u`) ||
		slices.ContainsFunc(paths, func(path Path) bool { return kind == "" || path.appliesTo(kind) })
}

func (p Path) appliesTo(kind string) bool { return p.Kind == "" || strings.EqualFold(p.Kind, kind) }

// Open parses an object and blanks its values. It takes the kind that the request or the query gives,
// since a list's items name none.
func (r *Redactor) Open(text, kind string) *Document {
	opened := r.open(text, kind)
	r.blankLastApplied(opened, kind)
	return opened
}

// OpenPart is Open for a sparse copy of another document, such as what a patch adds to it.
func (r *Redactor) OpenPart(tree map[string]any, of *Document, kind string) *Document {
	opened := &Document{Tree: tree, credentials: append(credentialsIn(tree, nil), of.credentials...), asked: of.asked}
	r.blank(opened)
	r.blankLastApplied(opened, kind)
	return opened
}

func (r *Redactor) open(text, kind string) *Document {
	tree := parse(text)
	if tree == nil {
		// What cannot be read cannot be cleared either.
		return &Document{Changed: text != ""}
	}
	opened := &Document{Tree: tree, credentials: append(credentialsIn(tree, nil), credentials[kind]...)}
	ownKind, _ := tree["kind"].(string)
	for _, path := range r.Paths {
		if path.appliesTo(cmp.Or(kind, ownKind)) {
			opened.asked = append(opened.asked, path.Field)
		}
	}
	r.blank(opened)
	return opened
}

// parse gives nil for anything but a JSON object.
func parse(text string) (tree map[string]any) {
	if parsed, err := jsondoc.Parse(text); err == nil {
		tree, _ = parsed.Root().Untyped().(map[string]any)
	}
	return tree
}

// blank replaces the values at the document's paths.
func (r *Redactor) blank(d *Document) {
	take := func(paths []fieldpath.Path, into ...*redactedValues) {
		for _, path := range paths {
			rewrite(d.Tree, path, func(scalar any) any {
				if scalar == "" || scalar == Placeholder {
					return scalar
				}
				for _, values := range into {
					values.add(fmt.Sprint(scalar))
				}
				d.Changed = true
				return Placeholder
			})
		}
	}
	take(d.credentials, &r.credentials, &r.all)
	take(d.asked, &r.all)
}

// blankLastApplied also takes the values that only the annotation still has.
func (r *Redactor) blankLastApplied(d *Document, kind string) {
	rewrite(d.Tree, lastApplied, func(scalar any) any {
		text, _ := scalar.(string)
		if applied := r.open(text, kind); applied.Changed && applied.Tree != nil || d.Changed || credentials[kind] != nil {
			d.Changed = true
			return Placeholder
		}
		return scalar
	})
}

// EachText rewrites the strings into which a value could have been copied. What identifies the object stays.
func (d *Document) EachText(edit func(string) string) {
	replace := func(scalar any) any {
		text, isText := scalar.(string)
		if !isText {
			return scalar
		}
		edited := edit(text)
		d.Changed = d.Changed || edited != text
		return edited
	}
	for key, member := range d.Tree {
		switch key {
		case "apiVersion", "kind":
		case "metadata":
			rewrite(member, fieldpath.Path{"labels"}, replace)
			rewrite(member, fieldpath.Path{"annotations"}, replace)
		default:
			d.Tree[key] = rewrite(member, nil, replace)
		}
	}
}

// LostLabels reports whether any label was redacted.
func (d *Document) LostLabels() (lost bool) {
	rewrite(d.Tree, fieldpath.Path{"metadata", "labels"}, func(scalar any) any {
		text, _ := scalar.(string)
		lost = lost || strings.Contains(text, Placeholder)
		return scalar
	})
	return lost
}

// JSON returns what is left of the object.
func (d *Document) JSON() string {
	text, _ := json.Marshal(d.Tree, json.Deterministic(true)) // It was parsed from JSON.
	return string(text)
}
