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
	text := object.GetJson()
	if inline := object.GetInline(); inline != nil {
		if hasInexactNumber(structpb.NewStructValue(inline)) {
			return nil, errors.New("an inline number of magnitude 2^53 or more may have lost digits: send the object as json")
		}
		encoded, err := json.Marshal(inline.AsMap())
		if err != nil {
			return nil, err
		}
		text = string(encoded)
	}
	if text == "" || text == "null" {
		return nil, nil
	}
	return rules.ParseObject(text)
}

func hasInexactNumber(value *structpb.Value) bool {
	for _, member := range value.GetStructValue().GetFields() {
		if hasInexactNumber(member) {
			return true
		}
	}
	return math.Abs(value.GetNumberValue()) >= inexactMagnitude || slices.ContainsFunc(value.GetListValue().GetValues(), hasInexactNumber)
}
