package policyset

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/rules"
)

// text is a source of documents that is no file.
type text string

func (text) String() string { return "memory" }

func (t text) Documents() iter.Seq2[*manifest.Document, error] {
	return manifest.Read("memory", strings.NewReader(string(t)))
}

// allowing is a module whose scope is the Rule's own match.
type allowing struct{}

func (allowing) Name() string { return "allowing" }

func (allowing) Compile(settings rules.Settings) (*rules.Rule, error) {
	return &rules.Rule{Match: settings.Match, Validate: func(context.Context, *rules.Request) (rules.Result, error) { return rules.Result{}, nil }}, nil
}

func autoscalerRule(name, versions, operation, more string) string {
	return fmt.Sprintf("---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: %s}, spec: {module: allowing, match: {%s resourceRules: "+
		"[{apiGroups: [autoscaling], apiVersions: [%s], resources: [horizontalpodautoscalers], operations: [%s]}]}}}\n", name, more, versions, operation)
}

func TestConflicts(t *testing.T) {
	inV1 := autoscalerRule("a", "v1", "CREATE", "")
	params := func(value string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: p}, data: {a: " + value + "}}\n"
	}
	const exception = "---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: a}, spec: {rules: [a]}}\n"
	for name, c := range map[string]struct{ documents, want string }{
		"two versions of one request":       {inV1 + autoscalerRule("b", "v2", "'*'", ""), `memory:4: Rule "b": spec: reads horizontalpodautoscalers.autoscaling in [v2], but "a" at memory:2 reads it in [v1]`},
		"a version in common":               {inV1 + autoscalerRule("b", "v1, v2", "CREATE", ""), ""},
		"any version":                       {inV1 + autoscalerRule("b", "'*'", "CREATE", ""), ""},
		"another operation":                 {inV1 + autoscalerRule("b", "v2", "UPDATE", ""), ""},
		"exact versions":                    {inV1 + autoscalerRule("b", "v2", "CREATE", "matchPolicy: Exact,"), ""},
		"a version that is served no more":  {inV1 + autoscalerRule("b", "v2beta1", "CREATE", ""), ""},
		"two Rules of one name":             {inV1 + inV1, `memory:4: Rule "a": metadata.name: the name is taken by the Rule at memory:2`},
		"a Rule and an Exception of a name": {inV1 + exception, ""},
		"two Exceptions of one name":        {inV1 + exception + exception, "the name is taken by the Exception at memory:4"},
		"the same params twice":             {inV1 + params("x") + params("x"), ""},
		"two params of one name":            {inV1 + params("x") + params("z"), "the name is taken by the ConfigMap at memory:4"},
		"no policies":                       {params("x"), "no policies in memory"},
	} {
		set, _, problems := Load(text(c.documents), Options{Modules: []rules.Module{allowing{}}})
		if (set != nil) != (c.want == "") || !strings.Contains(fmt.Sprint(problems), c.want) {
			t.Errorf("%s: got %v, want %q", name, problems, c.want)
		}
	}
}
