package jsonpatch_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	applier "gopkg.in/evanphx/json-patch.v4"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
)

func parse(t *testing.T, text []byte) jsondoc.Value {
	t.Helper()
	document, err := jsondoc.Parse(string(text))
	if err != nil {
		t.Fatal(err)
	}
	return document.Root()
}

// roundTrip applies the patch with the library that the API server uses, and returns its length.
func roundTrip(t *testing.T, from, to []byte) int {
	t.Helper()
	operations := jsonpatch.Diff(parse(t, from), parse(t, to))
	text := jsonpatch.Text(operations)
	patch, err := applier.DecodePatch([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if patched, err := patch.Apply(from); err != nil || !parse(t, patched).Equal(parse(t, to)) {
		t.Fatalf("from %s\nto %s\npatch %s\ngave %s, %v", from, to, text, patched, err)
	}
	return len(operations)
}

func TestKnownPatches(t *testing.T) {
	for name, c := range map[string]struct {
		from, to   string
		operations int
	}{
		"two removals from one list": {`{"l":["a","b","c","d"]}`, `{"l":["b","d"]}`, 3},
		"insertion at the front":     {`{"l":[{"a":1},{"b":2}]}`, `{"l":[{"c":3},{"a":1},{"b":2}]}`, 1},
		"a key with / and ~":         {`{"m":{}}`, `{"m":{"example.com/a~1b":"x"}}`, 1},
		"null is a value":            {`{"a":1}`, `{"a":null,"b":null}`, 2},
		"order of members":           {`{"a":1,"b":2}`, `{"b":2,"a":1}`, 0},
	} {
		if got := roundTrip(t, []byte(c.from), []byte(c.to)); got != c.operations {
			t.Errorf("%s: %d operations, want %d", name, got, c.operations)
		}
	}
}

type generator struct{ *rand.Rand }

func (g generator) key() string {
	keys := []string{"a", "b", "c", "a/b", "~", "~1", "-", "0", "é\n"}
	return keys[g.IntN(len(keys))]
}

func (g generator) value(depth int) any {
	switch choice := g.IntN(4); {
	case depth > 0 && choice == 0:
		items := []any{}
		for range g.IntN(5) {
			items = append(items, g.value(depth-1))
		}
		return items
	case depth > 0 && choice <= 2:
		members := map[string]any{}
		for range g.IntN(5) {
			members[g.key()] = g.value(depth - 1)
		}
		return members
	default:
		scalars := []any{nil, true, int64(1<<53 + 1), int64(1 << 53), 0.5, "", "x"}
		return scalars[g.IntN(len(scalars))]
	}
}

// edited drops, adds and replaces things anywhere in a value.
func (g generator) edited(value any) any {
	switch container := value.(type) {
	case []any:
		items := []any{}
		for _, item := range container {
			if g.IntN(5) == 0 {
				items = append(items, g.value(2))
			}
			if g.IntN(4) > 0 {
				items = append(items, g.edited(item))
			}
		}
		return items
	case map[string]any:
		members := map[string]any{g.key(): g.value(2)}
		for _, key := range slices.Sorted(maps.Keys(container)) {
			if g.IntN(5) > 0 {
				members[key] = g.edited(container[key])
			}
		}
		return members
	}
	if g.IntN(3) == 0 {
		return g.value(1)
	}
	return value
}

func TestPatchAppliedToTheOriginalGivesTheMutatedObject(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	encode := func(value any) []byte {
		text, err := json.Marshal(map[string]any{"spec": value})
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for range 2000 {
		original := g.value(4)
		roundTrip(t, encode(original), encode(g.edited(original)))
	}
}

func TestLongKeyAboveALongListIsNotCopiedForEachItem(t *testing.T) {
	text := []byte(`{"` + strings.Repeat("k", 100_000) + `":[` + strings.Repeat("0,", 10_000) + `0]}`)
	from, to := parse(t, text), parse(t, text)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	patch := jsonpatch.Diff(from, to)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; len(patch) > 0 || allocated > 20*uint64(len(text)) {
		t.Errorf("%d operations, and %d bytes allocated for %d of JSON", len(patch), allocated, len(text))
	}
}
