package rules_test

import (
	"maps"
	"testing"

	"github.com/gavel-policy/gavel/rules"
)

func TestMemoBuildsOnceForEachKeyAndType(t *testing.T) {
	request, builds := &rules.Request{}, 0
	for range 2 {
		if err := rules.Memo(request, "key", func() error { builds++; return nil }); err != nil {
			t.Errorf("a nil interface came back as %v", err)
		}
		if got := rules.Memo(request, "key", func() int { builds++; return 7 }); got != 7 {
			t.Errorf("got %d", got)
		}
	}
	if builds != 2 {
		t.Errorf("built %d times, want 2", builds)
	}
}

func TestValueReadsEachTypeAndNoOther(t *testing.T) {
	object, err := rules.ParseObject(`{"big": 9007199254740993, "half": 0.5, "off": false, "none": null, "list": [{"name": "a"}, {"name": "b"}], "map": {"k": "v"}}`)
	if err != nil {
		t.Fatal(err)
	}
	if got, ok := object.Get("big").Int(); got != 9007199254740993 || !ok {
		t.Errorf("big is %d, %v", got, ok)
	}
	if _, ok := object.Get("half").Int(); ok {
		t.Error("0.5 is an integer")
	}
	for key, want := range map[string]float64{"half": 0.5, "big": 9007199254740992} {
		if got, ok := object.Get(key).Float(); got != want || !ok {
			t.Errorf("%s is %v, %v", key, got, ok)
		}
	}
	if got, ok := object.Get("off").Bool(); got || !ok {
		t.Errorf("off is %v, %v", got, ok)
	}
	if object.Get("none").IsSet() || object.Get("absent", "below").IsSet() || (*rules.Object)(nil).Get("a").IsSet() {
		t.Error("null or an absent value is set")
	}
	if items := maps.Collect(object.Get("list").Items()); len(items) != object.Get("list").Len() || items[1].Get("name").Text() != "b" {
		t.Errorf("items: %v", items)
	}
	if members := maps.Collect(object.Get("map").Members()); members["k"].Text() != "v" {
		t.Errorf("members: %v", members)
	}
	if len(maps.Collect(object.Get("map").Items()))+len(maps.Collect(object.Get("list").Members())) > 0 {
		t.Error("a map reads as a list, or a list as a map")
	}
}
