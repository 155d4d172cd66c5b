package factquery

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

func projection(t testing.TB, texts ...string) (paths Projection) {
	t.Helper()
	for _, text := range texts {
		path, err := fieldpath.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return paths
}

func TestProjection(t *testing.T) {
	const (
		spec   = `"spec":{"managedFields":1,"list":[{"x":1,"y":2},null,{"y":3}],"map":{"k":{"x":1,"y":2},"l":{"x":3,"y":4}}}}`
		object = `{"kind":"Old","metadata":{"name":"a","managedFields":[{}],"annotations":{"a.b/c":"1","d":"2"}},` + spec
		start  = `{"apiVersion":"v1","kind":"Thing","metadata":{"name":"a"`
	)
	for name, test := range map[string]struct{ paths, want string }{
		"everything but managedFields": {"", `,"annotations":{"a.b/c":"1","d":"2"}},` + spec},
		"all of metadata":              {"metadata", `,"annotations":{"a.b/c":"1","d":"2"}}}`},
		"a key with dots":              {"metadata.annotations[a.b/c]", `,"annotations":{"a.b/c":"1"}}}`},
		"a path that is absent":        {"status.phase", `}}`},
		"list items keep their places": {"spec.list[2].x", `},"spec":{"list":[{"x":1},null,{}]}}`},
		"a wildcard and a key add up":  {"spec.map[*].x spec.map.l.y", `},"spec":{"map":{"k":{"x":1},"l":{"x":3,"y":4}}}}`},
		"the shorter path wins":        {"spec.map.k.x spec.map.k", `},"spec":{"map":{"k":{"x":1,"y":2}}}}`},
		"a path past a scalar":         {"spec.managedFields.deeper", `},"spec":{"managedFields":1}}`},
	} {
		t.Run(name, func(t *testing.T) {
			item, err := projection(t, strings.Fields(test.paths)...).Item("v1", "Thing", []byte(object))
			if err != nil {
				t.Fatal(err)
			}
			if got := item.JSON(); got != start+test.want {
				t.Errorf("got  %s\nwant %s", got, start+test.want)
			}
		})
	}
}

func TestProjectionIncludes(t *testing.T) {
	for _, test := range []struct {
		kept, wanted string
		includes     bool
	}{
		{"", "spec", true},
		{"spec", "", false},
		{"spec", "spec.a metadata.labels.b", true},
		{"spec.a", "spec", false},
		{"spec[*].a", "spec.b.a", true},
		{"spec.b.a", "spec[*].a", false},
	} {
		if projection(t, strings.Fields(test.kept)...).Includes(projection(t, strings.Fields(test.wanted)...)) != test.includes {
			t.Errorf("%q includes %q: want %v", test.kept, test.wanted, test.includes)
		}
	}
}

func FuzzProjection(f *testing.F) {
	f.Add(`{"metadata":{"name":"a"},"spec":{"list":[{"x":"\u003c"},[1]]}}`, "spec.list[*].x")
	f.Fuzz(func(t *testing.T, object, text string) {
		path, err := fieldpath.Parse(text)
		if err != nil {
			return
		}
		whole, err := Projection(nil).Item("v1", "Thing", []byte(object))
		if err != nil || whole.tooDeep {
			return
		}
		part, err := Projection{path}.Item("v1", "Thing", []byte(object))
		if err != nil {
			t.Fatal(err)
		}
		got, want := path.Scalars(part.Root()), path.Scalars(whole.Root())
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
