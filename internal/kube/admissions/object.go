package admissions

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// From here on, a float64 cannot tell neighbouring integers apart.
const inexactMagnitude = 1 << 53

// Text returns an object's JSON, whichever form it has, or "" if there is no object.
func Text(object *gavelv1.Object) string {
	if inline := object.GetInline(); inline != nil {
		text, _ := json.Marshal(inline.AsMap()) // AsMap gives only what encodes.
		return string(text)
	}
	if object.GetJson() == "null" {
		return ""
	}
	return object.GetJson()
}

// ExactText is Text for a caller's object, whose inline numbers may have lost digits.
func ExactText(object *gavelv1.Object) (string, error) {
	if inline := object.GetInline(); inline != nil && hasInexactNumber(structpb.NewStructValue(inline)) {
		return "", errors.New("an inline number of magnitude 2^53 or more may have lost digits: send the object as json")
	}
	return Text(object), nil
}

func hasInexactNumber(value *structpb.Value) bool {
	for _, member := range value.GetStructValue().GetFields() {
		if hasInexactNumber(member) {
			return true
		}
	}
	return math.Abs(value.GetNumberValue()) >= inexactMagnitude || slices.ContainsFunc(value.GetListValue().GetValues(), hasInexactNumber)
}
