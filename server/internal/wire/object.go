// Package wire translates between the protobuf contract and the types that rules see.
package wire

import (
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// Object parses an object in either form. An unset one, or JSON null, gives nil.
func Object(object *gavelv1.Object) (*rules.Object, error) {
	text, err := admissions.ExactText(object)
	if text == "" {
		return nil, err
	}
	return rules.ParseObject(text)
}
