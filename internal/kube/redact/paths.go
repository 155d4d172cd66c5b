package redact

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

// Path names values to redact.
type Path struct {
	// Kind is empty for objects of every kind.
	Kind  string
	Field fieldpath.Path
}

var kindPrefix = regexp.MustCompile(`^(?:([A-Za-z][A-Za-z0-9]*):)?((?s).*)$`)

// ParsePath reads "[KIND:]PATH", as in "Pod:spec.containers[*].env[*].value".
func ParsePath(text string) (Path, error) {
	parts := kindPrefix.FindStringSubmatch(text)
	field, err := fieldpath.Parse(parts[2])
	return Path{Kind: parts[1], Field: field}, err
}

// credentials are redacted always, even in an object that another one embeds.
var credentials = map[string][]fieldpath.Path{
	"Secret":       {{"data"}, {"stringData"}},
	"TokenRequest": {{"status", "token"}},
	"TokenReview":  {{"spec", "token"}},
}

// lastApplied holds a copy of the whole object.
var lastApplied = fieldpath.Path{"metadata", "annotations", corev1.LastAppliedConfigAnnotation}

// credentialsIn lists where a tree of unstructured JSON, which stands at the given place, keeps credentials.
func credentialsIn(tree any, at fieldpath.Path) (found []fieldpath.Path) {
	switch tree := tree.(type) {
	case map[string]any:
		// References to Secrets have this kind too, but nothing at these paths.
		kind, _ := tree["kind"].(string)
		for _, field := range credentials[kind] {
			found = append(found, slices.Concat(at, field))
		}
		for key, member := range tree {
			found = append(found, credentialsIn(member, append(at, key))...)
		}
	case []any:
		for i, item := range tree {
			found = append(found, credentialsIn(item, append(at, strconv.Itoa(i)))...)
		}
	}
	return found
}

// rewrite replaces each scalar at or below a path of unstructured JSON, in place. Keys stay.
func rewrite(tree any, path fieldpath.Path, replace func(scalar any) any) any {
	step, rest := fieldpath.Wildcard, path
	if len(path) > 0 {
		step, rest = path[0], path[1:]
	}
	switch tree := tree.(type) {
	case nil:
	case map[string]any:
		if step == fieldpath.Wildcard {
			for key, member := range tree {
				tree[key] = rewrite(member, rest, replace)
			}
		} else if member, has := tree[step]; has {
			tree[step] = rewrite(member, rest, replace)
		}
	case []any:
		if step == fieldpath.Wildcard {
			for i, item := range tree {
				tree[i] = rewrite(item, rest, replace)
			}
		} else if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(tree) {
			tree[i] = rewrite(tree[i], rest, replace)
		}
	default:
		if len(path) == 0 {
			return replace(tree)
		}
	}
	return tree
}
