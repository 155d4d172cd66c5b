package conformance

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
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
