package replay

import (
	"testing"
)

func TestRebase(t *testing.T) {
	for name, c := range map[string]struct{ recorded, proposed, validated, want string }{
		"a label is added":           {`{"m":{}}`, `{"m":{"labels":{"a":"1"}}}`, `{"m":{"uid":"u"}}`, `{"m":{"labels":{"a":"1"},"uid":"u"}}`},
		"a label is no longer set":   {`{"l":{"a":"1"}}`, `{}`, `{"l":{"a":"1","b":"2"}}`, `{"l":{"b":"2"}}`},
		"integers stay exact":        {`{}`, `{"a":1}`, `{"n":9007199254740993}`, `{"a":1,"n":9007199254740993}`},
		"two sidecars":               {`{"c":[{"name":"app"}]}`, `{"c":[{"name":"app"},{"name":"log"}]}`, `{"c":[{"name":"app","x":1},{"name":"mesh"}]}`, `{"c":[{"name":"app","x":1},{"name":"log"},{"name":"mesh"}]}`},
		"a sidecar is dropped":       {`{"c":[{"name":"app"},{"name":"log"}]}`, `{"c":[{"name":"app"}]}`, `{"c":[{"name":"app"},{"name":"log","x":1}]}`, `{"c":[{"name":"app"}]}`},
		"both set one value":         {`{"a":1}`, `{"a":2}`, `{"a":3}`, ""},
		"both change a bare item":    {`{"a":["x"]}`, `{"a":["y"]}`, `{"a":["z"]}`, ""},
		"items cannot be told apart": {`{"a":[1,1]}`, `{"a":[1]}`, `{"a":[1,1,2]}`, ""},
	} {
		got, clean := rebase([]byte(c.recorded), []byte(c.proposed), parse(c.validated))
		if clean != (c.want != "") || clean && got != c.want {
			t.Errorf("%s: got %s (clean: %v), want %s", name, got, clean, c.want)
		}
	}
}
