package mutation

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

var errNotList = errors.New("is not a list")

// valueSet is parameters.values.fromList.
type valueSet []jsondoc.Value

func (m *Mutator) compileModifySet(source jsondoc.Value) field.ErrorList {
	var spec struct {
		bodySpec
		Parameters struct {
			PathTests []pathTest `json:"pathTests"`
			Operation string     `json:"operation"`
			Values    struct {
				FromList []json.RawMessage `json:"fromList"`
			} `json:"values"`
		} `json:"parameters"`
	}
	if errs := strictjson.Decode(source, &spec, specPath); len(errs) > 0 {
		return errs
	}
	errs := m.compileBody(spec.bodySpec, spec.Parameters.PathTests, shapeSet)
	var values valueSet
	for _, value := range source.Get("parameters", "values", "fromList").Children() {
		if !slices.ContainsFunc(values, value.Equal) {
			values = append(values, value)
		}
	}
	operation := cmp.Or(spec.Parameters.Operation, "merge")
	if m.write = values.merge; operation == "prune" {
		m.write, m.createsFrom = values.prune, len(m.location)
	}
	return append(errs, choice.Check(parametersPath.Child("operation"), operation, "merge", "prune")...)
}

func (values valueSet) merge(list *jsondoc.Draft, _ *rules.Request) error {
	if list.Kind() == jsondoc.Absent {
		list.Set(emptyList)
	}
	if list.Kind() != jsondoc.Array {
		return errNotList
	}
	for _, value := range values {
		if !hasItem(list.Base(), value) {
			list.Insert(list.Len(), value)
		}
	}
	return nil
}

func hasItem(list, value jsondoc.Value) bool {
	for _, item := range list.Children() {
		if item.Equal(value) {
			return true
		}
	}
	return false
}

func (values valueSet) prune(list *jsondoc.Draft, _ *rules.Request) error {
	if list.Kind() != jsondoc.Array {
		return errNotList
	}
	var kept []int
	for i, item := range list.Base().Children() {
		if !slices.ContainsFunc(values, item.Equal) {
			kept = append(kept, i)
		}
	}
	list.Arrange(kept)
	return nil
}
