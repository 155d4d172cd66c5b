package patch

import (
	"reflect"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsapply "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

var (
	// builtIn is client-go's schema, which takes a fifth of a second to parse.
	builtIn = sync.OnceValue(func() *schemas {
		pod, err := TypeOf(applyconfigurations.NewTypeConverter(scheme.Scheme), corev1.SchemeGroupVersion.WithKind("Pod"))
		utilruntime.Must(err)
		return pod.schemas
	})

	crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	crdType = sync.OnceValue(func() Type {
		extensions := runtime.NewScheme()
		utilruntime.Must(apiextensionsv1.AddToScheme(extensions))
		crd, err := TypeOf(extensionsapply.NewTypeConverter(extensions), crdKind)
		utilruntime.Must(err)
		return crd
	})

	goTypes sync.Map // reflect.Type to Type
)

// Prepare spares the first request the parsing of the built-in schemas.
func Prepare() { builtIn() }

// BuiltIn returns the type of a kind that client-go has, or of a CustomResourceDefinition.
func BuiltIn(kind schema.GroupVersionKind) (_ Type, found bool) {
	if kind == crdKind {
		return crdType(), true
	}
	if goType := scheme.Scheme.AllKnownTypes()[kind]; goType != nil {
		return typeFor(goType), true
	}
	return Type{}, false
}

// Template is the type of a pod template.
func Template() Type { return typeFor(reflect.TypeFor[corev1.PodTemplateSpec]()) }

// Metadata is the type of any object, for a patch of its metadata alone.
func Metadata() Type { return typeFor(reflect.TypeFor[metav1.PartialObjectMetadata]()) }

func typeFor(goType reflect.Type) Type {
	known, found := goTypes.Load(goType)
	if !found {
		known, _ = goTypes.LoadOrStore(goType, Type{builtIn(), refFor(goType)})
	}
	return known.(Type)
}

// refFor works out from the Go type what client-go's schema lacks: the kinds that cannot be applied,
// such as a Binding or a TokenRequest. None of their own lists has merge keys.
func refFor(goType reflect.Type) smd.TypeRef {
	if model, isModel := reflect.New(goType).Interface().(interface{ OpenAPIModelName() string }); isModel {
		if _, found := builtIn().exact.FindNamedType(model.OpenAPIModelName()); found {
			return smd.TypeRef{NamedType: new(model.OpenAPIModelName())}
		}
	}
	var atom smd.Atom
	switch kind := goType.Kind(); {
	case kind == reflect.Pointer:
		return refFor(goType.Elem())
	case kind == reflect.Struct:
		atom.Map = &smd.Map{Fields: fieldsOf(goType)}
	case kind == reflect.Map:
		atom.Map = &smd.Map{ElementType: refFor(goType.Elem())}
	case kind == reflect.String, goType == reflect.TypeFor[[]byte]():
		atom.Scalar = new(smd.String)
	case kind == reflect.Slice:
		atom.List = &smd.List{ElementType: refFor(goType.Elem()), ElementRelationship: smd.Atomic}
	case kind == reflect.Bool:
		atom.Scalar = new(smd.Boolean)
	default:
		atom.Scalar = new(smd.Numeric)
	}
	return smd.TypeRef{Inlined: atom}
}

func fieldsOf(goType reflect.Type) (fields []smd.StructField) {
	for field := range goType.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields = append(fields, smd.StructField{Name: name, Type: refFor(field.Type)})
		} else if field.Anonymous {
			fields = append(fields, fieldsOf(field.Type)...)
		}
	}
	return fields
}
