package review

import (
	"fmt"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// reader keeps the first value that had the wrong type. Null everywhere means the same as absent.
type reader struct{ err error }

var kindNames = [...]string{jsondoc.Bool: "true or false", jsondoc.String: "a string", jsondoc.Array: "a list", jsondoc.Object: "an object"}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// expect returns the value, in which every read finds nothing if it is of another kind.
func (r *reader) expect(kind jsondoc.Kind, value jsondoc.Value, field string) jsondoc.Value {
	if value.IsSet() && value.Kind() != kind {
		r.fail(fmt.Errorf("%s: expected %s", field, kindNames[kind]))
		return jsondoc.Value{}
	}
	return value
}

func (r *reader) text(value jsondoc.Value, field string) string {
	return r.expect(jsondoc.String, value, field).Text()
}

func (r *reader) texts(list jsondoc.Value, field string) []string {
	texts := make([]string, r.expect(jsondoc.Array, list, field).Len())
	for i := range texts {
		texts[i] = r.text(list.At(i), field)
	}
	return texts
}

// object takes the text that was cut out of the value.
func (r *reader) object(value jsondoc.Value, text, field string) *gavelv1.Object {
	if !r.expect(jsondoc.Object, value, field).IsSet() {
		return nil
	}
	return gavelv1.JSONObject(text)
}
