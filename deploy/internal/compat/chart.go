package compat

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// schema is a JSON Schema: true, false or an object of keywords. Nil stands for true.
type schema = any

type chartRecord struct {
	// Defaults has the type of each value in values.yaml, by its path.
	Defaults map[string]string `json:"defaults"`
	// Schema is values.schema.json, with references filled in and without prose.
	Schema schema `json:"schema"`
}

// Chart is the surface of the values of the Helm chart in a folder.
func Chart(dir string) (Surface, error) {
	var values, root map[string]any
	for name, into := range map[string]*map[string]any{"values.yaml": &values, "values.schema.json": &root} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = yaml.Unmarshal(text, into)
		}
		if err != nil {
			return Surface{}, fmt.Errorf("reading %s: %w", name, err)
		}
	}
	resolved, err := resolve(root, root, nil)
	if err != nil {
		return Surface{}, err
	}
	current := chartRecord{Defaults: map[string]string{}, Schema: resolved}
	current.addDefaults("", values)
	record, err := yaml.Marshal(current)
	return Surface{Record: record, Breaks: current.breaks}, err
}

func (r chartRecord) addDefaults(path string, values map[string]any) {
	for name, value := range values {
		r.Defaults[path+"."+name] = typeOf(value)
		r.addDefaults(path+"."+name, object(value))
	}
}

func (r chartRecord) breaks(record []byte) ([]string, error) {
	var promised chartRecord
	if err := yaml.UnmarshalStrict(record, &promised); err != nil {
		return nil, err
	}
	breaks := refusals("", promised.Schema, r.Schema)
	for path, was := range promised.Defaults {
		if now, found := r.Defaults[path]; !found {
			breaks = append(breaks, path+": removed from values.yaml")
		} else if now != was && was != "null" {
			breaks = append(breaks, fmt.Sprintf("%s: changed from %s to %s in values.yaml", path, was, now))
		}
	}
	slices.Sort(breaks)
	return breaks, nil
}

// resolve returns what a schema demands. Within lists the references that led to it.
func resolve(s, root schema, within []string) (schema, error) {
	keywords, isObject := s.(map[string]any)
	if !isObject {
		return s, nil
	}
	if reference, found := keywords["$ref"].(string); found {
		target := root
		for step := range strings.SplitSeq(strings.TrimPrefix(reference, "#/"), "/") {
			target = object(target)[step]
		}
		if target == nil || slices.Contains(within, reference) {
			return nil, fmt.Errorf("$ref %q leads nowhere in the file, or to itself", reference)
		}
		return resolve(target, root, append(within, reference))
	}
	resolved := map[string]any{}
	for keyword, value := range keywords {
		var err error
		switch keyword {
		case "$schema", "$comment", "definitions", "title", "description", "default", "examples":
		case "properties", "patternProperties":
			members := map[string]any{}
			for name, member := range object(value) {
				if members[name], err = resolve(member, root, within); err != nil {
					break
				}
			}
			resolved[keyword] = members
		case "allOf", "anyOf", "oneOf":
			members := slices.Clone(list(value))
			for i := 0; i < len(members) && err == nil; i++ {
				members[i], err = resolve(members[i], root, within)
			}
			resolved[keyword] = members
		default:
			resolved[keyword], err = resolve(value, root, within)
		}
		if err != nil {
			return nil, err
		}
	}
	return resolved, nil
}

// refusals lists where the new schema drops a value, or may refuse what the old one took. It errs
// towards a refusal: a keyword that it cannot compare, such as a pattern, must stay as it is or go.
func refusals(path string, old, updated schema) (found []string) {
	if old == false {
		return nil
	}
	if updated == false {
		return []string{path + ": no longer allowed"}
	}
	was, now := object(old), object(updated)
	oldProperties, properties := object(was["properties"]), object(now["properties"])
	for name := range oldProperties {
		if _, kept := properties[name]; !kept {
			found = append(found, path+"."+name+": removed from the schema")
		}
	}
	for _, keyword := range slices.Sorted(maps.Keys(now)) {
		switch keyword {
		case "properties":
			for name, property := range properties {
				before, declared := oldProperties[name]
				if !declared {
					before = was["additionalProperties"]
				}
				found = append(found, refusals(path+"."+name, before, property)...)
			}
		case "additionalProperties", "items", "propertyNames":
			if _, isTuple := now[keyword].([]any); !isTuple {
				found = append(found, refusals(path+"["+keyword+"]", was[keyword], now[keyword])...)
				break
			}
			fallthrough
		default:
			if !noStricter(keyword, was[keyword], now[keyword]) {
				found = append(found, fmt.Sprintf("%s: %s changed from %v to %v", path, keyword, was[keyword], now[keyword]))
			}
		}
	}
	return found
}

func noStricter(keyword string, was, now any) bool {
	oldBound, bounded := was.(float64)
	bound, _ := now.(float64)
	switch keyword {
	case "type":
		allowed := list(now)
		if slices.Contains(allowed, "number") {
			allowed = append(slices.Clone(allowed), "integer")
		}
		return was != nil && subset(list(was), allowed)
	case "enum":
		return was != nil && subset(list(was), list(now))
	case "required":
		return subset(list(now), list(was))
	case "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties":
		return bounded && bound <= oldBound
	case "maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties":
		return bounded && bound >= oldBound
	}
	return reflect.DeepEqual(was, now)
}

func subset(part, whole []any) bool {
	return !slices.ContainsFunc(part, func(wanted any) bool {
		return !slices.ContainsFunc(whole, func(member any) bool { return reflect.DeepEqual(member, wanted) })
	})
}

func object(value any) map[string]any {
	members, _ := value.(map[string]any)
	return members
}

// list reads a keyword that takes one value or several.
func list(value any) []any {
	if items, isList := value.([]any); isList || value == nil {
		return items
	}
	return []any{value}
}

func typeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case float64:
		return "number"
	case bool:
		return "boolean"
	}
	return "null"
}
