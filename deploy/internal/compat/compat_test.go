package compat

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// edit replaces text in the files of a fixture. Breaks lists parts of the refusal; with none, the edit is compatible.
type edit struct {
	replace []string
	breaks  []string
}

func readEdited(t *testing.T, read func(string) (Surface, error), files map[string]string, replace ...string) Surface {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(strings.NewReplacer(replace...).Replace(text)), 0o644))
	}
	surface, err := read(dir)
	must(t, err)
	return surface
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect updates the old record: a break must be named and leave it alone, and anything else must extend it.
func expect(t *testing.T, old, edited Surface, breaks []string) {
	t.Helper()
	if bytes.Equal(old.Record, edited.Record) {
		t.Fatal("the edit does not show in the record")
	}
	file, want := filepath.Join(t.TempDir(), "record"), old.Record
	must(t, os.WriteFile(file, old.Record, 0o644))
	for _, update := range []bool{false, true} {
		err := edited.Check(file, update)
		if len(breaks) == 0 {
			must(t, err)
			if update {
				want = edited.Record
			}
		}
		for _, part := range breaks {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("got %v, want a refusal with %q", err, part)
			}
		}
		if got, _ := os.ReadFile(file); !bytes.Equal(got, want) {
			t.Errorf("with update=%t the record is\n%s\nwant\n%s", update, got, want)
		}
	}
}

func TestAMissingRecordIsAnError(t *testing.T) {
	if err := Commands(&cobra.Command{Use: "tool"}).Check(filepath.Join(t.TempDir(), "absent"), true); err == nil {
		t.Error("the check passed")
	}
}

var goModule = map[string]string{
	"go.mod": "module example.com/m\ngo 1.26\n",
	"a/a.go": `package a
import "example.com/m/internal/hidden"
const Limit, Share = 4, 0.5
type Problem struct { File string; Line int }
func (p Problem) String() string { return "" }
type Module interface { Name() string }
type Key struct { private int }
type Outer struct { hidden.Inner }
func Lint(path string) []Problem { return nil }
func Open() *hidden.Handle { return nil }
func First[T any](items ...T) {}
`,
	"b/b.go": `package b
import _ "example.com/m/internal/hidden"
type Problem struct { File  string }
`,
	"internal/hidden/hidden.go": `package hidden
type Inner struct { Depth int }
type Handle struct{}
func (*Handle) Close() {}
func Unused() {}
//end
`,
}

func TestGoAPI(t *testing.T) {
	old := readEdited(t, GoAPI, goModule)
	for name, c := range map[string]edit{
		"additions and a renamed internal type": {replace: []string{"Line int", "Line, Column int", "func Lint", "func New() {}\nfunc Lint", "Handle", "File"}},
		"two types become aliases of one": {replace: []string{
			"type Problem struct { File string; Line int }", "type Problem = hidden.Problem", `func (p Problem) String() string { return "" }`, "",
			"import _", "import", "type Problem struct { File  string }", "type Problem = hidden.Problem",
			"//end", `type Problem struct { File, Field string; Line int }; func (Problem) String() string { return "" }`,
		}},
		"an alias of a type that lacks a field": {
			[]string{"import _", "import", "type Problem struct { File  string }", "type Problem = hidden.Inner"}, []string{"B_Problem.File: removed"},
		},
		"breaks": {
			[]string{
				"4, 0.5", "4, 0.25", "Line int", "Line int64", "(p Problem)", "(p *Problem)", "Name() string", "Name() string; Kind() string",
				"private int", "private []int", "Depth", "Height", "path string", "paths ...string", "Close", "Stop", "T any", "T comparable",
				"package b", "package main\n", "type Problem struct { File  string }", "func main() {}",
			},
			[]string{
				"A_Share: value changed", "A_Problem.Line: changed", "A_Problem.String: removed", "A_Module.Kind: added", "A_Key: old is comparable",
				"A_Outer.Depth: removed", "A_Lint: changed", "Handle).Close: removed", "A_First: changed", "B: removed",
			},
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, old, readEdited(t, GoAPI, goModule, c.replace...), c.breaks) })
	}
	t.Run("the record ignores the checkout, comments, lines and private names", func(t *testing.T) {
		edited := readEdited(t, GoAPI, goModule, "func Lint(path", "\n\n// Lint lints.\nfunc Lint(file", "private", "secret", "Unused", "Spare")
		if !bytes.Equal(old.Record, edited.Record) {
			t.Errorf("got\n%s\nwant\n%s", edited.Record, old.Record)
		}
	})
}

