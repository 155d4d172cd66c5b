package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTooManyValuesAreRefused(t *testing.T) {
	for name, text := range map[string]string{
		"a flow list":  header + "a: [" + strings.Repeat("0,", MaxValues) + "]\n",
		"a flow map":   header + "a: {" + strings.Repeat("b,", MaxValues) + "}\n",
		"a block list": header + "a:\n" + strings.Repeat("-\n", MaxValues),
		"a block map":  header + strings.Repeat("a:\r\n", MaxValues),
		"bare keys":    header + strings.Repeat("? a\n", MaxValues),
		"JSON":         `{"a":[` + strings.Repeat("0,", MaxValues) + "0]}\n",
	} {
		got := summary(Read("f", strings.NewReader(text+"---\n"+yamlPod("next"))))
		if len(got) != 2 || got[0] != "f:1: "+tooManyValues || !strings.HasSuffix(got[1], "Pod next") {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestTextIsNotTakenForValues(t *testing.T) {
	if got := mostValues([]byte("image: registry:5000/my-app:1-2\nargs: [--a, -b?c]\n")); got != 4 {
		t.Errorf("got %d, want 4", got)
	}
}

// aliased expands to about 20 MiB.
var aliased = yamlPod("big") + "a: &a " + strings.Repeat("x", 20<<10) + "\nb: [" + strings.Repeat("*a,", 1<<10) + "]\n---\n"

func TestAliasesHaveOneLimitOverAllDocumentsAndFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"a.yaml": strings.Repeat(aliased, 9), "b.yaml": aliased, "c.yaml": yamlPod("plain")} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"a.yaml:1 Pod big", "a.yaml:7: " + tooManyAliases, "b.yaml:1: " + tooManyAliases, "c.yaml:1 Pod plain"}
	if diff := cmp.Diff(want, summary(ReadPaths([]string{"."}, nil))); diff != "" {
		t.Error(diff)
	}
}

func TestOrdinaryAliasesNeverReachTheLimit(t *testing.T) {
	text := source{text: []byte(yamlPod("web") + "labels: &labels {app: web, team: shop}\nselector: *labels\ntemplate: {labels: *labels}\n")}
	budget := &aliasBudget{}
	if _, mistake := budget.parseYAML(text); mistake != nil {
		t.Errorf("with nothing left of the fixed part: %v", mistake)
	}
	text.text = fmt.Appendf(text.text, "more: [%s]", strings.Repeat("*labels,", 100))
	if _, mistake := budget.parseYAML(text); mistake == nil {
		t.Error("small values were not counted")
	}
}
