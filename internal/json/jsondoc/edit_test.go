package jsondoc_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

func parsed(t *testing.T, text string) *jsondoc.Document {
	t.Helper()
	document, err := jsondoc.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func withMember(document *jsondoc.Document, value jsondoc.Value, keys ...string) (*jsondoc.Document, error) {
	draft := jsondoc.NewDraft(document.Root())
	draft.Get(keys...).Set(value)
	return document.With(draft)
}

func TestEditsOfOneDocumentDoNotMeet(t *testing.T) {
	original := parsed(t, `{"a":{"é":"\n"},"kept":[1,{"b":2}]}`)
	first, err := withMember(original, parsed(t, `"one"`).Root(), "a", "first")
	if err != nil {
		t.Fatal(err)
	}
	branches := make([]*jsondoc.Document, 8)
	var editors sync.WaitGroup
	for i := range branches {
		value := parsed(t, `["v`+strconv.Itoa(i)+`"]`).Root()
		editors.Go(func() { branches[i], _ = withMember(first, value, "a", "k"+strconv.Itoa(i)) })
	}
	editors.Wait()
	want := map[*jsondoc.Document]string{original: ``, first: `"first":"one",`}
	for i, branch := range branches {
		want[branch] = `"first":"one","k` + strconv.Itoa(i) + `":["v` + strconv.Itoa(i) + `"],`
	}
	for document, members := range want {
		if text := `{"a":{` + members + `"é":"\n"},"kept":[1,{"b":2}]}`; document.Text() != text {
			t.Errorf("got %s, want %s", document.Text(), text)
		}
		if !document.Root().Member("kept").Shares(original.Root().Member("kept")) {
			t.Errorf("%s has a copy of what was not edited", document.Text())
		}
	}
}

func TestSettingWhatIsThereMakesNoDocument(t *testing.T) {
	original := parsed(t, `{"a":{"b":[1],"c":2}}`)
	if got, err := withMember(original, parsed(t, `{"c":2,"b":[1]}`).Root(), "a"); got != original || err != nil {
		t.Errorf("got %s, %v", got.Text(), err)
	}
}

func TestEditsHaveLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	text := func(size int) string { return `"` + strings.Repeat("x", size) + `"` }
	for name, c := range map[string]struct {
		original, value string
		want            error
	}{
		"nearly too large":         {`{}`, text(jsondoc.MaxGrowth - 100), nil},
		"too large":                {`{}`, text(jsondoc.MaxGrowth), jsondoc.ErrTooLarge},
		"as large as what it ends": {`{"a":` + text(2*jsondoc.MaxGrowth+1) + `}`, text(2 * jsondoc.MaxGrowth), nil},
		"nearly too deep":          {`{}`, nested(jsondoc.MaxDepth - 1), nil},
		"too deep":                 {`{}`, nested(jsondoc.MaxDepth), jsondoc.ErrTooDeep},
		"too many values":          {`{}`, "[" + strings.Repeat("0,", 1_000_000) + "0]", jsondoc.ErrTooWide},
	} {
		if _, err := withMember(parsed(t, c.original), parsed(t, c.value).Root(), "a"); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
