package celenv

import (
	"cmp"
	"context"
	"fmt"

	"github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/rules"
)

// Mutation is a compiled JSONPatch or ApplyConfiguration.
type Mutation struct {
	Type       registrationv1.PatchType
	Expression *Expression
}

// Mutation compiles a mutation.
func (c *Compiler) Mutation(source registrationv1.Mutation, path *field.Path, declarations Declarations) Mutation {
	declarations.Patches = true
	mutation := Mutation{Type: source.PatchType}
	jsonPatch, apply := path.Child("jsonPatch"), path.Child("applyConfiguration")
	because := "when patchType is " + string(source.PatchType)
	switch source.PatchType {
	case registrationv1.PatchTypeJSONPatch:
		if source.ApplyConfiguration != nil {
			c.Errs = append(c.Errs, field.Forbidden(apply, because))
		}
		if source.JSONPatch == nil {
			c.Errs = append(c.Errs, field.Required(jsonPatch, because))
			break
		}
		mutation.Expression = c.Compile(source.JSONPatch.Expression, jsonPatch.Child("expression"), declarations, cel.ListType(cel.ObjectType("JSONPatch")))
	case registrationv1.PatchTypeApplyConfiguration:
		if source.JSONPatch != nil {
			c.Errs = append(c.Errs, field.Forbidden(jsonPatch, because))
		}
		if source.ApplyConfiguration == nil {
			c.Errs = append(c.Errs, field.Required(apply, because))
			break
		}
		mutation.Expression = c.Compile(source.ApplyConfiguration.Expression, apply.Child("expression"), declarations, cel.ObjectType("Object"))
	default:
		c.Errs = append(c.Errs, field.NotSupported(path.Child("patchType"), source.PatchType,
			[]registrationv1.PatchType{registrationv1.PatchTypeApplyConfiguration, registrationv1.PatchTypeJSONPatch}))
	}
	return mutation
}

// Apply returns the request's object as a patch computed from the input leaves it, with defaults set: the same
// pointer if nothing changed. An error is a *StatusError if an API server would refuse whatever the failure policy.
func (m Mutation) Apply(ctx context.Context, input Input, request *rules.Request, schemas *Schemas) (*rules.Object, error) {
	if request.Object == nil {
		return nil, nil
	}
	outcome, err := input.Scope(ctx, Budget).Eval(m.Expression)
	if err != nil {
		return nil, err
	}
	if outcome.Err != nil {
		return nil, outcome.Err
	}
	job := patch.Request{
		VersionedAttributes: &admission.VersionedAttributes{
			Attributes:      attributesOf(request),
			VersionedObject: admission.NewLazyObject(request.Object.Unstructured()),
			VersionedKind:   request.Target.Kind,
		},
		ObjectInterfaces: objectInterfaces,
	}
	patcher, definition := patch.NewJSONPatcher(evaluated(outcome)), schemas.inFiles[request.Target.Kind]
	if m.Type == registrationv1.PatchTypeApplyConfiguration {
		patcher = patch.NewApplyConfigurationPatcher(evaluated(outcome))
		if job.TypeConverter, definition, err = schemas.converter(request); err != nil {
			return nil, err
		}
	}
	patched, err := patcher.Patch(ctx, job, Budget)
	if err != nil {
		return nil, input.patchFailure(m.Expression, err)
	}
	content, isUnstructured := patched.(*unstructured.Unstructured)
	if !isUnstructured {
		return nil, fmt.Errorf("the patch gave a %T", patched)
	}
	valid, err := validateAndDefault(request.Object, content.Object, definition)
	return valid, input.patchFailure(m.Expression, err)
}

var objectInterfaces = admission.NewObjectInterfacesFromScheme(scheme.Scheme)

// evaluated hands Kubernetes' patchers a value that is already computed.
type evaluated Outcome

func (e evaluated) ForInput(context.Context, *admission.VersionedAttributes, *admissionv1.AdmissionRequest, plugincel.OptionalVariableBindings, *corev1.Namespace, int64) (plugincel.EvaluationResult, int64, error) {
	return plugincel.EvaluationResult{EvalResult: e.Value}, 0, nil
}

func (evaluated) CompilationErrors() []error { return nil }

// validateAndDefault does to a patched object what an API server does before the next mutation sees it.
func validateAndDefault(before *rules.Object, content map[string]any, definition *definition) (*rules.Object, error) {
	after, err := Encode(content)
	if err != nil || after.SameAt(before) {
		return before, err
	}
	if definition != nil {
		crd, err := definition.defaults()
		if err != nil {
			return nil, err
		}
		crd.SetDefaults(content)
		return Encode(content)
	}
	// An object that had an unknown field to begin with comes from a newer cluster, which may know the added one too.
	if err := decodeStrictly(after); err != nil && (!runtime.IsStrictDecodingError(err) || decodeStrictly(before) == nil) {
		return nil, apierrors.NewInternalError(err)
	}
	// Where the defaults known here are not those of the object's cluster, they would pass for the policy's doing.
	if stored := defaulted(before.Unstructured().Object, defaults.Apply); stored != nil && !stored.SameAt(before) {
		return after, nil
	}
	return cmp.Or(defaulted(after.Unstructured().Object, defaults.Apply), after), nil
}

var strictDecoder = json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme.Scheme, scheme.Scheme, json.SerializerOptions{Strict: true})

// decodeStrictly checks an object of a built-in kind against its Go type.
func decodeStrictly(object *rules.Object) error {
	if !scheme.Scheme.Recognizes(object.Kind()) {
		return nil
	}
	_, _, err := strictDecoder.Decode([]byte(object.JSON()), nil, nil)
	return err
}

// defaulted is nil for content that does not fit its schema.
func defaulted(content map[string]any, apply func(map[string]any) error) (object *rules.Object) {
	if apply(content) == nil {
		object, _ = Encode(content)
	}
	return object
}
