// Package choice checks a value that must be one of a few words.
package choice

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Check gives a NotSupported error, which lists the choices, unless the value is among them.
func Check[T ~string](path *field.Path, value T, choices ...T) field.ErrorList {
	if slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), choices)}
}

// CheckIfSet is Check for an optional value.
func CheckIfSet[T ~string](path *field.Path, value *T, choices ...T) field.ErrorList {
	if value == nil {
		return nil
	}
	return Check(path, *value, choices...)
}