var chart = map[string]string{
	"values.yaml": "port: 443\nlevel: info\nresources: {cpu: 100m}\n",
	"values.schema.json": `{"additionalProperties": false, "properties": {
		"port": {"$ref": "#/definitions/port"}, "level": {"enum": ["info", "warn"]}, "resources": {"type": "object"},
		"names": {"type": "array", "items": {"type": "string", "pattern": "^a"}}
	}, "definitions": {"port": {"type": "integer", "minimum": 1, "maximum": 500}}}`,
}

func TestChart(t *testing.T) {
	old := readEdited(t, Chart, chart)
	for name, c := range map[string]edit{
		"a new value":           {replace: []string{"port: 443", "port: 443\ndebug: true", `"level":`, `"debug": {"type": "boolean"}, "level":`}},
		"looser limits":         {replace: []string{"500", "600", `"warn"`, `"warn", "error"`, `"integer"`, `["number", "string"]`, `, "pattern": "^a"`, ""}},
		"a renamed value":       {[]string{"level", "logLevel"}, []string{".level: removed from the schema", ".level: removed from values.yaml"}},
		"a default's type":      {[]string{"100m", "[1]"}, []string{".resources.cpu: changed from string to array"}},
		"a type in a reference": {[]string{`"integer"`, `"string"`}, []string{".port: type changed"}},
		"tighter bounds":        {[]string{"500", "499", `"minimum": 1`, `"minimum": 2`}, []string{".port: maximum", ".port: minimum"}},
		"fewer choices":         {[]string{`, "warn"`, ""}, []string{".level: enum"}},
		"another pattern":       {[]string{"^a", "^b"}, []string{".names[items]: pattern"}},
		"an open object narrows": {
			[]string{`"object"`, `"object", "additionalProperties": false, "required": ["cpu"], "properties": {"cpu": {"type": "string"}}`},
			[]string{".resources[additionalProperties]: no longer allowed", ".resources: required", ".resources.cpu: type"},
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, old, readEdited(t, Chart, chart, c.replace...), c.breaks) })
	}
}

func TestCommands(t *testing.T) {
	build := func(change func(check *cobra.Command)) Surface {
		root, check := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "check PATH", Aliases: []string{"c"}}
		check.Flags().StringP("limit", "l", "1", "")
		root.AddCommand(check)
		change(check)
		return Commands(root)
	}
	for name, c := range map[string]struct {
		change func(*cobra.Command)
		breaks []string
	}{
		"a new flag":             {change: func(c *cobra.Command) { c.Flags().Bool("quiet", false, "") }},
		"a rename with an alias": {change: func(c *cobra.Command) { c.Use, c.Aliases = "judge", []string{"check", "c"} }},
		"a flag moves to the parent": {change: func(c *cobra.Command) {
			c.ResetFlags()
			c.Parent().PersistentFlags().StringP("limit", "l", "1", "")
		}},
		"a rename":        {func(c *cobra.Command) { c.Use = "judge" }, []string{"tool check: removed"}},
		"a lost alias":    {func(c *cobra.Command) { c.Aliases = nil }, []string{"tool c: removed"}},
		"a lost flag":     {(*cobra.Command).ResetFlags, []string{"tool check --limit string"}},
		"a new shorthand": {func(c *cobra.Command) { c.Flag("limit").Shorthand = "n" }, []string{"--limit shorthand -l"}},
		"a new default":   {func(c *cobra.Command) { c.Flag("limit").DefValue = "2" }, []string{`default="1"`}},
		"a new type":      {func(c *cobra.Command) { c.ResetFlags(); c.Flags().IntP("limit", "l", 1, "") }, []string{"--limit string"}},
		"a flag required": {func(c *cobra.Command) { _ = c.MarkFlagRequired("limit") }, []string{"tool check requires --limit"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, build(func(*cobra.Command) {}), build(c.change), c.breaks) })
	}
}
