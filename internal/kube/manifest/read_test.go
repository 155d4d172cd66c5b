package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const header = "apiVersion: v1\nkind: Pod\n"

func yamlPod(name string) string { return header + "metadata: {name: " + name + "}\n" }

func jsonPod(name string) string {
	return `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"` + name + `"}}`
}

// summary gives "source kind name" for each document, and the text of each error.
func summary(documents func(func(*Document, error) bool)) []string {
	var lines []string
	for document, err := range documents {
		if err != nil {
			lines = append(lines, err.Error())
		} else {
			lines = append(lines, document.Source()+" "+document.Kind+" "+document.Name)
		}
	}
	return lines
}

func readAll(t testing.TB, text string) []*Document {
	t.Helper()
	var documents []*Document
	for document, err := range Read("f", strings.NewReader(text)) {
		if err != nil {
			t.Fatal(err)
		}
		documents = append(documents, document)
	}
	return documents
}

func TestRead(t *testing.T) {
	bomb := header + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	nested := func(depth int) string { return strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) }
	const deepJSON = `{"apiVersion":"v1","kind":"Pod","a":`
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"an empty file": {"", nil},
		"helm output":   {"---\n# Source: a\n---\n\n--- # b\n# Source: c\n" + yamlPod("a") + "---\nnull\n---", []string{"f:7 Pod a"}},
		"JSON in a row": {jsonPod("a") + jsonPod("b") + "\n\n " + jsonPod("c") + "\n---\n" + yamlPod("d"), []string{"f:1 Pod a", "f:1 Pod b", "f:3 Pod c", "f:5 Pod d"}},
		"each item of a List": {
			"apiVersion: v1\nkind: List\nitems:\n- " + jsonPod("good") + "\n- 7\n- " + jsonPod("bad"),
			[]string{"f:4 Pod good", "f:5: not a Kubernetes object: want a map with apiVersion and kind", "f:6 Pod bad"},
		},
		"a typed list":        {`{"apiVersion":"v1","kind":"PodList","items":[` + "\n{},\n" + jsonPod("b") + "]}", []string{"f:2 Pod ", "f:3 Pod b"}},
		"an empty List":       {"{apiVersion: v1, kind: List, items: null}", nil},
		"items of no list":    {header + "items: 1", []string{"f:3: items must be a list of objects"}},
		"no kind":             {"\napiVersion: v1\n---\n" + yamlPod("a"), []string{"f:2: not a Kubernetes object: kind is missing", "f:4 Pod a"}},
		"a name of no string": {yamlPod("no"), []string{"f:3: metadata.name must be a string; put it in quotes"}},
		"a tab":               {"---\n" + header + "spec:\n\ta: 1\n---\n" + yamlPod("a"), []string{"f:5: invalid YAML: found character that cannot start any token; indent with spaces, not tabs", "f:7 Pod a"}},
		"a Markdown fence":    {"```yaml\n" + header, []string{"f:1: invalid YAML: found character that cannot start any token; remove the Markdown fence"}},
		"bad indentation":     {header + "spec:\n    a: 1\n  b: 2\nc: 3\n", []string{"f:5: invalid YAML: did not find expected key"}},
		"broken JSON":         {`{"a": "b"` + "\n" + jsonPod("a"), []string{"f:1: invalid JSON or YAML: did not find expected ',' or '}'", "f:2 Pod a"}},
		"text after ---":      {yamlPod("a") + "--- x\n", []string{"f:1 Pod a", `f:4: only a comment may follow "---" on its line`}},
		"an alias to itself":  {header + "a: &a [*a]", []string{"f:3: an anchor's value contains itself"}},
		"an alias bomb":       {bomb, []string{"f:10: with its aliases expanded, " + tooLarge}},
		"a bomb of long text": {header + "a: &a " + strings.Repeat("x", 1<<17) + "\nb: [" + strings.Repeat("*a,", 300) + "]", []string{"f:4: with its aliases expanded, " + tooLarge}},
		"deepest YAML":        {header + "a: " + nested(MaxDepth), []string{"f:1 Pod "}},
		"too deep YAML":       {header + "a: " + nested(MaxDepth+1), []string{"f:3: " + tooDeep}},
		"deepest JSON":        {deepJSON + nested(MaxDepth) + "}", []string{"f:1 Pod "}},
		"too deep JSON":       {deepJSON + nested(MaxDepth+1) + "}", []string{"f:1: " + tooDeep}},
		"far too deep JSON":   {deepJSON + nested(20000) + "}", []string{"f:1: " + tooDeep}},
		"too large":           {strings.Repeat("x", MaxDocumentBytes) + "\n---\n" + yamlPod("a"), []string{"f:1: " + tooLarge, "f:3 Pod a"}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, summary(Read("f", strings.NewReader(test.text)))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTextThatKubectlIgnoresIsReported(t *testing.T) {
	got := summary(Read("f", strings.NewReader(yamlPod("a")+"...\n"+yamlPod("b"))))
	if len(got) != 2 || got[0] != "f:1 Pod a" || !strings.Contains(got[1], "kubectl would ignore it") {
		t.Errorf("got %q", got)
	}
}

func TestErrorsNameInvisibleCauses(t *testing.T) {
	withCR := strings.NewReplacer("\n", "\r").Replace
	for text, cause := range map[string]string{
		"apiVersion:\u00a0v1\nkind: Pod\n":                "no-break spaces",
		header + "spec:\n\u00a0 a\nb: 1\n":                "no-break spaces",
		"// exported\n{\n  \"kind\": \"Pod\"\n}\n":        "JSON has no comments",
		"{\n  \"a\": 1, // one\n  \"kind\": \"Pod\"\n}\n": "JSON has no comments",
		withCR(yamlPod("a") + "---\n" + yamlPod("b")):     "carriage return",
		withCR("---\n# Source: a.yaml\n" + yamlPod("a")):  "carriage return",
	} {
		if got := strings.Join(summary(Read("f", strings.NewReader(text))), "\n"); !strings.Contains(got, cause) {
			t.Errorf("%q gave %q, which lacks %q", text, got, cause)
		}
	}
}

func TestFailedReadIsNotAShorterDocument(t *testing.T) {
	input := io.MultiReader(strings.NewReader(yamlPod("a")+"---\n"+header), iotest.ErrReader(errors.New("disk failed")))
	if diff := cmp.Diff([]string{"f:1 Pod a", "f: disk failed"}, summary(Read("f", input))); diff != "" {
		t.Error(diff)
	}
}

func TestHowAFileIsSavedMakesNoDifference(t *testing.T) {
	for _, clean := range []string{yamlPod("a") + "text: |\n  é\n  b\n---\n" + yamlPod("b"), jsonPod("é") + "\n" + jsonPod("b") + "\n"} {
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
		for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), little, big} {
			same := cmp.Comparer(func(a, b *Document) bool { return a.Line == b.Line && string(a.JSON) == string(b.JSON) })
			if !cmp.Equal(readAll(t, clean), readAll(t, saved), same) {
				t.Errorf("%q differs from %q", saved, clean)
			}
		}
	}
}

