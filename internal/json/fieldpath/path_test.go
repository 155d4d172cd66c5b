package fieldpath_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

func TestVisit(t *testing.T) {
	document, err := jsondoc.Parse(`{"labels":{"example.com/a":"x","b":true},"rules":[{"host":"h"},{"host":null},{"host":80}]}`)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"rules[*].host":           "rules[0].host=h rules[2].host=80",
		"rules[2].host":           "rules[2].host=80",
		"rules[3].host":           "",
		"labels[example.com/a]":   "labels[example.com/a]=x",
		`labels["example.com/a"]`: "labels[example.com/a]=x",
		"labels.*":                "labels[example.com/a]=x labels.b=true",
	} {
		path, err := fieldpath.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		var visited []string
		path.Visit(document.Root(), func(field string, value jsondoc.Value) {
			scalar, _ := value.ScalarText()
			visited = append(visited, field+"="+scalar)
		})
		if got := strings.Join(visited, " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestMalformedPaths(t *testing.T) {
	for _, text := range []string{"", ".a", "a.", "a..b", "a[", "a[]", "a[0]b"} {
		if path, err := fieldpath.Parse(text); err == nil {
			t.Errorf("%q was read as %q", text, path)
		}
	}
}

// FuzzParse checks that a path means the same with every step in brackets.
func FuzzParse(f *testing.F) {
	f.Add("spec.rules[*].host")
	f.Add(`metadata.labels["a.b/c"]`)
	f.Fuzz(func(t *testing.T, text string) {
		path, err := fieldpath.Parse(text)
		if err != nil || strings.ContainsAny(strings.Join(path, ""), `]"'`) {
			return
		}
		if again, err := fieldpath.Parse("[" + strings.Join(path, "][") + "]"); err != nil || !slices.Equal(path, again) {
			t.Fatalf("%q is %q, but in brackets %q, %v", text, path, again, err)
		}
	})
}
