package celenv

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

// shape is what a schema says of a value. A nil shape allows anything.
type shape struct {
	scalar *cel.Type
	// container is Slice or Map, which have an element, or Struct, which has fields.
	container reflect.Kind
	element   *shape
	// fields are built on demand, since types can be recursive.
	fields func() map[string]*shape
}

func scalarShape(scalar *cel.Type) *shape { return &shape{scalar: scalar} }

// shapeOfKind is nil for a kind whose schema is not known.
func (s *Schemas) shapeOfKind(kind schema.GroupVersionKind) *shape {
	if definition := s.inFiles[kind]; definition != nil {
		return definition.shape(kind.Version)
	}
	typed, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil
	}
	return shapeOfType(reflect.TypeOf(typed))
}

func shapeOfType(goType reflect.Type) *shape {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch kind := goType.Kind(); {
	case kind == reflect.String, goType == reflect.TypeFor[[]byte](), goType == reflect.TypeFor[metav1.Time]():
		return scalarShape(cel.StringType)
	case reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return nil
	case kind == reflect.Bool:
		return scalarShape(cel.BoolType)
	case kind == reflect.Int32, kind == reflect.Int64:
		return scalarShape(cel.IntType)
	case kind == reflect.Slice, kind == reflect.Map:
		return &shape{container: kind, element: shapeOfType(goType.Elem())}
	case kind == reflect.Struct:
		return &shape{container: kind, fields: func() map[string]*shape { return fieldsOfType(goType) }}
	default:
		return nil
	}
}

func fieldsOfType(goType reflect.Type) map[string]*shape {
	fields := map[string]*shape{}
	for member := range goType.Fields() {
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" {
			fields[name] = shapeOfType(member.Type)
		} else if member.Anonymous && member.Type.Kind() == reflect.Struct {
			maps.Copy(fields, fieldsOfType(member.Type))
		}
	}
	return fields
}

func (d *definition) shape(version string) *shape {
	crd, err := d.decoded()
	if err != nil || crd.Spec.PreserveUnknownFields {
		return nil
	}
	for _, served := range crd.Spec.Versions {
		if served.Name == version && served.Schema != nil {
			return shapeOfSchema(served.Schema.OpenAPIV3Schema, true)
		}
	}
	return nil
}

func shapeOfSchema(properties *apiextensionsv1.JSONSchemaProps, isRoot bool) *shape {
	if properties == nil || properties.XPreserveUnknownFields != nil && *properties.XPreserveUnknownFields {
		return nil
	}
	switch extra := properties.AdditionalProperties; {
	case properties.Type == "string":
		return scalarShape(cel.StringType)
	case properties.Type == "boolean":
		return scalarShape(cel.BoolType)
	case properties.Type == "integer":
		return scalarShape(cel.IntType)
	case properties.Type == "array" && properties.Items != nil:
		return &shape{container: reflect.Slice, element: shapeOfSchema(properties.Items.Schema, false)}
	case properties.Type != "object":
		return nil
	case extra != nil:
		return &shape{container: reflect.Map, element: shapeOfSchema(extra.Schema, false)}
	}
	return &shape{container: reflect.Struct, fields: func() map[string]*shape {
		fields := map[string]*shape{}
		for name, property := range properties.Properties {
			fields[name] = shapeOfSchema(&property, false)
		}
		if isRoot || properties.XEmbeddedResource {
			maps.Copy(fields, fieldsOfType(reflect.TypeFor[metav1.PartialObjectMetadata]()))
		}
		return fields
	}}
}

// union allows what any of the shapes allows, since a policy on several kinds tells them apart as it runs.
func union(shapes []*shape) *shape {
	if len(shapes) == 0 || slices.ContainsFunc(shapes, func(other *shape) bool {
		return other == nil || other.container != shapes[0].container || other.scalar != shapes[0].scalar
	}) {
		return nil
	}
	merged := *shapes[0]
	switch merged.container {
	case reflect.Slice, reflect.Map:
		elements := make([]*shape, len(shapes))
		for i, each := range shapes {
			elements[i] = each.element
		}
		merged.element = union(elements)
	case reflect.Struct:
		merged.fields = func() map[string]*shape { return unionOfFields(shapes) }
	default:
	}
	return &merged
}

func unionOfFields(structs []*shape) map[string]*shape {
	candidates := map[string][]*shape{}
	for _, each := range structs {
		for name, member := range each.fields() {
			candidates[name] = append(candidates[name], member)
		}
	}
	fields := make(map[string]*shape, len(candidates))
	for name, shapes := range candidates {
		fields[name] = union(shapes)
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

// shapeOfTargets is the union of the kinds that are sent to the targets.
func (s *Schemas) shapeOfTargets(targets []target) *shape {
	var shapes []*shape
	for _, each := range targets {
		subresources := []string{each.subresource}
		if each.subresource == "*" {
			subresources = append(subresources, each.Subresources...)
		}
		for _, subresource := range subresources {
			kind, differs := subresourceKinds[subresource]
			if !differs {
				kind = kindOf(each.Resource)
			}
			shapes = append(shapes, s.shapeOfKind(kind))
		}
	}
	return union(shapes)
}
