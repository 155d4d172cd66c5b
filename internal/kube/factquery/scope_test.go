package factquery

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestCovers(t *testing.T) {
	const pod = `kind: {api_version: "v1", kind: "Pod"} `
	objects := func(rest string) string { return "objects: {" + pod + rest + "}" }
	for name, test := range map[string]struct {
		read, query string
		want        bool
	}{
		"a whole kind covers a name":     {pod, objects(`namespace: "a" name: "b"`), true},
		"another kind":                   {`kind: {api_version: "v1", kind: "Node"}`, objects(""), false},
		"another version":                {`kind: {api_version: "v2", kind: "Pod"}`, objects(""), false},
		"the same namespace":             {pod + `namespace: "a"`, objects(`namespace: "a"`), true},
		"one namespace is not all":       {pod + `namespace: "a"`, objects(""), false},
		"another name":                   {pod + `name: "a"`, objects(`name: "b"`), false},
		"the same selector":              {pod + `label_selector: "a=b"`, objects(`label_selector: "a=b"`), true},
		"a selector is not a name":       {pod + `label_selector: "a=b"`, objects(`name: "b"`), false},
		"a cached read, a fresh query":   {pod, objects(`name: "b" fresh: true`), false},
		"a fresh read, a cached query":   {pod + "fresh: true", objects(`name: "b"`), false},
		"a large read, a usual query":    {pod + "large: true", objects(`name: "b"`), true},
		"a usual read, a large query":    {pod, objects("large: true"), false},
		"a declared index":               {pod + `indexes: "spec.a"`, objects(`having: {path: "spec.a"}`), true},
		"an undeclared index":            {pod + `indexes: "spec.a"`, objects(`having: {path: "spec.b"}`), false},
		"an access review":               {"subject: SUBJECT_ACCESS", "access: {}", true},
		"a schema":                       {"subject: SUBJECT_SCHEMA", "schema: {}", true},
		"a schema is no access review":   {"subject: SUBJECT_SCHEMA", "access: {}", false},
		"access reviews are not objects": {"subject: SUBJECT_ACCESS", "objects: {}", false},
		"objects are not a schema":       {"", "schema: {}", false},
	} {
		t.Run(name, func(t *testing.T) {
			var read gavelv1.Read
			var query gavelv1.Query
			if err := prototext.Unmarshal([]byte(test.read), &read); err != nil {
				t.Fatal(err)
			}
			if err := prototext.Unmarshal([]byte(test.query), &query); err != nil {
				t.Fatal(err)
			}
			if got := Covers(&read, &query); got != test.want {
				t.Errorf("got %v", got)
			}
		})
	}
}
