package decisionlog

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const password = "hunter2-Zq81xK-open-sesame"

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// fill writes the password into a template.
var fill = strings.NewReplacer("PLAIN", password, "ENCODED", encoded(password)).Replace

func factOf(kind, item string) *gavelv1.Fact {
	return &gavelv1.Fact{
		Query:  &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: kind}}}},
		Answer: &gavelv1.Fact_Found{Found: &gavelv1.Objects{Items: []*gavelv1.Object{gavelv1.JSONObject(fill(item))}}},
	}
}

func TestRedaction(t *testing.T) {
	const (
		secret = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"db"},"data":{"password":"ENCODED"},"big":9007199254740993}`
		pod    = `{"kind":"Pod","metadata":{"name":"web"},"spec":{"containers":[{"env":[{"name":"A","value":"PLAIN"}]}]}}`
	)
	having := factOf("ConfigMap", "{}")
	having.GetQuery().GetObjects().Filter = &gavelv1.ObjectQuery_Having{Having: &gavelv1.PathMatch{Values: []string{password}}}
	for name, c := range map[string]struct {
		kind, object, old, patch, message, path string
		fact                                    *gavelv1.Fact
		parts, keeps                            string
	}{
		"data":           {kind: "Secret", object: secret, parts: "object", keeps: `"big":9007199254740993,"data":{"password":"[redacted]"}`},
		"bare object":    {object: secret, parts: "object"},
		"escaped kind":   {object: `{"kind":"Secre\u0074","stringData":{"a":"PLAIN"}}`, parts: "object"},
		"old object":     {kind: "Secret", old: secret, parts: "oldObject"},
		"embedded":       {kind: "Work", object: `{"spec":{"manifests":[` + secret + `]}}`, parts: "object"},
		"token request":  {kind: "TokenRequest", object: `{"status":{"token":"PLAIN"}}`, parts: "object"},
		"token review":   {kind: "TokenReview", object: `{"spec":{"token":"PLAIN"}}`, parts: "object"},
		"copy in labels": {kind: "Secret", object: `{"metadata":{"labels":{"a":"PLAIN"}},"data":{"a":"ENCODED"}}`, parts: "labels object"},
		"only in last-applied": {
			kind: "Secret", message: "was PLAIN", parts: "messages object",
			object: `{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{\"stringData\":{\"a\":\"PLAIN\"}}"}}}`,
		},
		"message":                       {kind: "Secret", object: secret, message: "PLAIN or ENCODED is weak", parts: "messages object", keeps: "[redacted] or [redacted] is weak"},
		"message cut short":             {kind: "Secret", object: secret, message: strings.ToUpper(password[:12]) + "...", parts: "messages object"},
		"message encoded with a prefix": {kind: "Secret", object: secret, message: encoded("ada:" + password), parts: "messages object"},
		"short value":                   {kind: "Secret", object: `{"stringData":{"a":"is"}}`, message: "this is", parts: "messages object", keeps: "this [redacted]"},
		"patch adds data":               {kind: "Secret", object: `{}`, patch: `[{"op":"add","path":"/data","value":{"a":"ENCODED"}}]`, parts: "patch", keeps: `"value":{"a":"[redacted]"}`},
		"patch copies data": {
			kind: "Secret", object: secret, parts: "object patch", keeps: `{"op":"remove","path":"/data/b"}`,
			patch: `[{"op":"add","path":"/metadata/annotations/a~1b","value":"PLAIN"},{"op":"remove","path":"/data/b"}]`,
		},
		"fact":            {kind: "Pod", object: `{}`, fact: factOf("Secret", `{"data":{"a":"ENCODED"}}`), message: "PLAIN", parts: "facts messages"},
		"fact in patch":   {kind: "Pod", object: `{}`, fact: factOf("Secret", secret), patch: `[{"op":"add","path":"/spec","value":["PLAIN"]}]`, parts: "facts patch"},
		"fact in object":  {kind: "Pod", object: pod, fact: factOf("Secret", secret), parts: "facts object"},
		"unreadable fact": {kind: "Pod", object: `{}`, fact: factOf("Secret", `["ENCODED"]`), parts: "facts"},
		"query":           {kind: "Secret", object: secret, fact: having, parts: "facts object"},
		"by flag":         {kind: "Pod", object: pod, path: "Pod:spec.containers[*].env[*].value", message: "PLAIN", parts: "messages object", keeps: `"name":"A"`},
		"by flag, in a patch": {
			kind: "Pod", object: `{}`, path: "spec.containers[*].env[*].value", parts: "patch",
			patch: `[{"op":"add","path":"/spec/containers/0/env","value":[{"value":"PLAIN"}]}]`,
		},
		"flag for another kind": {kind: "Pod", object: `{"data": "public"}`, path: "ConfigMap:data", keeps: `{"data": "public"}`},
		"reference to a Secret": {kind: "Gateway", object: `{"ref": {"kind":"Secret","name":"tls"}}`, keeps: `{"ref": {"kind":"Secret","name":"tls"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			queued := &entry{
				admission: &gavelv1.Admission{
					Target: &gavelv1.Target{Kind: &gavelv1.Kind{Kind: c.kind}},
					Object: gavelv1.JSONObject(fill(c.object)), OldObject: gavelv1.JSONObject(fill(c.old)),
				},
				decision: &gavelv1.Decision{
					Verdict: gavelv1.Verdict_VERDICT_ALLOW, JsonPatch: fill(c.patch), AuditAnnotations: map[string]string{"a": fill(c.message)},
					Findings: []*gavelv1.Finding{{Message: fill(c.message), Evidence: []*gavelv1.Evidence{{Value: password}}}},
					Claims:   []*gavelv1.Claim{{Value: fill(c.message)}},
				},
			}
			var paths []redact.Path
			if c.path != "" {
				path, err := redact.ParsePath(c.path)
				must(t, err)
				paths = append(paths, path)
			}
			if c.fact != nil {
				queued.facts = append(queued.facts, c.fact)
			}
			shared := c.fact.String()
			var line bytes.Buffer
			must(t, queued.record(paths).Append(&line))
			read, err := record.Parse(line.Bytes())
			must(t, err)

			for _, spelling := range []string{password, encoded(password), encoded("ada:" + password)[8:]} {
				if strings.Contains(strings.ToLower(line.String()), strings.ToLower(spelling[:10])) {
					t.Errorf("%s is in %s", spelling, &line)
				}
			}
			if !slices.EqualFunc(read.Redacted, strings.Fields(c.parts), func(got record.Part, want string) bool { return string(got) == want }) {
				t.Errorf("redacted %v, want %s", read.Redacted, c.parts)
			}
			if !strings.Contains(line.String(), c.keeps) {
				t.Errorf("%s is not in %s", c.keeps, &line)
			}
			if c.fact.String() != shared {
				t.Error("a fact was changed in place")
			}
		})
	}
}
