package celgen

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
)

// Object returns JSON data whose fields usually, but not always, hold the type that expressions expect.
func Object(random *rand.Rand) map[string]any { return object(random, 2) }

func object(random *rand.Rand, depth int) map[string]any {
	members := map[string]any{"n": nil, "q": pick(random, "1", "0.25Gi", "1.5", "268435456")}
	names := []string{"b", "i", "d", "s", "x", "m", "l", "lb", "li", "ld", "ls", "ll", "lm"}
	for _, name := range names {
		switch roll := random.IntN(30); {
		case roll == 0 || depth <= 0 && roll < 24:
		case roll == 1:
			members[name] = value(random, "x", depth)
		default:
			members[name] = value(random, name, depth)
		}
	}
	return members
}

// value returns data of the type that a field's name spells.
func value(random *rand.Rand, name string, depth int) any {
	if name == "" || name == "x" {
		name = pick(random, "b", "i", "d", "s", "n", "l", "m")
	}
	switch {
	case name == "b":
		return random.IntN(2) == 0
	case name == "i":
		return json.Number(pick(random, integers...))
	case name == "d":
		return json.Number(pick(random, doubles...))
	case name == "s":
		return pick(random, texts...)
	case name == "m" && depth > 0:
		return object(random, depth-1)
	case name == "m":
		return map[string]any{}
	case name[0] == 'l':
		count := random.IntN(4)
		if depth == 2 && random.IntN(6) == 0 {
			count = 70
		}
		items := make([]any, count)
		for i := range items {
			items[i] = value(random, name[1:], depth-2)
		}
		return items
	default:
		return nil
	}
}

// Mutate returns a copy of JSON data in which about one value in oneIn is dropped, repeated or replaced.
func Mutate(random *rand.Rand, data any, oneIn int) any {
	if random.IntN(oneIn) == 0 {
		switch data := data.(type) {
		case bool:
			return !data
		case []any:
			return pick(random, slices.Concat(data, data), []any{})
		case string:
			return pick[any](random, pick(random, texts...), data+pick(random, texts...), value(random, "x", 0))
		default:
			return value(random, "x", 0)
		}
	}
	switch data := data.(type) {
	case []any:
		items := make([]any, len(data))
		for i, item := range data {
			items[i] = Mutate(random, item, oneIn)
		}
		return items
	case map[string]any:
		members := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if random.IntN(oneIn) > 0 {
				members[key] = Mutate(random, data[key], oneIn)
			}
		}
		return members
	default:
		return data
	}
}
