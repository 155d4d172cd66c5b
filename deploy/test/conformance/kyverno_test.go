package conformance

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/testformat"
	"github.com/gavel-policy/gavel/rules/kyverno"
)

const kyvernoLibrary = "conformance/kyverno-tests"

func TestKyvernosTests(t *testing.T) {
	t.Parallel()
	library := testcluster.External(t, kyvernoLibrary)
	run := func(args ...string) (output string, passed, failed int) {
		var text strings.Builder
		command.Run(append([]string{"test"}, args...), nil, &text, &text, kyverno.New())
		output = regexp.MustCompile(`(?m)^ok .*\n`).ReplaceAllString(text.String(), "")
		for line := range strings.Lines(output) {
			if strings.HasPrefix(line, "ERROR") || strings.Contains(line, ": error: ") && !strings.Contains(line, "image.GetMetadata is not supported") {
				t.Errorf("%v: %s", args, line)
			}
		}
		_, _ = fmt.Sscanf(output[strings.LastIndex(output, " cases: "):], " cases: %d passed, %d failed", &passed, &failed)
		return output, passed, failed
	}
	var cases int
	for _, flag := range []string{"--compiled-cel=true", "--compiled-cel=false"} {
		output, passed, failed := run(flag, library)
		if cases = passed; passed < 1150 || failed > 0 {
			t.Errorf("%s: want at least 1,150 cases to pass, and none to fail:\n%s", flag, output)
		}
	}
	flipped, _ := editedCopy(t, library, "kyverno-test.yaml", func(test map[string]any) bool {
		for _, expected := range mapsAt(test, "results") {
			expected["result"] = map[any]string{"pass": "fail", "fail": "pass", "skip": "pass"}[expected["result"]]
		}
		return true
	})
	if _, passed, failed := run(flipped); passed > 0 || failed != cases {
		t.Errorf("flipped: %d cases pass and %d fail, want all %d to fail", passed, failed, cases)
	}
}

func TestKyvernosLibraryStaysCompiled(t *testing.T) {
	t.Parallel()
	format, evaluations, handedOver := kyverno.New().(testformat.Format), 0, map[string]int{}
	for document, err := range manifest.ReadPaths([]string{testcluster.External(t, kyvernoLibrary)}, nil) {
		if harness.Must(t, err); !format.IsTest(document) {
			continue
		}
		format.RunTest(t.Context(), document, testformat.Options{CompiledCEL: true, Evaluated: func(isHandedOver bool) {
			if evaluations++; isHandedOver {
				handedOver[document.Name]++
			}
		}})
	}
	compiled := evaluations
	for _, count := range handedOver {
		compiled -= count
	}
	if t.Logf("%d of %d evaluations stay compiled; handed over: %v", compiled, evaluations, handedOver); evaluations < 1000 || compiled*100 < evaluations*95 {
		t.Error("want 95% of at least 1,000")
	}
}
