package gatekeeper

import (
	"fmt"
	"testing"

	"github.com/gavel-policy/gavel/rules"
)

func TestTheCacheKeepsTheLatestTemplatesAndAFewMore(t *testing.T) {
	var cache templateCache
	compiles := func(first, count int, status string) (compiled int) {
		var sources []document
		for i := range count {
			object, err := rules.ParseObject(fmt.Sprintf(`{"spec":{"n":%d},"status":%q}`, first+i, status))
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, document{i, object})
		}
		cache.compile(sources, "", func(document) *compiledTemplate { compiled++; return &compiledTemplate{} })
		return compiled
	}
	got := [...]int{compiles(0, 200, "new"), compiles(1, 200, "created"), compiles(0, 200, ""), compiles(500, 1, ""), len(cache.entries)}
	if want := [...]int{200, 1, 0, 1, 1 + spareTemplates}; got != want {
		t.Errorf("the templates compiled in each load, and those kept: got %v, want %v", got, want)
	}
}
