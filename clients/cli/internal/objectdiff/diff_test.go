package objectdiff

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLines(t *testing.T) {
	for name, test := range map[string]struct {
		before, after string
		want          []string
	}{
		"equal but for order": {`{"a":1,"b":2}`, `{"b":2,"a":1}`, nil},
		"a changed value, under its keys": {
			`{"spec":{"a":1,"same":true}}`, `{"spec":{"a":2,"same":true}}`,
			[]string{"  spec:", "-   a: 1", "+   a: 2"},
		},
		"null is not absent": {`{"a":null,"b":1}`, `{"b":1}`, []string{"- a: null"}},
		"a large integer":    {`{"n":9007199254740992}`, `{"n":9007199254740993}`, []string{"- \"n\": 9007199254740992", "+ \"n\": 9007199254740993"}},
		"removed items":      {`{"l":["a","b","c","d"]}`, `{"l":["b","d"]}`, []string{"  l:", "- - a", "- - c"}},
		"an item inserted before a changed one": {
			`{"l":[{"name":"app","image":"a"}]}`, `{"l":[{"name":"proxy"},{"name":"app","image":"b"}]}`,
			[]string{"  l:", "+ - name: proxy", "  - name: app", "-   image: a", "+   image: b"},
		},
		"a changed type": {`{"a":{"b":1}}`, `{"a":[1]}`, []string{"- a:", "-   b: 1", "+ a:", "+ - 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, Lines([]byte(test.before), []byte(test.after))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
