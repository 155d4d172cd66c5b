package mutation

import (
	"cmp"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

var assignPath = parametersPath.Child("assign")

// assignment is parameters.assign. Its value is read from the document.
type assignment struct {
	Value        json.RawMessage `json:"value"`
	FromMetadata *struct {
		Field string `json:"field"`
	} `json:"fromMetadata"`
	ExternalData *json.RawMessage `json:"externalData"`
}

func (m *Mutator) compileAssign(source jsondoc.Value) field.ErrorList {
	var spec struct {
		bodySpec
		Parameters struct {
			PathTests []pathTest `json:"pathTests"`
			Assign    assignment `json:"assign"`
		} `json:"parameters"`
	}
	if errs := strictjson.Decode(source, &spec, specPath); len(errs) > 0 {
		return errs
	}
	value := source.Get("parameters", "assign", "value")
	errs := append(m.compileBody(spec.bodySpec, spec.Parameters.PathTests, ""), m.assign(spec.Parameters.Assign, value)...)
	if len(errs) > 0 {
		return errs
	}
	if item := m.location.last(); item.isItem && !value.Member(item.name).Equal(item.value) {
		return field.ErrorList{strictjson.Mistake(assignPath,
			fmt.Sprintf("the location ends in a list's item, so the value must be a mapping whose %q is %s", item.name, item.value.AppendJSON(nil)))}
	}
	return nil
}

func (m *Mutator) compileAssignMetadata(source jsondoc.Value) field.ErrorList {
	var spec struct {
		commonSpec
		Parameters struct {
			Assign assignment `json:"assign"`
		} `json:"parameters"`
	}
	if errs := strictjson.Decode(source, &spec, specPath); len(errs) > 0 {
		return errs
	}
	value := source.Get("parameters", "assign", "value")
	errs := append(m.compileCommon(spec.commonSpec), m.assign(spec.Parameters.Assign, value)...)
	if value.IsSet() && value.Kind() != jsondoc.String {
		errs = append(errs, strictjson.Mistake(assignPath.Child("value"), "must be a string (put it in quotes)"))
	}
	switch l := m.location; {
	case l == nil:
	case len(l) != 3 || l[1].isItem || l[2].isItem || l[0].name != "metadata" || l[1].name != "labels" && l[1].name != "annotations":
		errs = append(errs, field.Invalid(locationPath, spec.Location, `must be metadata.labels.KEY or metadata.annotations.KEY, with quotes around a key that has "." or "/"`))
	default:
		m.conditions[len(l)-1] = mustNotExist
	}
	return errs
}

func (m *Mutator) assign(spec assignment, value jsondoc.Value) field.ErrorList {
	switch {
	case spec.ExternalData != nil:
		return field.ErrorList{strictjson.Mistake(assignPath.Child("externalData"),
			"external data is not supported: a decision that calls a provider could not be replayed")}
	case value.IsSet() == (spec.FromMetadata != nil):
		return field.ErrorList{strictjson.Mistake(assignPath, "needs exactly one of value and fromMetadata")}
	case value.IsSet():
		m.write = func(place *jsondoc.Draft, _ *rules.Request) error {
			place.Set(value)
			return nil
		}
		return nil
	}
	from := spec.FromMetadata.Field
	m.write = func(place *jsondoc.Draft, request *rules.Request) error {
		text := request.Object.Text("metadata", from)
		if from == "namespace" && !request.ClusterScoped() {
			text = cmp.Or(text, request.Namespace)
		}
		place.Set(stringValue(text))
		return nil
	}
	return choice.Check(assignPath.Child("fromMetadata", "field"), from, "name", "namespace")
}
