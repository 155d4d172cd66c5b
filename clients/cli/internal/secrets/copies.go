package secrets

import (
	"encoding/json"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// HideCopies returns a mutated object without the values that rules copied into it. Strings that the
// original had stay: a Secret's "admin" is no reason to garble the user's own image name.
func (v *Values) HideCopies(original, mutated []byte) []byte {
	var before, after any
	if kjson.Unmarshal(original, &before) != nil || kjson.Unmarshal(mutated, &after) != nil {
		return []byte("{}")
	}
	written := map[string]bool{}
	mapStrings(before, func(text string) string {
		written[text] = true
		return text
	})
	copied := false
	mapStrings(after, func(text string) string {
		if written[text] {
			return text
		}
		hidden := v.Hide(text)
		copied = copied || hidden != text
		return hidden
	})
	if !copied {
		return mutated
	}
	text, _ := json.Marshal(after) // It came from JSON.
	return text
}

// mapStrings changes maps and lists in place.
func mapStrings(value any, change func(string) string) any {
	switch typed := value.(type) {
	case string:
		return change(typed)
	case []any:
		for i, item := range typed {
			typed[i] = mapStrings(item, change)
		}
	case map[string]any:
		for key, member := range typed {
			typed[key] = mapStrings(member, change)
		}
	}
	return value
}
