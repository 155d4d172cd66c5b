package defaults

import (
	"fmt"
	"math"
	"reflect"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// CRD defaults and prunes the objects of one CustomResourceDefinition. It is safe for concurrent use.
type CRD struct {
	name         string
	keepsUnknown bool
	// versions are keyed by apiVersion.
	versions map[string]crdVersion
}

type crdVersion struct {
	// schema is nil for a version that has none, whose objects are left as they are.
	schema            *schema.Structural
	statusSubresource bool
	served            bool
}

// NewCRD reads an apiextensions.k8s.io/v1 CustomResourceDefinition.
func NewCRD(crdJSON []byte) (*CRD, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := utiljson.Unmarshal(crdJSON, &definition); err != nil {
		return nil, fmt.Errorf("reading a CustomResourceDefinition: %w", err)
	}
	crd := &CRD{name: definition.Name, keepsUnknown: definition.Spec.PreserveUnknownFields, versions: map[string]crdVersion{}}
	for _, version := range definition.Spec.Versions {
		structural, err := structuralSchema(version.Schema)
		if err != nil {
			return nil, fmt.Errorf("the schema of CustomResourceDefinition %q, version %q: %w", crd.name, version.Name, err)
		}
		crd.versions[definition.Spec.Group+"/"+version.Name] = crdVersion{
			schema:            structural,
			served:            version.Served,
			statusSubresource: version.Subresources != nil && version.Subresources.Status != nil,
		}
	}
	return crd, nil
}

// Serves reports whether the API server takes objects of an apiVersion.
func (c *CRD) Serves(apiVersion string) bool { return c.versions[apiVersion].served }

func structuralSchema(validation *apiextensionsv1.CustomResourceValidation) (*schema.Structural, error) {
	if validation == nil || validation.OpenAPIV3Schema == nil {
		return nil, nil
	}
	var properties apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(validation.OpenAPIV3Schema, &properties, nil); err != nil {
		return nil, err
	}
	structural, err := schema.NewStructural(&properties)
	if err != nil {
		return nil, err
	}
	return structural, defaulting.PruneDefaults(structural)
}

// Apply prunes the fields that the schema lacks and sets its defaults. It checks types, but not the rest of the schema.
// After an error, which is an *Error for a value of the wrong type, the object may be partly changed.
func (c *CRD) Apply(object map[string]any) error {
	apiVersion, _ := object["apiVersion"].(string)
	version, known := c.versions[apiVersion]
	if !known {
		return &Error{Field: "apiVersion", Message: fmt.Sprintf("CustomResourceDefinition %q has no such version", c.name)}
	}
	if mistake := checkType(object["metadata"], reflect.TypeFor[metav1.ObjectMeta]()); mistake != nil {
		return mistake.under("metadata")
	}
	if version.schema != nil && !c.keepsUnknown {
		pruning.Prune(object, version.schema, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(object, version.schema)
	}
	if object["metadata"] == nil {
		delete(object, "metadata")
	}
	if err := objectmeta.Coerce(nil, object, version.schema, true, false); err != nil {
		return &Error{Field: err.Field, Message: "must be a valid apiVersion, kind or metadata"}
	}
	if version.schema == nil {
		return nil
	}
	defaulting.Default(object, version.schema)
	if mistake := checkMembers(object, func(key string, member any) *Error {
		// The API server discards this status before it validates.
		if key == "status" && version.statusSubresource {
			return nil
		}
		return checkSchemaType(member, memberSchema(version.schema, key))
	}); mistake != nil {
		return mistake
	}
	return nil
}

// SetDefaults only sets the schema's defaults.
func (c *CRD) SetDefaults(object map[string]any) {
	apiVersion, _ := object["apiVersion"].(string)
	defaulting.Default(object, c.versions[apiVersion].schema)
}

func memberSchema(parent *schema.Structural, key string) *schema.Structural {
	if property, ok := parent.Properties[key]; ok {
		return &property
	}
	if parent.AdditionalProperties != nil {
		return parent.AdditionalProperties.Structural
	}
	return nil
}

func checkSchemaType(value any, s *schema.Structural) *Error {
	if value == nil || s == nil {
		return nil
	}
	_, isText := value.(string)
	_, isBool := value.(bool)
	_, isInteger := value.(int64)
	number, isFloat := value.(float64)
	isInteger = isInteger || isFloat && number == math.Trunc(number)
	switch {
	case s.Type == "object":
		return checkMembers(value, func(key string, member any) *Error { return checkSchemaType(member, memberSchema(s, key)) })
	case s.Type == "array":
		return checkItems(value, func(item any) *Error { return checkSchemaType(item, s.Items) })
	case s.XIntOrString && !isInteger && !isText:
		return &Error{Message: "must be an integer or a string"}
	case s.Type == "string" && !isText, s.Type == "boolean" && !isBool, s.Type == "integer" && !isInteger, s.Type == "number" && !isInteger && !isFloat:
		return &Error{Message: "must be of type " + s.Type}
	}
	return nil
}
