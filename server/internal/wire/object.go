// Package wire translates between the protobuf contract and the types that rules see.
package wire

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// From here on, a float64 cannot tell neighbouring integers apart.
const inexactMagnitude = 1 << 53

// Object parses an object in either form. An unset one, or JSON null, gives nil.
func Object(object *gavelv1.Object) (*rules.Object, error) {
	text, err := Text(object)
	if text == "" {
		return nil, err
	}
	return rules.ParseObject(text)
}

// Text returns the JSON of an object in either form. An unset one, or JSON null, gives "".
func Text(object *gavelv1.Object) (string, error) {
	inline := object.GetInline()
	switch {
	case object.GetJson() == "null":
		return "", nil
	case inline == nil:
		return object.GetJson(), nil
	case hasInexactNumber(structpb.NewStructValue(inline)):
		return "", errors.New("an inline number of magnitude 2^53 or more may have lost digits: send the object as json")
	}
	encoded, err := json.Marshal(inline.AsMap())
	return string(encoded), err
}

func hasInexactNumber(value *structpb.Value) bool {
	for _, member := range value.GetStructValue().GetFields() {
		if hasInexactNumber(member) {
			return true
		}
	}
	return math.Abs(value.GetNumberValue()) >= inexactMagnitude || slices.ContainsFunc(value.GetListValue().GetValues(), hasInexactNumber)
}
