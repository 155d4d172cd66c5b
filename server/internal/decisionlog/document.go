package decisionlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// document is one object of a record, opened for redaction.
type document struct {
	// tree is nil if there is no object, or none that parses.
	tree map[string]any
	// credentials and asked are where it keeps values to redact: always, and by flag.
	credentials, asked []fieldpath.Path
	changed            bool
}

// mayHoldRedacted rules out most objects without parsing them. The kind may be empty.
func mayHoldRedacted(text, kind string, paths []Path) bool {
	return credentials[kind] != nil || strings.Contains(text, `Secret"`) || strings.Contains(text, `TokenRe`) ||
		kind == "" && strings.Contains(text, `\u`) ||
		slices.ContainsFunc(paths, func(path Path) bool { return kind == "" || path.appliesTo(kind) })
}

func (p Path) appliesTo(kind string) bool { return p.Kind == "" || strings.EqualFold(p.Kind, kind) }

// openDocument takes the kind that the request or the query gives, since a list's items name none.
func openDocument(text, kind string, paths []Path) *document {
	parsed, err := jsondoc.Parse(text)
	if err != nil || parsed.Root().Kind() != jsondoc.Object {
		// What cannot be read cannot be cleared either.
		return &document{changed: text != ""}
	}
	opened := &document{}
	opened.tree, _ = parsed.Root().Untyped().(map[string]any)
	opened.credentials = append(credentialsIn(opened.tree, nil), credentials[kind]...)
	for _, path := range paths {
		if path.appliesTo(cmp.Or(kind, parsed.Root().Member("kind").Text())) {
			opened.asked = append(opened.asked, path.Field)
		}
	}
	return opened
}

// harvest holds the values taken out of a record.
type harvest struct {
	// Copies of credentials are sought everywhere. Values redacted by flag are often as plain as
	// "true", so their copies are sought only in what rules wrote.
	credentials, all hidden
}

// blank replaces the values at the document's paths.
func (d *document) blank(taken *harvest) {
	take := func(paths []fieldpath.Path, into ...*hidden) {
		for _, path := range paths {
			rewrite(d.tree, path, func(scalar any) any {
				if scalar == "" || scalar == record.Placeholder {
					return scalar
				}
				for _, values := range into {
					values.add(fmt.Sprint(scalar))
				}
				d.changed = true
				return record.Placeholder
			})
		}
	}
	take(d.credentials, &taken.credentials, &taken.all)
	take(d.asked, &taken.all)
}

// blankLastApplied also takes the values that only the annotation still has.
func (d *document) blankLastApplied(kind string, paths []Path, taken *harvest) {
	rewrite(d.tree, lastApplied, func(scalar any) any {
		text, _ := scalar.(string)
		applied := openDocument(text, kind, paths)
		applied.blank(taken)
		if applied.changed && applied.tree != nil || d.changed || credentials[kind] != nil {
			d.changed = true
			return record.Placeholder
		}
		return scalar
	})
}

// eachText rewrites the strings into which a value could have been copied. What identifies the object stays.
func (d *document) eachText(edit func(string) string) {
	replace := func(scalar any) any {
		text, isText := scalar.(string)
		if !isText {
			return scalar
		}
		edited := edit(text)
		d.changed = d.changed || edited != text
		return edited
	}
	for key, member := range d.tree {
		switch key {
		case "apiVersion", "kind":
		case "metadata":
			rewrite(member, fieldpath.Path{"labels"}, replace)
			rewrite(member, fieldpath.Path{"annotations"}, replace)
		default:
			d.tree[key] = rewrite(member, nil, replace)
		}
	}
}

func (d *document) lostLabels() (lost bool) {
	rewrite(d.tree, fieldpath.Path{"metadata", "labels"}, func(scalar any) any {
		text, _ := scalar.(string)
		lost = lost || strings.Contains(text, record.Placeholder)
		return scalar
	})
	return lost
}

func (d *document) object() *gavelv1.Object { return gavelv1.JSONObject(encode(d.tree)) }

func encode[T any](tree T) string {
	text, _ := json.Marshal(tree, json.Deterministic(true)) // It was parsed from JSON.
	return string(text)
}
