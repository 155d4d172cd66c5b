package replay

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
)

// mutated applies a patch. One that does not apply, as in a record that was edited, gives a
// result that is equal to no object.
func mutated(object, patch string) []byte {
	result, err := jsonpatch.Patched([]byte(object), patch)
	if err != nil {
		return []byte(`"the patch does not apply"`)
	}
	return result
}

// divergingObjects returns the object after the recorded and the proposed patch, or nils if that is the same.
func divergingObjects(entry *traffic.Entry, again *rerun) (recorded, proposed []byte) {
	if entry.Decision.GetJsonPatch() == again.decision.GetJsonPatch() {
		return nil, nil
	}
	object := admissions.Text(entry.Admission.GetObject())
	recorded, proposed = mutated(object, entry.Decision.GetJsonPatch()), mutated(object, again.decision.GetJsonPatch())
	if parse(string(recorded)).Equal(parse(string(proposed))) {
		return nil, nil
	}
	return recorded, proposed
}

// rebase carries the difference between two mutations over to the object that was validated, which
// the API server and other webhooks had worked on too. It fails where they touched the same place.
func rebase(recorded, proposed []byte, validated jsondoc.Value) (object string, clean bool) {
	merged, clean := merge(defaulted(recorded), defaulted(proposed), validated.Untyped())
	text, err := json.Marshal(merged)
	return string(text), clean && err == nil
}

// defaulted does what the API server does after each patch.
func defaulted(text []byte) any {
	tree := parse(string(text)).Untyped()
	if object, isObject := tree.(map[string]any); isObject {
		_ = defaults.Apply(object) // An object that it refuses stays as it is.
	}
	return tree
}

// merge is a three-way merge of unstructured JSON, in which nil stands for an absent value.
func merge(base, ours, theirs any) (merged any, clean bool) {
	switch {
	case reflect.DeepEqual(base, ours) || reflect.DeepEqual(ours, theirs):
		return theirs, true
	case reflect.DeepEqual(base, theirs):
		return ours, true
	}
	if sides, all := allOf[map[string]any](base, ours, theirs); all {
		members := map[string]any{}
		for _, side := range sides {
			maps.Copy(members, side)
		}
		for key := range members {
			if members[key], clean = merge(sides[0][key], sides[1][key], sides[2][key]); !clean {
				return nil, false
			}
		}
		maps.DeleteFunc(members, func(_ string, member any) bool { return member == nil })
		return members, true
	}
	if sides, all := allOf[[]any](base, ours, theirs); all {
		return mergeLists(sides[0], sides[1], sides[2])
	}
	return nil, false
}

// allOf takes nil for an empty T.
func allOf[T any](values ...any) (typed []T, all bool) {
	for _, value := range values {
		one, is := value.(T)
		if !is && value != nil {
			return nil, false
		}
		typed = append(typed, one)
	}
	return typed, true
}

// mergeLists pairs items by name, as containers and volumes have one. What only they added comes last.
func mergeLists(base, ours, theirs []any) (merged any, clean bool) {
	byName := [3]map[string]any{{}, {}, {}}
	var order []string
	for side, list := range [][]any{ours, theirs, base} {
		for _, item := range list {
			members, _ := item.(map[string]any)
			name, _ := members["name"].(string)
			if name == "" {
				text, _ := json.Marshal(item) // It came from JSON.
				name = "=" + string(text)
			}
			if byName[side][name] != nil {
				return nil, false
			}
			if !slices.ContainsFunc(byName[:side], func(earlier map[string]any) bool { return earlier[name] != nil }) {
				order = append(order, name)
			}
			byName[side][name] = item
		}
	}
	items := []any{}
	for _, name := range order {
		// An item that one side took out is gone, with whatever the other did to it.
		inOurs, inTheirs, inBase := byName[0][name], byName[1][name], byName[2][name]
		if inBase != nil && (inOurs == nil || inTheirs == nil) {
			if name[0] == '=' && inOurs == nil && inTheirs == nil {
				return nil, false // Both may have changed it, each in its own way.
			}
			continue
		}
		item, clean := merge(inBase, inOurs, inTheirs)
		if !clean {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}
