package cellint

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// valueSchema is what a schema says of a value. A nil one allows anything.
type valueSchema struct {
	scalar *cel.Type
	// container is Slice or Map, which have an element, or Struct, which has fields.
	container reflect.Kind
	element   *valueSchema
	// fields are built on demand, since types can be recursive.
	fields func() map[string]*valueSchema
}

// schemaOfKind is nil for a kind whose schema is not known.
func (l *Linter) schemaOfKind(kind schema.GroupVersionKind) *valueSchema {
	if crd := l.schemas.CRD(kind); crd != nil {
		return schemaOfCRD(crd, kind.Version)
	}
	typed, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil
	}
	return schemaOfType(reflect.TypeOf(typed))
}

func schemaOfType(goType reflect.Type) *valueSchema {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch kind := goType.Kind(); {
	case kind == reflect.String, goType == reflect.TypeFor[[]byte](), goType == reflect.TypeFor[metav1.Time]():
		return &valueSchema{scalar: cel.StringType}
	case reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return nil
	case kind == reflect.Bool:
		return &valueSchema{scalar: cel.BoolType}
	case kind == reflect.Int32, kind == reflect.Int64:
		return &valueSchema{scalar: cel.IntType}
	case kind == reflect.Slice, kind == reflect.Map:
		return &valueSchema{container: kind, element: schemaOfType(goType.Elem())}
	case kind == reflect.Struct:
		return &valueSchema{container: kind, fields: func() map[string]*valueSchema { return fieldsOfType(goType) }}
	default:
		return nil
	}
}

func fieldsOfType(goType reflect.Type) map[string]*valueSchema {
	fields := map[string]*valueSchema{}
	for member := range goType.Fields() {
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" {
			fields[name] = schemaOfType(member.Type)
		} else if member.Anonymous && member.Type.Kind() == reflect.Struct {
			maps.Copy(fields, fieldsOfType(member.Type))
		}
	}
	return fields
}

func schemaOfCRD(crd *apiextensionsv1.CustomResourceDefinition, version string) *valueSchema {
	for _, served := range crd.Spec.Versions {
		if served.Name == version && served.Schema != nil && !crd.Spec.PreserveUnknownFields {
			return schemaOfProperties(served.Schema.OpenAPIV3Schema, true)
		}
	}
	return nil
}

func schemaOfProperties(properties *apiextensionsv1.JSONSchemaProps, isRoot bool) *valueSchema {
	if properties == nil || properties.XPreserveUnknownFields != nil && *properties.XPreserveUnknownFields {
		return nil
	}
	switch extra := properties.AdditionalProperties; {
	case properties.Type == "string":
		return &valueSchema{scalar: cel.StringType}
	case properties.Type == "boolean":
		return &valueSchema{scalar: cel.BoolType}
	case properties.Type == "integer":
		return &valueSchema{scalar: cel.IntType}
	case properties.Type == "array" && properties.Items != nil:
		return &valueSchema{container: reflect.Slice, element: schemaOfProperties(properties.Items.Schema, false)}
	case properties.Type != "object":
		return nil
	case extra != nil:
		return &valueSchema{container: reflect.Map, element: schemaOfProperties(extra.Schema, false)}
	}
	return &valueSchema{container: reflect.Struct, fields: func() map[string]*valueSchema {
		fields := map[string]*valueSchema{}
		for name, property := range properties.Properties {
			fields[name] = schemaOfProperties(&property, false)
		}
		if isRoot || properties.XEmbeddedResource {
			maps.Copy(fields, fieldsOfType(reflect.TypeFor[metav1.PartialObjectMetadata]()))
		}
		return fields
	}}
}

// union allows what any of the schemas allows, since a policy on several kinds tells them apart as it runs.
func union(schemas []*valueSchema) *valueSchema {
	if len(schemas) == 0 || slices.ContainsFunc(schemas, func(other *valueSchema) bool {
		return other == nil || other.container != schemas[0].container || other.scalar != schemas[0].scalar
	}) {
		return nil
	}
	merged := *schemas[0]
	switch merged.container {
	case reflect.Slice, reflect.Map:
		elements := make([]*valueSchema, len(schemas))
		for i, each := range schemas {
			elements[i] = each.element
		}
		merged.element = union(elements)
	case reflect.Struct:
		merged.fields = func() map[string]*valueSchema { return unionOfFields(schemas) }
	}
	return &merged
}

func unionOfFields(structs []*valueSchema) map[string]*valueSchema {
	candidates := map[string][]*valueSchema{}
	for _, each := range structs {
		for name, member := range each.fields() {
			candidates[name] = append(candidates[name], member)
		}
	}
	fields := make(map[string]*valueSchema, len(candidates))
	for name, schemas := range candidates {
		fields[name] = union(schemas)
	}
	return fields
}

// subresourceKinds has the subresources whose objects are not of their parent's kind.
var subresourceKinds = map[string]schema.GroupVersionKind{
	"scale":       {Group: "autoscaling", Version: "v1", Kind: "Scale"},
	"eviction":    {Group: "policy", Version: "v1", Kind: "Eviction"},
	"token":       {Group: "authentication.k8s.io", Version: "v1", Kind: "TokenRequest"},
	"binding":     {Version: "v1", Kind: "Binding"},
	"exec":        {Version: "v1", Kind: "PodExecOptions"},
	"attach":      {Version: "v1", Kind: "PodAttachOptions"},
	"portforward": {Version: "v1", Kind: "PodPortForwardOptions"},
	"proxy":       {Version: "v1", Kind: "PodProxyOptions"},
}

// schemaOfTargets is the union of the kinds that are sent to the targets.
func (l *Linter) schemaOfTargets() *valueSchema {
	var schemas []*valueSchema
	for _, kind := range l.kindsOfTargets() {
		schemas = append(schemas, l.schemaOfKind(kind))
	}
	return union(schemas)
}

func (l *Linter) kindsOfTargets() (kinds []schema.GroupVersionKind) {
	for _, each := range l.targets {
		subresources := []string{each.Subresource}
		if each.Subresource == "*" {
			subresources = append(subresources, each.Subresources...)
		}
		for _, subresource := range subresources {
			kind, differs := subresourceKinds[subresource]
			if !differs {
				kind = schema.GroupVersionKind{Group: each.Group, Version: each.Version, Kind: each.Kind}
			}
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
