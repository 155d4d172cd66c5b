// Package objectdiff shows how two objects differ.
package objectdiff

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// Lines compares two JSON objects, and gives nothing if they are equal. The lines are YAML with a
// margin of "-", "+" or " ". They hold what differs, the keys that lead there, and list items' names.
func Lines(before, after []byte) []string {
	var old, current any
	if kjson.Unmarshal(before, &old) != nil || kjson.Unmarshal(after, &current) != nil {
		old, current = string(before), string(after)
	}
	var d differ
	d.value("", old, current)
	return d.lines
}

// Paint makes one of the lines inert, and colours it by its margin.
func Paint(palette terminal.Palette, line string) string {
	line = plaintext.Line(line)
	switch {
	case strings.HasPrefix(line, "-"):
		return palette.Bad(line)
	case strings.HasPrefix(line, "+"):
		return palette.Good(line)
	default:
		return line
	}
}

type differ struct{ lines []string }

// sameShape reports whether two values are best compared part by part.
func sameShape(old, current any) bool {
	oldValue, currentValue := reflect.ValueOf(old), reflect.ValueOf(current)
	kind := oldValue.Kind()
	return kind == currentValue.Kind() && (kind == reflect.Map || kind == reflect.Slice) && oldValue.Len() > 0 && currentValue.Len() > 0
}

func (d *differ) value(indent string, old, current any) {
	oldMap, isMap := old.(map[string]any)
	oldList, _ := old.([]any)
	switch {
	case reflect.DeepEqual(old, current):
	case !sameShape(old, current):
		d.emit("-", indent, old)
		d.emit("+", indent, current)
	case isMap:
		d.mapping(indent, oldMap, current.(map[string]any))
	default:
		d.list(indent, oldList, current.([]any))
	}
}

func (d *differ) mapping(indent string, old, current map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(current))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		oldValue, had := old[key]
		currentValue, has := current[key]
		if had == has && reflect.DeepEqual(oldValue, currentValue) {
			continue
		}
		if sameShape(oldValue, currentValue) {
			d.lines = append(d.lines, "  "+indent+key+":")
			if _, isList := oldValue.([]any); isList {
				d.value(indent, oldValue, currentValue)
			} else {
				d.value(indent+"  ", oldValue, currentValue)
			}
			continue
		}
		if had {
			d.emit("-", indent, map[string]any{key: oldValue})
		}
		if has {
			d.emit("+", indent, map[string]any{key: currentValue})
		}
	}
}

// list pairs items by name where they have one, so that an inserted container shows as just that.
func (d *differ) list(indent string, old, current []any) {
	for _, edit := range difflib.NewMatcher(identities(old), identities(current)).GetOpCodes() {
		removed, added := old[edit.I1:edit.I2], current[edit.J1:edit.J2]
		if len(removed) == len(added) {
			for i := range removed {
				d.item(indent, removed[i], added[i])
			}
			continue
		}
		if len(removed) > 0 {
			d.emit("-", indent, removed)
		}
		if len(added) > 0 {
			d.emit("+", indent, added)
		}
	}
}

func (d *differ) item(indent string, old, current any) {
	switch name := nameOf(old); {
	case reflect.DeepEqual(old, current):
	case name != "" && name == nameOf(current):
		d.lines = append(d.lines, "  "+indent+"- name: "+name)
		d.value(indent+"  ", old, current)
	default:
		d.emit("-", indent, []any{old})
		d.emit("+", indent, []any{current})
	}
}

func (d *differ) emit(margin, indent string, value any) {
	text, err := yaml.Marshal(value)
	if err != nil {
		// YAML has no spelling for some control characters that JSON carries.
		text, _ = json.Marshal(value)
	}
	for line := range bytes.Lines(text) {
		d.lines = append(d.lines, margin+" "+indent+strings.TrimSuffix(string(line), "\n"))
	}
}

func identities(items []any) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i] = nameOf(item); texts[i] == "" {
			text, _ := json.Marshal(item) // It came from JSON.
			texts[i] = "=" + string(text)
		}
	}
	return texts
}

func nameOf(item any) string {
	members, _ := item.(map[string]any)
	name, _ := members["name"].(string)
	return name
}
