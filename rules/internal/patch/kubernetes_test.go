package patch_test

import (
	"errors"
	"reflect"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	kubernetes "k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/rules"
)

// widget is a custom kind with every sort of list and map.
type widget struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Size   intstr.IntOrString `json:"size"`
		Ratio  float64            `json:"ratio"`
		Tags   []string           `json:"tags"`
		Args   []string           `json:"args"`
		Parts  []part             `json:"parts"`
		Ports  []port             `json:"ports"`
		Limits map[string]part    `json:"limits"`
		Fixed  map[string]string  `json:"fixed"`
		Env    map[string]any     `json:"env"`
	} `json:"spec"`
}

type part struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
	Inner *port  `json:"inner"`
}

type port struct {
	Port     int64  `json:"port"`
	Protocol string `json:"protocol"`
	Open     bool   `json:"open"`
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, listKind: WidgetList, plural: widgets, singular: widget}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {x-kubernetes-int-or-string: true, default: 3}
              ratio: {type: number}
              tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
              args: {type: array, items: {type: string}}
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [port, protocol]
                items: &port
                  type: object
                  properties: {port: {type: integer, default: 80}, protocol: {type: string, default: TCP}, open: {type: boolean}}
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: &part
                  type: object
                  required: [name]
                  properties: {name: {type: string}, count: {type: integer, default: 1}, inner: {<<: *port, default: {}}}
              limits: {type: object, additionalProperties: *part}
              fixed: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
              env: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

var widgetKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

type kind struct {
	schema.GroupVersionKind
	resource string
	goType   reflect.Type
}

func kindOf[T any](version schema.GroupVersion, resource string) kind {
	return kind{version.WithKind(reflect.TypeFor[T]().Name()), resource, reflect.TypeFor[T]()}
}

var (
	workloads = []kind{
		kindOf[corev1.Pod](corev1.SchemeGroupVersion, "pods"),
		kindOf[appsv1.Deployment](appsv1.SchemeGroupVersion, "deployments"),
		kindOf[appsv1.StatefulSet](appsv1.SchemeGroupVersion, "statefulsets"),
		kindOf[appsv1.DaemonSet](appsv1.SchemeGroupVersion, "daemonsets"),
		kindOf[batchv1.Job](batchv1.SchemeGroupVersion, "jobs"),
		kindOf[batchv1.CronJob](batchv1.SchemeGroupVersion, "cronjobs"),
		kindOf[corev1.ReplicationController](corev1.SchemeGroupVersion, "replicationcontrollers"),
	}
	otherKinds = []kind{
		kindOf[corev1.Service](corev1.SchemeGroupVersion, "services"),
		kindOf[corev1.Secret](corev1.SchemeGroupVersion, "secrets"),
		kindOf[corev1.Namespace](corev1.SchemeGroupVersion, "namespaces"),
		kindOf[corev1.LimitRange](corev1.SchemeGroupVersion, "limitranges"),
		kindOf[corev1.PersistentVolumeClaim](corev1.SchemeGroupVersion, "persistentvolumeclaims"),
		kindOf[networkingv1.NetworkPolicy](networkingv1.SchemeGroupVersion, "networkpolicies"),
		kindOf[autoscalingv2.HorizontalPodAutoscaler](autoscalingv2.SchemeGroupVersion, "horizontalpodautoscalers"),
	}
	widgets = kind{widgetKind, "widgets", reflect.TypeFor[widget]()}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *rules.Object {
	return must(rules.ParseObject(string(must(yaml.YAMLToJSON([]byte(text))))))
}

func objectOf(content any) *rules.Object {
	return must(rules.ParseObject(string(must(json.Marshal(content, json.Deterministic(true))))))
}

var (
	widgetDefaults  = sync.OnceValue(func() *defaults.CRD { return must(defaults.NewCRD([]byte(parse(widgetCRD).JSON()))) })
	widgetConverter = sync.OnceValue(func() managedfields.TypeConverter {
		document := must(builder.BuildOpenAPIV3(must(rules.As[apiextensionsv1.CustomResourceDefinition](parse(widgetCRD))), "v1", builder.Options{}))
		return must(managedfields.NewTypeConverter(document.Components.Schemas, false))
	})
	compiler = sync.OnceValue(func() *plugincel.CompositedCompiler {
		return must(plugincel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())))
	})
)

func converterOf(of kind) managedfields.TypeConverter {
	if of == widgets {
		return widgetConverter()
	}
	return applyconfigurations.NewTypeConverter(scheme.Scheme)
}

// defaultWhole is what an API server does to a whole object, before admission and after each mutation.
func defaultWhole(of kind, content map[string]any) error {
	if (&unstructured.Unstructured{Object: content}).GroupVersionKind() != of.GroupVersionKind || content["apiVersion"] != of.GroupVersion().String() {
		return errors.New("not of its kind")
	}
	if of == widgets {
		widgetDefaults().SetDefaults(content)
		return nil
	}
	if unknown := defaults.UnknownFields(content); len(unknown) > 0 {
		return unknown[0]
	}
	return defaults.Apply(content)
}

// byKubernetes runs a mutation on Kubernetes' own compiler, evaluator, patcher and schemas.
func byKubernetes(t *testing.T, patchType registrationv1.PatchType, expression string, of kind, object *rules.Object) (_ *rules.Object, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it panicked")
		}
	}()
	declarations := plugincel.OptionalVariableDeclarations{HasPatchTypes: true}
	var patcher kubernetes.Patcher
	if patchType == registrationv1.PatchTypeJSONPatch {
		patcher = kubernetes.NewJSONPatcher(compiler().CompileMutatingEvaluator(&kubernetes.JSONPatchCondition{Expression: expression}, declarations, environment.StoredExpressions))
	} else {
		patcher = kubernetes.NewApplyConfigurationPatcher(compiler().CompileMutatingEvaluator(&kubernetes.ApplyConfigurationCondition{Expression: expression}, declarations, environment.StoredExpressions))
	}
	request := kubernetes.Request{
		VersionedAttributes: &admission.VersionedAttributes{
			Attributes:      admission.NewAttributesRecord(object.Unstructured(), nil, of.GroupVersionKind, "shop", "", of.GroupVersion().WithResource(of.resource), "", admission.Create, nil, false, nil),
			VersionedObject: admission.NewLazyObject(object.Unstructured()),
			VersionedKind:   of.GroupVersionKind,
		},
		ObjectInterfaces: admission.NewObjectInterfacesFromScheme(scheme.Scheme),
		TypeConverter:    converterOf(of),
	}
	patched, err := patcher.Patch(t.Context(), request, celconfig.RuntimeCELCostBudget)
	if err != nil {
		return nil, err
	}
	content := objectOf(patched.(*unstructured.Unstructured).Object).Unstructured().Object
	if err := defaultWhole(of, content); err != nil {
		return nil, err
	}
	return objectOf(content), nil
}
