package wire

import "errors"

type fieldError struct {
	error
	field string
}

// InField marks an error as being about one field of the request.
func InField(field string, err error) error {
	return fieldError{err, field}
}

// FieldOf returns the field that an error is about. Unless it is marked, that is the object.
func FieldOf(err error) string {
	if marked, isMarked := errors.AsType[fieldError](err); isMarked {
		return marked.field
	}
	return "admission.object"
}
