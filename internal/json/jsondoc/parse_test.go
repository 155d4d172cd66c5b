package jsondoc_test

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

func wideObject(members int) string {
	var text strings.Builder
	for i := members; i > 0; i-- {
		fmt.Fprintf(&text, `"k\u00e9%d":%d,`, i, i)
	}
	return "{" + text.String() + `"":""}`
}

// FuzzParse holds the parser to Kubernetes' decoder, which may accept more but never reads otherwise,
// and to jsontext, which accepts just the same.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,2.5,-0,1e3,9007199254740993,9223372036854775808,null,true,false,{},[]],"b\n":"\ud83d\ude00\"","":""}`,
		` "text" `, `""`, `{"a":1,"a":2}`, `[1,]`, `{} {}`, `1e999`, "\"\xff\"", wideObject(40),
		`{"a":1,"\u0061":2}`, `{"é":1,"\u00e9":2}`, `{"":1,"":2}`, `{"a":1,}`, `{"a" 1}`, `[1 2]`, `[,]`, `[01]`, `-`, `+1`, `-01`, `1.`, `.5`, `1e`, `-0.0e+1`, `tru`,
		" {\t\"a\" :\r\n[ 1 , { } ] } ", `"a long plain string \\"`, `"a long plain string \"`, "\"a long plain\x1f string\"", "\"a long plain\x7f stré\"",
		`{"a":{"b":{"}}}}}}}}}":"{{{{{{{{{\\","c\"}":[{},{"d":"\\\"}"}]}},"e":"ûýÜ¢"}`, wideObject(31), wideObject(32),
		`"\ud83d"`, `"\x"`, "[1]\x00", strings.Replace(wideObject(40), "939", "940", 1),
	} {
		f.Add(seed)
	}
	f.Fuzz(checkParse)
}

func TestEverySmallEditIsReadAsTheLibrariesReadIt(t *testing.T) {
	const text = `{"a":[10,-2.5e1,true,null,{},[]],"b":"a long plain string","c":"é\n\u00e9\ud83d\ude00","aa":{"":0,"x":false}}`
	for i := range len(text) + 1 {
		checkParse(t, text[:i])
		for _, edit := range append(strings.Split("\"\\{}[],:01-+.eEau \t\x00\x1f\x7f\x80\xff", ""), "") {
			checkParse(t, text[:i]+edit+text[i:])
			checkParse(t, text[:i]+edit+text[min(i+1, len(text)):])
		}
	}
}

func checkParse(t *testing.T, text string) {
	document, err := jsondoc.Parse(text)
	pastLimit := errors.Is(err, jsondoc.ErrTooDeep) || err != nil && strings.Contains(err.Error(), "out of range")
	if valid := jsontext.Value(text).IsValid(); valid != (err == nil) && !pastLimit {
		t.Fatalf("%q: valid is %v, but the error is %v", text, valid, err)
	}
	if err != nil {
		return
	}
	var want any
	if err := kjson.Unmarshal([]byte(text), &want); err != nil {
		t.Fatalf("accepted what Kubernetes refuses: %v", err)
	}
	root := document.Root()
	if got := root.Untyped(); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
	// Equal finds each member by its key.
	if !root.Equal(root) { //nolint:gocritic // The comparison with itself is the point.
		t.Fatal("a member cannot be found by its key")
	}
	if object := strings.TrimSpace(text); root.Kind() == jsondoc.Object {
		if length, err := jsondoc.ObjectLength(object + `,"next":{}}}}}`); length != len(object) || err != nil {
			t.Fatalf("%q: ObjectLength is %d, %v", object, length, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, text := range []string{``, `{`, `{"a":1,"a":2}`, `{} {}`, `[1,]`, `1e999`, "\"\xff\"", `{1:2}`} {
		if _, err := jsondoc.Parse(text); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}

func TestDepthLimit(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	if _, err := jsondoc.Parse(nested(jsondoc.MaxDepth)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := jsondoc.Parse(nested(jsondoc.MaxDepth + 1)); !errors.Is(err, jsondoc.ErrTooDeep) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestObjectLengthRefuses(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"":`, depth) + "0" + strings.Repeat("}", depth) }
	for text, want := range map[string]error{
		nested(jsondoc.MaxDepth): nil, nested(jsondoc.MaxDepth + 1): jsondoc.ErrTooDeep,
		`{"a":{"b":"a string that never ends}}`: io.ErrUnexpectedEOF, `{"a":"\`: io.ErrUnexpectedEOF,
	} {
		if _, err := jsondoc.ObjectLength(text); !errors.Is(err, want) {
			t.Errorf("%.40q: got %v, want %v", text, err, want)
		}
	}
}

func TestReadsChainThroughWhatIsAbsent(t *testing.T) {
	document, err := jsondoc.Parse(`{"wide":` + wideObject(100) + `,"null":null,"n":9007199254740993}`)
	if err != nil {
		t.Fatal(err)
	}
	root := document.Root()
	if root.Get("wide", "ké73").Int() != 73 || root.Get("n").Int() != 1<<53+1 {
		t.Error("a value was misread")
	}
	if root.Get("null").Kind() != jsondoc.Null || root.Get("null", "x").At(3).Kind() != jsondoc.Absent || root.Get("wide", "k").IsSet() {
		t.Error("null and absent were confused")
	}
}
