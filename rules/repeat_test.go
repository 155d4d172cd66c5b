package rules_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/servertest"
)

// rewriting is a language whose documents each replace the first "from" in a ConfigMap's text with "to".
type rewriting struct{}

func (rewriting) Name() string { return "rewriting" }

func (rewriting) Compile(rules.Settings) (*rules.Rule, error) {
	return nil, errors.New("write a Rewrite")
}

func (rewriting) Owns(kind schema.GroupVersionKind) bool { return kind.Kind == "Rewrite" }

func (rewriting) CompileDocuments(documents []*rules.Object, _ rules.Environment) (compiled rules.Compiled) {
	for i, document := range documents {
		rule := &rules.Rule{
			Match: rules.Match(rules.Writes("", []string{"v1"}, "configmaps")),
			Mutate: func(_ context.Context, request *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
				text := strings.Replace(request.Object.Text("data", "text"), document.Text("from"), document.Text("to"), 1)
				return rules.Result{}, unstructured.SetNestedField(object.Object, text, "data", "text")
			},
		}
		compiled.Policies = append(compiled.Policies, rules.Policy{
			Name: document.Name(), Documents: []int{i}, Bindings: []rules.Binding{{Rule: rule, RepeatGroup: document.Text("group")}},
		})
	}
	return compiled
}

func TestRepeatGroups(t *testing.T) {
	for _, c := range []struct {
		name string
		// rewrites are "NAME GROUP FROM TO".
		rewrites            []string
		text, want, refusal string
	}{
		{"repeats until nothing changes", []string{"a g c d", "b g b c", "c g a b"}, "a", "d", ""},
		{"a pass that undoes its own change is the last", []string{"a g a b", "b g b a"}, "a", "a", ""},
		{"runs in the place of its first rule", []string{"a g a b", "b '' c d", "c g b c"}, "a", "d", ""},
		{"repeats no other rule", []string{"a g a b", "b '' x z"}, "axx", "bzx", ""},
		{"one pass more than it has rules may be idle", []string{"a g a b", "b g x z"}, "aa", "bb", ""},
		{"but may not change anything", []string{"a g a b", "b g x z"}, "aaa", "", "a: the mutations do not settle: pass 3 still changes /data/text"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var policies string
			for _, rewrite := range c.rewrites {
				words := strings.Fields(rewrite)
				policies += fmt.Sprintf("---\n{apiVersion: example.com/v1, kind: Rewrite, metadata: {name: %s}, group: %s, from: %s, to: %s}\n", words[0], words[1], words[2], words[3])
			}
			result := servertest.Decide(t, servertest.New(t, policies, rewriting{}), servertest.Request{
				Object: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: " + c.text + "}}",
			})
			var refusal string
			for _, finding := range result.Decision.GetFindings() {
				refusal += finding.GetRule() + ": " + finding.GetMessage()
			}
			if denied := result.Decision.GetVerdict() == gavelv1.Verdict_VERDICT_DENY; refusal != c.refusal || denied != (c.refusal != "") {
				t.Errorf("got %v with %q, want %q", result.Decision.GetVerdict(), refusal, c.refusal)
			}
			if c.refusal == "" && !strings.Contains(result.Object, `"text":"`+c.want+`"`) {
				t.Errorf("got %s, want the text %s", result.Object, c.want)
			}
		})
	}
}
