// Package parameters holds a Constraint's parameters to its template's schema, as an API server holds a custom
// resource to its definition.
package parameters

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	schemacel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const key = "parameters"

// Schema is that of a Constraint's spec, with the parameters as its one property. It is immutable.
type Schema struct {
	legacy     bool
	structural *schema.Structural
	validator  validation.SchemaValidator
	rules      *schemacel.Validator
}

// Compile reads an openAPIV3Schema that stands at path, and may be absent. A legacy one need not be structural,
// and keeps the parameters that it does not declare.
func Compile(source jsondoc.Value, legacy bool, path *field.Path) (*Schema, field.ErrorList) {
	s := &Schema{legacy: legacy}
	if err := s.compile(source); err != nil {
		return nil, field.ErrorList{strictjson.Mistake(path, err.Error())}
	}
	if !legacy {
		errs := schema.ValidateStructural(nil, s.structural)
		for _, err := range errs {
			err.Field = strings.Replace(err.Field, "properties["+key+"]", path.String(), 1)
			err.Detail += "; or set legacySchema to true"
		}
		if len(errs) > 0 {
			return nil, errs
		}
	}
	s.rules = schemacel.NewValidator(s.structural, false, celconfig.PerCallLimit)
	return s, nil
}

func (s *Schema) compile(source jsondoc.Value) (err error) {
	written := apiextensionsv1.JSONSchemaProps{Type: "object"}
	if source.IsSet() {
		var parameters apiextensionsv1.JSONSchemaProps
		if err := kjson.Unmarshal(source.AppendJSON(nil), &parameters); err != nil {
			return err
		}
		written.Properties = map[string]apiextensionsv1.JSONSchemaProps{key: parameters}
	}
	var spec apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&written, &spec, nil); err != nil {
		return err
	}
	if s.structural, err = schema.NewStructural(&spec); err != nil {
		return err
	}
	s.validator, _, err = validation.NewSchemaValidator(&spec)
	return err
}

// Apply returns the Constraint with the schema's defaults, and without its status.
func (s *Schema) Apply(constraint *rules.Object) (*rules.Object, field.ErrorList) {
	object := constraint.Unstructured()
	object.SetManagedFields(nil)
	delete(object.Object, "status")
	if spec, isSet := object.Object["spec"].(map[string]any); isSet {
		checked := map[string]any{}
		if spec[key] != nil {
			checked[key] = spec[key]
		}
		defaulting.PruneNonNullableNullsWithoutDefaults(checked, s.structural)
		defaulting.Default(checked, s.structural)
		if errs := s.check(checked, field.NewPath("spec")); len(errs) > 0 {
			return nil, errs
		}
		if spec[key] = checked[key]; spec[key] == nil {
			delete(spec, key)
		}
	}
	defaulted, err := celenv.Encode(object.Object)
	if err != nil {
		return nil, field.ErrorList{strictjson.Mistake(nil, err.Error())}
	}
	return defaulted, nil
}

func (s *Schema) check(spec map[string]any, path *field.Path) field.ErrorList {
	errs := validation.ValidateCustomResource(path, spec, s.validator)
	// An empty map says as little as no parameters do.
	if given, isMap := spec[key].(map[string]any); !s.legacy && (len(given) > 0 || !isMap) {
		tracking := schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
		for _, unknown := range pruning.PruneWithOptions(runtime.DeepCopyJSON(spec), s.structural, false, tracking) {
			errs = append(errs, strictjson.Mistake(path.Child(unknown), "unknown field: the template's openAPIV3Schema does not declare it"))
		}
	}
	if len(errs) > 0 {
		return errs
	}
	broken, _ := s.rules.Validate(context.Background(), path, s.structural, spec, nil, celconfig.RuntimeCELCostBudget)
	return slices.Concat(listtype.ValidateListSetsAndMaps(path, s.structural, spec), broken)
}