func TestRepeatedKeys(t *testing.T) {
	for name, test := range map[string]struct {
		text, holds string
		want        []Duplicate
	}{
		"YAML":              {header + "c:\n- privileged: false\n  privileged: true\n", `[{"privileged":true}]`, []Duplicate{{"c[0].privileged", 5}}},
		"JSON":              {`{"apiVersion":"v1","kind":"Pod","m":{"a.b":{"x":1},` + "\n" + `"a\u002eb":{"y":2}}}`, `{"a.b":{"y":2}}`, []Duplicate{{"m[a.b]", 2}}},
		"two spellings":     {header + "yes: 1\ntrue: 2\n", `"true":2`, []Duplicate{{"true", 4}}},
		"in a List's item":  {"apiVersion: v1\nkind: PodList\nitems:\n- a: 1\n  a: 2\n", `"a":2`, []Duplicate{{"a", 5}}},
		"a List's own":      {"apiVersion: v1\nkind: PodList\nitems: []\nitems: [{a: 2}]\n", `"a":2`, []Duplicate{{"items", 4}}},
		"a merge overrides": {header + "a: &a {x: 1}\nb: {<<: *a, x: 2}\n", `"b":{"x":2}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			document := readAll(t, test.text)[0]
			if !strings.Contains(string(document.JSON), test.holds) || !cmp.Equal(test.want, document.Duplicates) {
				t.Errorf("got %s with %v", document.JSON, document.Duplicates)
			}
		})
	}
}

func TestLineOf(t *testing.T) {
	documents := readAll(t, `# comment
---
apiVersion: v1
kind: Pod
metadata:
  annotations: &shared
    a.b/c: d
spec:
  containers:
  - name: a
  - name: b
    image: c
  nodeSelector:
    <<: *shared
---
{"apiVersion": "v1", "kind": "PodList", "items": [
  {"spec": {"containers": [
    {"name": "a\"}",
     "image": 1}]}}]}
`)
	for i, lines := range []map[string]int{
		{"": 3, "[": 3, "status": 3, "metadata.annotations[a.b/c]": 7, "spec.containers[1].image": 12, "spec.containers[0].image": 10, "spec.containers[2]": 9, "spec.nodeSelector[a.b/c]": 7},
		{"kind": 17, "spec.containers[0].image": 19, "spec.containers[0].ports[0]": 18},
	} {
		for field, want := range lines {
			if got := documents[i].LineOf(field); got != want {
				t.Errorf("document %d, %q: line %d, want %d", i, field, got, want)
			}
		}
	}
}

func TestLineWithinAProgram(t *testing.T) {
	document := readAll(t, "apiVersion: v1\nkind: A\nkept: |-\n\n  b\nlisted:\n- |\n  a\nfolded: >\n  a\n  b\n")[0]
	for path, want := range map[*field.Path]int{field.NewPath("kept"): 5, field.NewPath("listed").Index(0): 9, field.NewPath("folded"): 9} {
		if got := document.LineOf(LineWithin(path, 2).String()); got != want {
			t.Errorf("the second line of %s: line %d, want %d", path, got, want)
		}
	}
}

func TestErrorsQuoteNoValue(t *testing.T) {
	for _, value := range []string{"*hunter2", "!!int hunter2", "{{hunter2}}", "{[hunter2]: a}", "{null: hunter2}", "!!binary hunter2!", `"hunter2`, "@hunter2", "a\n--- hunter2"} {
		got := strings.Join(summary(Read("f", strings.NewReader(header+"password: "+value))), "\n")
		if strings.Contains(got, "hunter2") || !strings.Contains(got, ": ") {
			t.Errorf("%s: got %q", value, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{jsonPod("a") + jsonPod("b"), "{\"a\":\n{", header + "items: [&a {b: 1, b: 2}, {<<: [*a]}]\n...\n--- #"} {
		f.Add(seed)
	}
	for _, seed := range kubectlCases {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for document, err := range Read("f", strings.NewReader(text)) {
			if err != nil {
				if mistake, ok := errors.AsType[*Error](err); !ok || mistake.Line < 1 {
					t.Fatalf("an error without a line: %v", err)
				}
				continue
			}
			if !json.Valid(document.JSON) || document.Kind == "" || document.LineOf("metadata.name") < 1 {
				t.Fatalf("a malformed document: %+v", document)
			}
			if again := readAll(t, string(document.JSON)); len(again) != 1 || again[0].Name != document.Name {
				t.Fatalf("%s does not read back", document.JSON)
			}
		}
	})
}

func BenchmarkReadWithLines(b *testing.B) {
	const pod = "  apiVersion: v1\n  kind: Pod\n  metadata: {name: web, labels: {app: web}}\n  spec:\n    containers:\n    - {name: web, image: nginx, ports: [{containerPort: 80}]}\n"
	for _, layout := range []struct{ name, start, each string }{{"documents", "", "---\n"}, {"list", "apiVersion: v1\nkind: List\nitems:\n", "-\n"}} {
		for _, count := range []int{1000, 10000} {
			b.Run(fmt.Sprintf("%s/%d", layout.name, count), func(b *testing.B) {
				text := layout.start + strings.Repeat(layout.each+pod, count)
				b.ReportAllocs()
				for b.Loop() {
					for _, document := range readAll(b, text) {
						document.LineOf("spec.containers[0].image")
					}
				}
			})
		}
	}
}
