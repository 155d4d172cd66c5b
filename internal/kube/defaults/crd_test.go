package defaults_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// widgetCases are also held against an API server. An empty want is a refusal.
var widgetCases = map[string]struct{ spec, want string }{
	"defaults at every depth":       {`{parts: [{}, {size: 2}]}`, `{replicas: 1, note: none, parts: [{size: 10}, {size: 2}]}`},
	"unknown fields are pruned":     {`{colour: red, parts: [{weight: 1}], free: {kept: 1}}`, `{replicas: 1, note: none, parts: [{size: 10}], free: {kept: 1}}`},
	"null is defaulted or kept":     {`{replicas: null, note: null, parts: null}`, `{replicas: 1, note: null}`},
	"embedded metadata is coerced":  {`{inner: {apiVersion: v1, kind: Pod, metadata: {name: a, bogus: 1}}}`, `{replicas: 1, note: none, inner: {apiVersion: v1, kind: Pod, metadata: {name: a}}}`},
	"integer or string":             {`{port: http}`, `{replicas: 1, note: none, port: http}`},
	"a string for an integer":       {spec: `{replicas: "2"}`},
	"a fraction for an integer":     {spec: `{replicas: 1.5}`},
	"a map for a list":              {spec: `{parts: {}}`},
	"a boolean for a port":          {spec: `{port: true}`},
	"embedded metadata is mistyped": {spec: `{inner: {apiVersion: v1, kind: Pod, metadata: {labels: 1}}}`},
}

func widget(spec string) string {
	return "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, bogus: 1, labels: {}}, spec: " + spec + "}"
}

func TestCustomResourcesAreDefaultedAndPruned(t *testing.T) {
	crd := widgets(t)
	for name, c := range widgetCases {
		t.Run(name, func(t *testing.T) {
			object := parse(t, widget(c.spec))
			if err := crd.Apply(object); (err != nil) != (c.want == "") {
				t.Fatalf("got %v, want %q", err, c.want)
			} else if err != nil {
				return
			}
			want := parse(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: "+c.want+"}")
			if diff := cmp.Diff(want, object); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}
