package jsonpatch_test

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
)

func TestPatched(t *testing.T) {
	const object = `{"big":9007199254740993,"list":[1,null],"map":{}}`
	// An empty want stands for an error.
	for name, c := range map[string]struct{ patch, want string }{
		"no patch":             {"", object},
		"large integers":       {`[{"op":"add","path":"/map/n","value":9007199254740995}]`, `{"big":9007199254740993,"list":[1,null],"map":{"n":9007199254740995}}`},
		"null is a value":      {`[{"op":"replace","path":"/map","value":null}]`, `{"big":9007199254740993,"list":[1,null],"map":null}`},
		"escapes":              {`[{"op":"add","path":"/map/a~1b~0","value":"<&>"}]`, `{"big":9007199254740993,"list":[1,null],"map":{"a/b~":"<&>"}}`},
		"a negative index":     {`[{"op":"remove","path":"/list/-1"}]`, ""},
		"a missing parent":     {`[{"op":"add","path":"/none/a","value":1}]`, ""},
		"a root with no value": {`[{"op":"replace","path":""}]`, ""},
		"not a patch":          {`{}`, ""},
	} {
		got, err := jsonpatch.Patched([]byte(object), c.patch)
		if (err != nil) != (c.want == "") || string(got) != c.want {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, c.want)
		}
	}
}
